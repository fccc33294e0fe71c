import threading
import time

import pytest

from tests.support.model_server import Failure, Reply
from tests.support.redis_server import RedisServer
from tests.support.research import act, command, endless, factor_call, final, in_order
from tests.support.sweeps import TREND, strategy_file
from tradewarden.app.settings import load_settings
from tradewarden.core.errors import LeaseLost
from tradewarden.research.agent.control import Control
from tradewarden.research.agent.jobs import JOBS
from tradewarden.research.agent.worker import Worker
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.runs import QUEUE, Runs

FETCH = ("fetch_bars", {"symbols": ["DEMO"]})


def approve(lab, run):
    (waiting,) = run["awaiting"]
    return lab.research("approve", waiting["id"], waiting["code"])


def test_ask_user_parks_the_run_until_it_is_answered(lab, cli):
    lab.agent = in_order(command("askUser", "Which year?"), lambda r: final(f"For {r.results[0]}."))
    run = lab.research("Go")
    assert (run["status"], run["awaiting"][0]["text"]) == ("awaiting_answer", "Which year?")
    assert cli("worker", "--until-idle")[0] == 0 and len(lab.asked("agent")) == 1
    lab.research("approve", run["id"], "abc", code=2)
    done = lab.research("answer", run["id"][:4], "2022")
    assert (done["answer"], done["unverified_figures"]) == ("For 2022.", [])


def test_a_command_written_as_an_action_is_obeyed(lab):
    lab.agent = act(("askUser", {"question": "Which year?"}))
    assert lab.research("Go")["awaiting"][0]["text"] == "Which year?"


def test_the_iteration_limit_is_for_each_question_and_an_answer_does_not_raise_it(lab):
    lab.agent = in_order(final("One."), command("askUser", "Sure?"), final("Two."))
    run_id = lab.research("Go", "--max-iterations", 1)["id"]
    lab.router = {"action": "Continue Agent"}
    assert lab.research("--continue", run_id, "More")["status"] == "awaiting_answer"
    assert lab.research("answer", run_id, "yes", code=1)["error_code"] == "iteration_limit"


def test_a_rejected_plan_stops_the_run_and_is_no_error(lab):
    run = lab.research("reject", lab.research("Go", "--semi-automated")["id"])
    assert run["status"] == "stopped" and not lab.asked("agent")


def test_semi_automated_waits_for_the_plan_and_for_each_exact_batch(lab):
    lab.agent = in_order(act(factor_call()), act(factor_call("returns")), final("Done."))
    run = lab.research("Go", "--semi-automated")
    assert "1. Test." in run["awaiting"][0]["text"] and not lab.asked("agent")
    old_code, run = run["awaiting"][0]["code"], approve(lab, run)
    assert '"factor":"momentum_20d"' in run["awaiting"][0]["text"] and not run["experiments"]
    for code in ([old_code], []):
        lab.research("approve", run["id"], *code, code=2)
    run = approve(lab, run)
    assert '"factor":"returns"' in run["awaiting"][0]["text"] and len(run["experiments"]) == 1
    run = lab.research("reject", run["id"], "too noisy")
    assert (run["status"], len(run["experiments"])) == ("done", 1)
    assert "too noisy" in lab.requests[-1].messages[-1]["content"]


def test_what_is_approved_is_the_arguments_and_not_the_plain_text(lab):
    lab.agent, lab.other = in_order(act(("fetch_bars", "the fund"))), FETCH[1]
    run = approve(lab, lab.research("Go", "--semi-automated"))
    assert run["awaiting"][0]["text"].endswith('fetch_bars {"symbols":["DEMO"]}')


def family(request):
    if "Request: child" in request.prompt:
        report = lambda r: final(f"Sharpe {r.results[0]['sharpe']:.3f}")  # noqa: E731
        return in_order(act(factor_call()), report)(request)
    children = {"subagents": [{"task": "child one"}, {"task": "child two", "title": "Two"}]}
    return in_order(
        command("createSubagents", children),
        lambda r: final(r.results[0]["subagents"][1]["answer"]),
    )(request)


def test_subagents_share_one_backtest_and_their_figures_link_in_the_parent(lab):
    lab.agent = family
    run = lab.research("Go")
    assert run["children"] == [f"{run['id']}.1", f"{run['id']}.2"]
    assert [figure["experiment_id"] for figure in run["figures"]] == [*run["experiments"]]
    assert run["cost_usd"] > sum(lab.research("show", c)["cost_usd"] for c in run["children"]) > 0


def test_a_subagents_question_reaches_the_person(lab):
    child = in_order(command("askUser", "Sure?"), final("Fine."))
    parent = in_order(command("createSubagents", ["child"]), final("Over."))
    lab.agent = lambda r: (child if "Request: child" in r.prompt else parent)(r)
    run = lab.research("Go")
    assert run["awaiting"][0]["id"] == f"{run['id']}.1"
    assert lab.research("answer", run["id"], "yes")["answer"] == "Over."


def test_subagents_stop_at_a_depth_and_a_number(lab):
    lab.agent = in_order(
        command("createSubagents", ["task"] * 9), command("createSubagents", ["one"]), final("End.")
    )
    run = lab.research("Go")
    assert [each["id"] for each in lab.research("list")] == [
        run["id"] + suffix for suffix in ("", ".1", ".1.1")
    ]


