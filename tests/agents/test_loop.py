"""The tool loop against a scripted server, through the real SDK, with no desk or strategy."""

import json
import threading
import time
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.support.model_server import API_KEY, Failure, ModelServer, Reply, call
from tradewarden.agents.budget import Budget, Limits, MemorySpend, spent_usd
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.loop import Loop
from tradewarden.agents.tools.registry import function_tool
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.agents.tools.user_code import custom_tool
from tradewarden.app.agents import open_model
from tradewarden.app.settings import load_settings
from tradewarden.core.errors import InputError

BOTH_APIS = pytest.mark.parametrize("model", ["openai/gpt-6-luna", "local/small"])


def double(number: int) -> int:
    """Twice a number."""
    return number * 2


@pytest.fixture
def talk(request):
    """Builds a loop on a scripted server; gives the loop, a conversation and the requests."""

    def build(script, model="local/small", tools=(double,), budget=None, parallel=True, **options):
        server = ModelServer(script).__enter__()
        request.addfinalizer(server.__exit__)
        settings = load_settings(_env_file=None, **server.settings)
        toolbox = Toolbox(map(custom_tool, tools), parallel=parallel)
        loop = Loop(open_model(settings, model, budget=budget), toolbox, **options)
        return loop, Conversation("Be brief.", "Go."), server.requests

    return build


def run(loop, conversation):
    """Go on until the model gives its answer or a command, and return that step."""
    deadline = time.monotonic() + loop.limits.timeout_secs
    while True:
        loop.act(conversation, deadline)
        step = loop.ask(conversation, deadline)
        if step.command or conversation.answer is not None:
            return step


def failure_of(loop, conversation):
    with pytest.raises(RunFailure) as caught:
        run(loop, conversation)
    return caught.value


@BOTH_APIS
def test_a_tool_result_goes_back_and_the_answer_ends_the_run(talk, model):
    script = [Reply(call("double", number=21), reasoning="Use the tool."), "It is 42."]
    loop, conversation, requests = talk(script, model)
    assert run(loop, conversation).text == "It is 42."
    assert requests[1].results == [42]
    assert conversation.steps[0].reasoning == "Use the tool."
    assert requests[0].api == ("responses" if model.startswith("openai") else "chat")
    assert requests[0].tools["double"]["strict"] is True


def test_the_default_model_reasons_at_medium_and_stores_nothing(talk):
    loop, conversation, requests = talk(["Done."], None)
    run(loop, conversation)
    body = requests[0].body
    assert (body["model"], body["reasoning"], body["store"]) == (
        "gpt-6-luna",
        {"effort": "medium"},
        False,
    )
    assert not body.keys() & {"temperature", "top_p", "stream"}
    assert requests[0].headers["Authorization"] == f"Bearer {API_KEY}"
    assert requests[0].headers["Content-Type"] == "application/json"


@pytest.mark.parametrize(
    ("model", "provider", "key", "sent"),
    [
        ("anthropic/claude-sonnet-4-5", "anthropic", "anthropic_api_key", "claude-sonnet-4-5"),
        ("gemini-2.5-pro", "gemini", "gemini_api_key", "gemini-2.5-pro"),
        ("xai/grok-4", "xai", "grok_api_key", "grok-4"),
        ("openrouter/openai/gpt-4o", "openrouter", "openrouter_api_key", "openai/gpt-4o"),
    ],
)
def test_each_provider_gets_its_own_key_and_is_priced(model, provider, key, sent):
    with ModelServer(["Done."]) as server:
        own = {key: "their-own-key-1", f"tradewarden_{provider}_url": server.url}
        settings = load_settings(_env_file=None, openai_api_key=API_KEY, **own)
        step = Loop(open_model(settings, model), Toolbox(())).ask(Conversation("", "Go."))
    [request] = server.requests
    assert (request.api, request.model) == ("chat", sent)
    assert request.headers["Authorization"] == "Bearer their-own-key-1"
    assert step.cost_usd > 0


