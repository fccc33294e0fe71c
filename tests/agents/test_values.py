"""The small pure parts: encoding, secrets, the cache's files and the check of a summary."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tradewarden.agents.decisions import read_decision
from tradewarden.agents.encoding import to_json
from tradewarden.agents.models.providers import knowledge_cutoff
from tradewarden.agents.records import Command, Step
from tradewarden.agents.replay_cache import ReplayCache
from tradewarden.agents.review import false_claims
from tradewarden.agents.schemas import OutputSchema
from tradewarden.agents.tools.custom import agent_tool
from tradewarden.agents.tools.user_code import custom_tool
from tradewarden.core.errors import InputError
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.core.text import redact, register_secret
from tradewarden.strategy.variables import Vars

SECRET = 'hunter"2\\-secret'
texts = st.lists(st.sampled_from([SECRET, "http://h:80", "a@b", "?key=1", '"', "\ud800", " "])).map(
    "".join
)
values = st.recursive(
    texts | st.floats(), lambda v: st.lists(v) | st.dictionaries(texts, v), max_leaves=8
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(values)
def test_any_value_is_sent_as_valid_json_without_its_secret(value):
    register_secret(SECRET)
    text = to_json(value)
    json.loads(text)
    assert "hunter" not in text


def test_values_are_written_the_same_way_in_every_process():
    value = [{"b", "a"}, np.array([1.5, np.nan]), Decimal("2.0"), date(2024, 1, 2), object()]
    assert to_json(value) == '[["a","b"],[1.5,null],2,"2024-01-02","<object object>"]'


def test_a_tools_source_is_shown_without_its_secrets_or_comments():
    def fetch(token: str = "t0ken-in-a-default") -> dict:
        api_key = "plainwords-only"  # was: old-password
        sort_key = "volume_rank"
        return {
            "X-Api-Key": "in-a-header",
            "url": "/v1/9f8e7d6c5b4a39281706f5e4",
            api_key: sort_key,
        }

    tool = custom_tool(fetch)
    shown = tool.description + json.dumps(tool.parameters)
    for secret in ("t0ken", "plainwords", "old-password", "in-a-header", "9f8e7d"):
        assert secret not in shown
    assert "volume_rank" in shown
    assert redact("failed with plainwords-only") == "failed with [redacted]"


def test_a_tool_can_keep_its_source_to_itself():
    @agent_tool(name="edge", description="Our signal.", include_source=False)
    def signal() -> int:
        return 41 + 1

    tool = custom_tool(signal)
    assert (tool.name, tool.description, tool.run({}), signal()) == ("edge", "Our signal.", 42, 42)


def test_a_tool_that_trades_through_a_helper_is_not_run_beside_others():
    class Owner:
        def helper(self):
            self.submit_order(None)

        def acts(self) -> None:
            self.helper()

        def reads(self) -> float:
            return self.get_last_price("SPY")

    assert custom_tool(Owner().acts).effect == "write"
    assert custom_tool(Owner().reads).effect == "read"


def test_parallel_writers_all_follow_the_first_answer(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        kept = set(pool.map(lambda n: ReplayCache(tmp_path).put("m", "k", b"%d" % n), range(32)))
    assert kept == {ReplayCache(tmp_path).get("m", "k", failures=False)}


@pytest.mark.parametrize("length", [0, 2, 6])
def test_an_entry_that_a_crash_cut_short_is_a_miss_and_is_mended(tmp_path, length):
    cache = ReplayCache(tmp_path)
    cache.put("m", "k", b"first")
    path = tmp_path / "m" / "k"
    path.write_bytes(path.read_bytes()[:length])
    assert cache.get("m", "k", failures=True) is None
    assert cache.put("m", "k", b"second") == cache.get("m", "k", failures=False) == b"second"


def test_an_entry_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "k").write_bytes(b"2 1\nx")
    with pytest.raises(InputError, match="cache clear"):
        ReplayCache(tmp_path).get("m", "k", failures=False)


def test_an_output_schema_is_checked_and_refers_only_to_itself():
    with pytest.raises(InputError, match="not a valid JSON Schema"):
        OutputSchema({"type": "thing"})
    with pytest.raises(ValueError, match="not in it"):
        OutputSchema({"$ref": "other.json"}).parse("{}")


@pytest.mark.parametrize(
    ("summary", "is_false"),
    [
        ("Bought 10 shares of SPY at $500.25.", False),
        ("I bought 10 SPY; the order filled.", False),
        ("I have not sold SPY. Insiders sold AAPL.", False),
        ("Bought 100 shares of SPY.", True),
        ("Bought 10 SPY at 450.", True),
        ("Sold 10 SPY.", True),
        ("Bought QQQ.", True),
    ],
)
def test_a_summary_is_held_against_the_fills(summary, is_false):
    request = OrderRequest("SPY", "buy", Decimal(10))
    order = Order(
        "id", request, "filled", 0, filled_quantity=Decimal(10), filled_value=Decimal(5002)
    )
    assert bool(list(false_claims(summary, [order], {"SPY", "QQQ"}, []))) == is_false


def test_a_cutoff_is_known_or_none():
    assert knowledge_cutoff("openai/gpt-6-luna") == date(2026, 5, 18)
    assert knowledge_cutoff("local/small") is None


def test_an_object_with_no_words_of_its_own_shows_its_public_attributes():
    held = Vars()
    held.level, held._private, held.api_key = 3, 4, "held-in-an-attribute"
    assert json.loads(to_json(held)) == {"level": 3, "api_key": "[redacted]"}


@pytest.mark.parametrize(
    "command",
    [
        {"name": "askUser", "input": {"question": "Why?"}},
        {"type": "askUser", "question": "Why?"},
        {"askUser": {"question": "Why?"}},
    ],
)
def test_a_command_keeps_its_input_however_it_is_laid_out(command):
    step = Step(text=json.dumps({"thought": "Unsure.", "command": command}))
    read_decision(step, {"askUser": "Ask."}, 1)
    assert step.command == Command("askUser", {"question": "Why?"})