def test_a_tree_starts_no_call_once_its_ceiling_is_reached_and_resumes_under_a_new_one(lab):
    spawn = command("createSubagents", [f"child {n}" for n in range(4)])

    def agent(request):
        move = endless(request) if "Request: child" in request.prompt else spawn
        over = len(request.steps) == (1 if "Request: Go" in request.prompt else 5)
        return Reply(final("End.") if over else move, input_tokens=0, output_tokens=8000)

    lab.agent = lambda request: time.sleep(0.02) or agent(request)
    run = lab.research("Go", "--max-cost-usd", 0.02, code=1)  # each call costs $0.004
    assert (run["error_code"], len(lab.asked("agent"))) == ("budget", 5)
    assert lab.research("resume", run["id"], "--max-cost-usd", 1)["answer"] == "End."
    assert {each["status"] for each in lab.research("list")} == {"done"}


def test_raising_a_limit_keeps_the_wake_up_of_a_waiting_run(lab, cli, store):
    lab.agent = family
    run_id, worker = lab.research("Go", "--no-wait")["id"], Worker(load_settings(), store)
    while Runs(store).get(run_id).status != "waiting":
        lease, queued = store.claim(QUEUE, "test", 60)
        with Heartbeat(store, lease, 60) as heartbeat:
            worker.step(heartbeat, queued)
    for child in Runs(store).get(run_id).children:
        lab.research("stop", child)  # which wakes the parent
    Runs(store).edit(run_id, lambda draft: setattr(draft.run, "max_cost_usd", 3))
    lab.agent = final("Alone.")
    assert cli("worker", "--until-idle")[0] == 0
    assert lab.research("show", run_id)["answer"] == "Alone."


def test_the_iteration_limit_fails_the_run_and_resume_raises_it(lab):
    lab.agent = lambda r: final("At last.") if len(r.steps) == 41 else endless(r)
    run = lab.research("Go", code=1)
    assert (run["error_code"], run["iterations"]) == ("iteration_limit", 40)
    assert lab.research("resume", run["id"], "--max-iterations", 50)["iterations"] == 42


def test_an_outage_fails_the_run_and_resume_goes_on_from_the_saved_step(lab):
    lab.agent = in_order(act(FETCH), Failure(503))
    run = lab.research("Go", code=1)
    assert (run["status"], run["answer"]) == ("failed", "")
    lab.agent = in_order(None, final("Back."))
    assert lab.research("resume", run["id"])["answer"] == "Back."


def test_two_decisions_at_once_run_nothing(lab):
    lab.agent = act(factor_call()) | {"finalAnswer": "Done."}
    run = lab.research("Go", code=1)
    assert (run["error_code"], run["experiments"]) == ("unreadable_answer", {})


def test_a_stop_during_a_model_call_drops_that_step(lab, store):
    run_id = lab.research("Go", "--no-wait")["id"]
    assert lab.requests == []
    lab.agent = lambda _: Control(store).stop(run_id) and act(factor_call())
    run = lab.research("resume", run_id, code=1)
    assert (run["status"], run["iterations"], run["experiments"]) == ("stopped", 0, {})


def test_the_commands_own_worker_leaves_other_runs_alone(lab, cli):
    other = lab.research("Later", "--no-wait")["id"]
    lab.research("Now")
    assert lab.research("show", other)["pending"] == "route"
    assert cli("worker", "--until-idle")[0] == 0
    assert lab.research("follow", other)["status"] == "done"


def test_a_worker_that_wakes_after_its_claim_has_passed_commits_nothing(lab, store):
    run_id = lab.research("Go", "--no-wait")["id"]
    lease, queued = store.claim(QUEUE, "sleeper", 60)

    def taken_over(_):
        store.release(lease)
        assert store.claim(QUEUE, "another", 60)
        return {"action": "Create Agent", "input": {"plan": "Late."}}

    lab.router = taken_over
    with pytest.raises(LeaseLost):
        Worker(load_settings(), store).step(Heartbeat(store, lease, 60), queued)
    assert Runs(store).get(run_id).pending == "route"


def test_a_claim_is_renewed_through_a_slow_call(lab, monkeypatch):
    monkeypatch.setenv("TRADEWARDEN_RESEARCH_LEASE_SECONDS", "1")
    lab.agent = Reply(final("Slow."), delay_secs=1.5)
    assert lab.research("Go")["answer"] == "Slow." and len(lab.asked("agent")) == 1


def test_a_run_is_unclaimed_while_it_computes_and_a_stop_ends_the_job(lab, cli, store, tmp_path):
    parameters = {"window": 30, "gate": str(tmp_path / "gate")}
    lab.agent = act(("backtest_strategy", {"strategy": "Trend", "parameters": parameters}))
    run_id = lab.research("Go", "--no-wait", "--strategy", strategy_file(TREND))["id"]
    worker = Worker(load_settings(), store)
    thread = threading.Thread(
        target=worker.work_while, args=(lambda: not worker.idle,), daemon=True
    )
    thread.start()
    while not (tmp_path / "gate.waiting").exists():
        assert thread.is_alive()
        time.sleep(0.02)
    assert Runs(store).get(run_id).status == "waiting"
    assert store.holder(f"{QUEUE}/{run_id}") is None and len(store.scan(JOBS)) == 1
    lab.research("stop", run_id)
    thread.join(30)
    assert not thread.is_alive() and store.scan(JOBS) == []


def test_another_machines_experiments_reach_the_askers_log(lab, cli, monkeypatch, home):
    lab.agent = in_order(act(factor_call()), final("Done."))
    with RedisServer(home / "redis") as server:
        monkeypatch.setenv("REDIS_URL", server.url)
        run_id = lab.research("Go", "--no-wait")["id"]
        assert cli("worker", "--until-idle")[0] == 0
        (home / "experiments.db").unlink()
        (experiment_id,) = lab.research("follow", run_id)["experiments"]
    assert cli("experiments", "show", experiment_id)[0] == 0


def test_a_worker_that_can_reach_no_model_refuses_to_start(cli):
    code, _, err = cli("worker")
    assert code == 2 and "OPENAI_API_KEY" in err
