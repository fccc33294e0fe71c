import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.model_server import Failure
from tests.support.research import CREATE, command, final, in_order
from tests.support.sweeps import ASKING, strategy_file
from tradewarden.research.prompts.cases import ROUTER_CASES, read_cases

MOOD = """
text = "Name the mood of the headline."
output_schema = { type = "object", required = ["mood"], properties = { mood = { enum = ["up", "down"] } } }
examples = [{ input = "Profits soar", output = { mood = "up" } }]
"""  # noqa: E501


@pytest.fixture
def prompts(cli):
    def run(*arguments, code=0):
        exit_code, out, err = cli("prompts", *arguments, "--json")
        assert exit_code == code, err
        return err if code else json.loads(out)

    return run


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_versions_are_saved_listed_diffed_and_restored(prompts):
    prompts("save", "mood", written("mood.toml", MOOD))
    second = prompts("save", "mood", written("m.md", "\ufeffBe brief.\r\n"), "--model", "local/a")
    assert (second["version"], second["text"], len(second["examples"])) == (
        2,
        "Be brief.",
        1,
    )
    assert prompts("save", "mood", "--text", "Be brief.")["version"] == 2
    lines = prompts("diff", "mood")["diff"]
    assert {"-Name the mood of the headline.", "+Be brief.", '+  "model": "local/a",'} <= {*lines}
    assert prompts("restore", "mood", 1)["version"] == 3
    assert prompts("diff", "mood@1", "mood@3")["diff"] == []
    assert [each["version"] for each in prompts("list", "mood")] == [1, 2, 3]
    assert {"mood", "research.router", "research.tool.sweep"} <= {
        p["name"] for p in prompts("list")
    }
    shown = written("again.json", json.dumps(prompts("show", "mood@2")))
    assert prompts("save", "mood", shown)["model"] == "local/a"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("mood", {"examples": [{"input": "x", "output": {"mood": "flat"}}]}, "example 1"),
        ("mood", {"output_schema": {"type": "object", "required": ["score"]}}, "example 1"),
        ("mood", {"output_schema": {"type": "thing"}}, "not a valid JSON Schema"),
        ("mood", {"text": " "}, "empty"),
        ("mood", {"text": "H\0i\0"}, "UTF-16"),
        ("other", {"model": "local/a"}, "needs its text"),
        ("mood", {"txet": "Hello"}, "txet"),
        ("mood", {"model": "nonsense"}, "not a model"),
        ("mood", {"text": "Use sk-abcdefghijklmnopqrstuvwxyz"}, "key"),
        ("mood@1", {"text": "Hello"}, "never changes"),
        ("research.routr", {"text": "Hello"}, "no prompt"),
        ("research.router", {"output_schema": {"type": "object"}}, "cannot change"),
        ("research.router", {"examples": [{"input": "x", "output": {"action": "Buy"}}]}, "Buy"),
    ],
)
def test_a_save_that_does_not_fit_is_refused(prompts, name, content, cause):
    prompts("save", "mood", written("mood.toml", MOOD))
    assert cause in prompts("save", name, written("new.json", json.dumps(content)), code=2)
    assert [(p["name"], p["version"]) for p in prompts("list") if p["version"]] == [("mood", 1)]


def test_yaml_is_not_taken_for_a_prompts_text(prompts):
    assert ".toml" in prompts("save", "mood", written("mood.yaml", "text: Hello"), code=2)


def test_a_broken_router_loses_and_a_restore_mends_only_the_next_run(lab, prompts):
    answers = {case.input: case for case in read_cases(ROUTER_CASES)}

    def obedient(request):
        if "Reply with one JSON object" not in request.system:
            return "Happy to help!"
        if (case := answers.get(request.prompt)) is None:
            return CREATE
        return case.expect | {"input": {"plan": "Test.", "questions": "Which?", "x": case.contains}}

    lab.router = obedient
    prompts("save", "research.router", "--text", "Chat with the user.")
    compared = prompts("compare", "research.router")
    assert [score["passed"] for score in compared["scores"]] == [10, 0]
    assert compared["winner"] == "research.router@0" and compared["p_value"] < 0.01

    begun = lab.research("Go", "--no-wait")
    prompts("restore", "research.router@0")
    mended = lab.research("Go")
    assert (mended["status"], mended["prompts"]["research.router"]) == ("done", 2)
    assert lab.research("resume", begun["id"], code=1)["prompts"]["research.router"] == 1