@pytest.mark.parametrize(
    ("model", "named"),
    [("xai/grok-4", "XAI_API_KEY"), ("local/x", "LOCAL_MODEL_URL"), ("acme/x", "provider/name")],
)
def test_a_model_that_cannot_be_reached_names_what_is_missing(model, named):
    with pytest.raises(InputError, match=named):
        open_model(load_settings(_env_file=None), model)


@BOTH_APIS
def test_provider_fields_go_back_unchanged(talk, model):
    extras = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    first = Reply(call("double", number=1), reasoning="Hm.", call_extras=extras)
    loop, conversation, requests = talk([first, "Done."], model)
    run(loop, conversation)
    echoed = requests[1].messages[-2]
    assert echoed.get("tool_calls", [echoed])[0]["extra_content"] == extras["extra_content"]
    assert model.startswith("local") or requests[1].messages[1]["encrypted_content"] == "sealed"


@BOTH_APIS
@pytest.mark.parametrize(
    ("move", "code"),
    [
        (" ", "empty_answer"),
        (Reply("I will ho", cut_off=True), "cut_off"),
        (Reply(call("double", number=1), cut_off=True), "cut_off"),
        (Failure(200, b"<html>"), "unreadable_answer"),
        (Failure(200, {"choices": [], "output": None}), "unreadable_answer"),
    ],
)
def test_an_empty_cut_off_or_unreadable_answer_is_a_failure(talk, model, move, code):
    loop, conversation, _ = talk([move], model)
    assert failure_of(loop, conversation).code == code
    assert conversation.answer is None
    assert not conversation.calls


@pytest.mark.parametrize(
    ("failure", "code", "attempts"),
    [
        (Failure(503), "model_unavailable", 4),
        (Failure(429, {"error": {"type": "insufficient_quota"}}), "no_credit", 1),
        (Failure(402), "no_credit", 1),
        (Failure(200, {"error": {"code": 402, "message": "Top up"}}), "no_credit", 1),
        (Failure(401, {"error": {"message": f"Wrong key {API_KEY}"}}), "bad_key", 1),
        (Failure(400), "model_error", 1),
        (Failure(429, headers={"retry-after": "3600"}), "model_unavailable", 1),
    ],
)
def test_only_passing_faults_are_retried_and_at_one_layer(talk, failure, code, attempts):
    loop, conversation, requests = talk(lambda request: failure, "openai/gpt-6-luna")
    failed = failure_of(loop, conversation)
    assert (failed.code, len(requests)) == (code, attempts)
    assert API_KEY not in failed.message


def test_a_fault_that_passes_costs_no_step(talk):
    loop, conversation, _ = talk([Failure(429), Failure(500), "Done."])
    assert run(loop, conversation).text == "Done."
    assert len(conversation.steps) == 1


@pytest.mark.parametrize(
    ("repeated", "steps"), [(call("double", number="x"), 3), (call("double", number=1), 4)]
)
def test_a_model_that_repeats_one_call_is_stopped(talk, repeated, steps):
    loop, conversation, requests = talk(lambda request: repeated)
    assert failure_of(loop, conversation).code == "repeated_call"
    assert len(requests) == steps


@pytest.mark.parametrize(
    ("limits", "code", "calls"),
    [(Limits(max_steps=5), "step_limit", 5), (Limits(max_tokens=2100), "token_limit", 2)],
)
def test_limits_are_checked_before_each_call(talk, limits, code, calls):
    def endless(request):
        return Reply(call("double", number=len(request.steps)), input_tokens=1000)

    loop, conversation, requests = talk(endless, limits=limits)
    assert (failure_of(loop, conversation).code, len(requests)) == (code, calls)


