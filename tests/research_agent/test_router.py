import io
import json
import re

import pytest

from tests.support.model_server import API_KEY
from tests.support.research import CREATE, STOCKS, act, command, final, in_order

CLARIFY = {
    "action": "Ask Clarity",
    "input": {"questions": "- Which **symbols**?"},
    "suggestions": ["The three stocks"],
}
BACKTEST = {
    "action": "Call Tool",
    "toolName": "backtest_factor",
    "input": {"factor": "momentum_20d", "symbols": STOCKS},
}


def test_call_tool_is_one_model_call_and_no_agent(lab):
    lab.router = BACKTEST | {"suggestions": ["Try long only"]}
    run = lab.research("How did momentum do?")
    assert len(lab.requests) == 1
    assert (run["status"], run["iterations"]) == ("conversation", 0)
    assert run["reply"]["result"]["experiment_id"] in run["experiments"]
    assert run["reply"]["suggestions"] == ["Try long only"]


def test_a_tool_that_fails_exits_1_with_its_message(lab, cli):
    lab.router = BACKTEST | {"input": {"factor": "closing"}}
    code, _, err = cli("research", "How did closing do?")
    assert code == 1 and "error: backtest_factor failed: unknown column or factor 'closing'" in err


def test_a_one_shot_is_printed_whole_and_for_a_person(lab, cli):
    lab.router = BACKTEST
    out = cli("research", "How did momentum do?")[1]
    assert re.search(r"Return: -?[\d.]+%", out) and "experiments show" in out
    sql = "select 'row ' || range as name from range(40)"
    lab.router = {"action": "Call Tool", "toolName": "duckdb_query", "input": {"sql": sql}}
    assert re.search(r"(?m)^ +row 39 *$", cli("research", "Count")[1])


def test_wrong_arguments_go_back_to_the_router(lab):
    lab.router = lambda r: BACKTEST if r.steps else BACKTEST | {"input": {"expression": "returns"}}
    assert lab.research("Go")["reply"]["result"]["name"] == "momentum_20d"
    assert "factor: Field required" in lab.requests[1].results[0]


@pytest.mark.parametrize(
    "wrap",
    [
        "Sure! Here it is:\n{}\nAnything else?".format,
        "<think>Perhaps {{this}}?</think>{}".format,
        lambda text: text.replace("Test. ", "Test.\n"),
    ],
)
def test_json_among_words_or_with_raw_line_breaks_needs_no_retry(lab, wrap):
    lab.router, lab.agent = wrap(json.dumps(CREATE)), wrap(json.dumps(final("Test. Done.")))
    assert lab.research("Go")["status"] == "done" and len(lab.requests) == 2


@pytest.mark.parametrize(
    "reply",
    [
        "Sure, I will test that.",
        {"action": "Place Order", "input": {}},
        {"action": "Call Tool", "input": {"toolName": "fetch_bars"}},
        {"action": "Call Tool", "toolName": "orders_submit_order", "input": {}},
        {"action": "Create Agent", "input": {"title": "No plan"}},
        {"action": "Ask Clarity", "input": {"questions": ["one", "two"]}},
        {"action": "Continue Agent", "input": {}},
        json.dumps([CREATE]),
        f"Either {json.dumps(CREATE)} or {json.dumps(BACKTEST)}",
    ],
)
def test_a_reply_outside_the_closed_set_runs_nothing_and_exits_1(lab, reply):
    lab.router = reply
    run = lab.research("Go", code=1)
    assert len(lab.requests) == len(lab.asked("router")) == 3
    assert (run["status"], run["iterations"], run["experiments"]) == ("failed", 0, {})


def test_a_bad_reply_is_explained_and_the_retry_is_used(lab):
    lab.router = lambda request: f"```json\n{json.dumps(CREATE)}\n```" if request.steps else "Hm."
    assert lab.research("Go")["status"] == "done"
    assert "could not be used" in lab.requests[1].results[0]


def test_create_agent_promotes_the_conversation_under_its_id(lab):
    lab.router = CLARIFY
    first = lab.research("Test momentum")
    assert first["reply"]["text"] == "- Which **symbols**?"
    lab.router = CREATE
    run = lab.research("--continue", first["id"], "On the three stocks")
    assert (run["id"], run["status"], run["title"]) == (first["id"], "done", "A study")
    prompt = lab.asked("agent")[0].prompt
    assert all(text in prompt for text in ("Test momentum", "three stocks", "1. Test."))
    assert len(lab.research("list")) == 1


def test_a_conversation_clarifies_asks_steps_aside_and_continues(lab, cli, monkeypatch):
    aside = {"action": "Call Tool", "toolName": "fetch_bars", "input": {"symbols": ["DEMO"]}}
    go_on = {"action": "Continue Agent", "input": {}}
    routes = iter([CLARIFY, CREATE, aside, go_on, go_on])
    lab.router = lambda _: next(routes)
    lab.agent = in_order(
        command("askUser", {"question": "Long only?"}),
        lambda request: final(f"You said {request.results[-1]}."),
        lambda request: final(f"And then {request.results[-1]}."),
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("Hi\n\nStudy it\nWhat data?\nyes\nmore\n"))
    code, out, _ = cli("research")
    assert code == 0
    said = (
        "Which **symbols**?",
        "could ask: The three",
        "Long only?",
        "DEMO",
        "said yes",
        "n more",
    )
    places = [out.index(text) for text in said]
    assert places == sorted(places)
    assert "It asked: Long only?" in lab.asked("router")[3].prompt


def test_a_conversation_revises_a_plan_and_exit_leaves_the_batch_waiting(lab, cli, monkeypatch):
    lab.agent = act(("fetch_bars", {"symbols": ["DEMO"]}))
    monkeypatch.setattr("sys.stdin", io.StringIO("Study it\nuse 2022\nYes.\nexit\n"))
    assert cli("research", "--semi-automated")[0] == 0
    again = lab.asked("router")[1].prompt
    assert "The plan: 1. Test." in again and again.endswith("Message: use 2022")
    (run,) = lab.research("list")
    assert run["status"] == "awaiting_approval" and len(lab.asked("agent")) == 1

    lab.agent = final("Seen.")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    out = cli("research", "--continue", run["id"])[1]
    assert out.index("fetch_bars") < out.index("Seen.")


def test_an_unknown_verb_before_an_id_is_not_paid_for_as_a_question(lab):
    lab.research("status", lab.research("Go", "--no-wait")["id"], code=2)
    assert "show, follow" in lab.err and lab.requests == []


def test_a_secret_in_a_question_reaches_no_model_and_no_record(lab):
    run = lab.research(f"My key is {API_KEY}; does momentum work?")
    assert API_KEY not in json.dumps(run) + "".join(r.raw.decode() for r in lab.requests)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["  "], "empty"),
        (["x" * 20_001], "at most 20,000"),
        (["Go", "--data", "nowhere"], "nowhere"),
        (["Go", "--model", "what"], "not a model"),
        (["Go", "--model", "anthropic/claude"], "ANTHROPIC_API_KEY"),
        (["Go", "--max-cost-usd", "nan"], "max-cost-usd"),
        (["Go", "--max-iterations", "0"], "max-iterations"),
        (["Go", "--strategy", "missing.py"], "missing.py"),
        (["show", "me", "momentum"], "in quotes"),
        (["show", "abc"], "no run 'abc'"),
        (["resume", "abc", "--data", "yahoo"], "keeps the data"),
    ],
)
def test_bad_input_exits_2_and_stores_nothing(lab, arguments, cause):
    lab.research(*arguments, code=2)
    assert cause in lab.err
    assert lab.requests == lab.research("list") == []