def test_a_run_in_progress_and_its_later_children_keep_their_version(lab, prompts):
    parent = in_order(command("askUser", "Ok?"), command("createSubagents", ["child"]), final("."))
    lab.agent = lambda r: final("Hi.") if "Request: child" in r.prompt else parent(r)
    prompts("save", "research.agent", "--text", "First.", "--model", "local/first")
    run = lab.research("Go")
    prompts("save", "research.agent", "--text", "Second.", "--model", "local/second")
    lab.research("answer", run["id"], "ok")
    assert {(r.system[:6], r.model) for r in lab.asked("agent")} == {("First.", "first")}


def test_a_trading_agent_names_a_stored_prompt_and_its_trace_has_the_version(lab, prompts, cli):
    prompts("save", "mood", written("mood.toml", MOOD))
    prompts("save", "mood", "--text", "Newer.")
    source = ASKING.replace('system_prompt="Say buy or hold."', 'prompt="mood@1"')
    lab.other, day = {"mood": "up"}, ("--start", "2023-03-01", "--end", "2023-03-01")
    options = ("--strategy", strategy_file(source), "--out", "out", "--no-report")
    assert cli("--mode", "backtest", *day, *options)[0] == 0
    assert "Name the mood" in lab.requests[0].system and "Profits soar" in lab.requests[0].system
    with ZipFile("out/agent_traces.zip") as traces:
        assert any(b"mood@1" in traces.read(name) for name in traces.namelist())
    for name in ("agent_run_summaries.jsonl", "receipt.json"):
        assert "mood@1" in Path("out", name).read_text()


@pytest.fixture
def essays(lab, prompts):
    """Two versions that exact checks cannot tell apart."""
    prompts("save", "essay", "--text", "Be sound.")
    prompts("save", "essay", "--text", "Be sloppy.")
    cases = ({"input": f"Topic {n}", "good": "sound", "broken": "sloppy"} for n in range(4))
    written("cases.jsonl", "\r\n".join(map(json.dumps, cases)) + "\r\n\r\n")

    def compare(judge, **keywords):
        lab.other = lambda r: judge(json.loads(r.prompt)) if r.model == "judge" else r.system
        arguments = ("essay", 1, 2, "--cases", "cases.jsonl", "--judge", "local/judge")
        return prompts("compare", *arguments, **keywords)

    return compare


def test_a_judge_that_separates_known_answers_counts(essays):
    found = essays(lambda seen: {"pass": "sound" in seen["answer"]})
    assert (found["judge"]["agreement"], found["winner"]) == (1, "essay@1")


@pytest.mark.parametrize(("reply", "agreement"), [({"pass": True}, 0.5), ("Lovely.", 0)])
def test_a_judge_that_cannot_separate_them_does_not_count(essays, reply, agreement):
    found = essays(lambda _: reply)
    assert (found["judge"]["agreement"], found["judge"]["counts"]) == (agreement, False)
    assert found["winner"] is None and found["scores"][0]["judged"] is None


def test_an_outage_decides_no_winner(essays):
    assert "could not be finished" in essays(lambda _: Failure(503), code=1)


def test_a_case_that_a_version_has_seen_is_refused(lab, prompts):
    prompts("save", "mood", written("mood.toml", MOOD))
    prompts("save", "mood", "--text", "Other.")
    cases = written("cases.json", '[{"input": "profits  SOAR", "expect": {"mood": "up"}}]')
    assert "not kept aside" in prompts("compare", "mood", "--cases", cases, code=2)
    assert lab.requests == []