def test_the_time_limit_ends_a_run_whose_model_or_tool_hangs(talk):
    release = threading.Event()

    def hang() -> bool:
        return release.wait(60)

    for script in ([Reply("Late.", delay_secs=5)], [call("hang"), "Late."]):
        loop, conversation, _ = talk(script, tools=[hang], limits=Limits(timeout_secs=0.3))
        assert failure_of(loop, conversation).code == "time_limit"
    release.set()


@pytest.mark.parametrize("model", ["openai/gpt-6-luna", "openai/never-heard-of-it"])
def test_the_budget_binds_in_dollars_or_else_in_tokens(talk, model):
    def costly(request):
        return Reply(
            call("double", number=len(request.steps)), input_tokens=50_000, output_tokens=0
        )

    budget = Budget(spend := MemorySpend(), "today", 0.01, max_unpriced_tokens=100_000)
    loop, conversation, requests = talk(costly, model, budget=budget)
    assert (failure_of(loop, conversation).code, len(requests)) == ("budget", 2)
    assert float(spent_usd(spend, "today")) == (0.01 if "luna" in model else 0)


def test_a_bad_call_is_told_what_would_be_valid(talk):
    def broken() -> None:
        raise KeyError("gone")

    moves = [
        call("triple", number=1),
        call("double", number="many"),
        call("double", number=1, extra=2),
        call("double")._replace(arguments="{not json"),
        call("broken"),
    ]
    loop, conversation, requests = talk([moves, "Sorry."], tools=[double, broken])
    run(loop, conversation)
    unknown, mistyped, extra, unparsed, raised = requests[1].results
    assert unknown["error"] == "unknown_tool" and "double" in unknown["tools"]
    assert mistyped["schema"]["properties"]["number"]["type"] == "integer"
    assert {r["error"] for r in (mistyped, extra, unparsed)} == {"invalid_arguments"}
    assert raised == {"error": "tool_failed", "message": "KeyError: 'gone'"}


def test_no_more_than_ten_calls_run_in_a_step(talk):
    loop, conversation, requests = talk([[call("double", number=n) for n in range(12)], "Done."])
    run(loop, conversation)
    assert requests[1].results[:10] == list(range(0, 20, 2))
    assert [result["error"] for result in requests[1].results[10:]] == ["too_many_calls"] * 2


def test_reads_overlap_and_are_committed_in_call_order(talk):
    second_is_done = threading.Event()

    def read(which: int) -> list:
        return [which, second_is_done.set() if which == 2 else second_is_done.wait(30)]

    loop, conversation, requests = talk(
        [[call("read", which=1), call("read", which=2)], "."], tools=[read]
    )
    run(loop, conversation)
    assert requests[1].results == [[1, True], [2, None]]


def test_reads_take_turns_when_parallel_calls_are_off(talk):
    events = []

    def read(which: int) -> None:
        events.append(which)
        time.sleep(0.02)
        events.append(which)

    moves = [call("read", which=1), call("read", which=2)]
    loop, conversation, _ = talk([moves, "."], tools=[read], parallel=False)
    run(loop, conversation)
    assert events == [1, 1, 2, 2]


def test_a_megabyte_result_becomes_a_summary_and_a_handle(talk):
    def dump() -> list:
        return [{"row": n, "text": "needle" if n == 9000 else "x" * 90} for n in range(10_000)]

    def script(request):
        stored = yield call("dump")
        yield call("read_result", handle=stored["handle"], find="needle")
        return "Found."

    loop, conversation, requests = talk(script, tools=[dump])
    run(loop, conversation)
    stored, page = requests[-1].results
    assert stored["characters"] > 1_000_000 and stored["summary"][0]["row"] == 0
    assert '{"row":9000,"text":"needle"}' in page["text"]
    assert len(requests[-1].raw) < 10_000


def test_strict_schemas_come_from_hints_models_and_the_docstring(talk):
    class Window(BaseModel):
        days: int
        unit: Literal["trading", "calendar"] = "trading"

    def study(symbol: str, window: Window, limit: int = 5) -> list:
        """Study a symbol.

        Args:
            symbol: The ticker.
        """
        return [symbol, window.unit, limit]

    move = call("study", symbol="SPY", window={"days": 3, "unit": None}, limit=None)
    loop, conversation, requests = talk([move, "."], "openai/gpt-6-luna", tools=[study])
    run(loop, conversation)
    spec = requests[0].tools["study"]
    for schema in (spec["parameters"], spec["parameters"]["$defs"]["Window"]):
        assert schema["required"] == list(schema["properties"])
        assert schema["additionalProperties"] is False
    assert spec["parameters"]["properties"]["symbol"]["description"] == "The ticker."
    assert "return [symbol, window.unit, limit]" in spec["description"]
    assert requests[1].results == [["SPY", "trading", 5]]


def test_a_tool_with_free_keys_is_sent_without_strict(talk):
    def weigh(weights: dict[str, float]) -> float:
        return sum(weights.values())

    loop, conversation, requests = talk(["."], "openai/gpt-6-luna", tools=[weigh])
    run(loop, conversation)
    assert requests[0].tools["weigh"]["strict"] is False


def test_hints_that_are_not_json_are_refused():
    def odd(lock: threading.Event) -> None: ...

    with pytest.raises(InputError, match="tool odd"):
        function_tool(odd)


@BOTH_APIS
def test_the_json_format_runs_actions_without_native_tools(talk, model):
    action = {"thought": "Ask.", "actions": [{"tool": "double", "input": {"number": 4}}]}
    script = [f"```json\n{json.dumps(action)}\n```", {"thought": "Done.", "finalAnswer": "8"}]
    loop, conversation, requests = talk(script, model, tool_format="json")
    assert run(loop, conversation).text == "8"
    assert not requests[0].tools and "- double:" in requests[0].system
    assert requests[1].results == [8]


@pytest.mark.parametrize(
    "bad",
    [
        "Buy it.",
        {"thought": "Both.", "finalAnswer": "x", "actions": [{"tool": "double"}]},
        {"thought": "Neither."},
        {"thought": "Unknown.", "command": {"name": "reboot"}},
    ],
)
def test_an_invalid_decision_gets_one_more_try_and_runs_nothing(talk, bad):
    loop, conversation, requests = talk(lambda request: bad, tool_format="json")
    assert failure_of(loop, conversation).code == "unreadable_answer"
    assert len(requests) == 2 and not conversation.calls


def test_a_conversation_continues_from_its_saved_form_after_every_step(talk):
    def long() -> str:
        return "y" * 5000

    script = [
        {"thought": "", "actions": [{"tool": "long", "input": {}}]},
        {"thought": "", "command": {"name": "askUser", "input": "Which year?"}},
        {"thought": "", "finalAnswer": {"year": 2023}},
    ]
    options = {"tool_format": "json", "commands": {"askUser": "Ask."}, "keep_results": 1}
    loop, conversation, requests = talk(script, tools=[long], **options)
    saved = conversation.dump()
    while (conversation := Conversation.load(saved)).answer is None:
        if conversation.pending:
            loop.act(conversation)
        elif loop.ask(conversation).command:
            conversation.tell("In 2023.")
        saved = conversation.dump()
    assert conversation.answer == '{"year":2023}'
    assert requests[2].messages[-1] == {"role": "user", "content": "In 2023."}
    assert b"y" * 5000 in requests[1].raw and b"y" * 500 not in requests[2].raw


def test_a_conversation_from_a_newer_release_is_refused():
    with pytest.raises(InputError, match="format 2"):
        Conversation.load(b'{"format": 2}')


@pytest.mark.parametrize("url", ["localhost:8080/v1", "http://127.0.0.1:80a/v1", "http://[::1/v1"])
def test_a_malformed_base_url_is_refused_by_name(url):
    with pytest.raises(InputError, match="LOCAL_MODEL_URL must be a valid"):
        open_model(load_settings(local_model_url=url), "local/small")
