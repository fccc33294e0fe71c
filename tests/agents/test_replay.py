"""Replay: what is recalled, what runs again, and what makes a miss."""

import json
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.markets import daily
from tests.support.mcp_server import RunningMCP
from tests.support.model_server import Failure, Reply, call
from tradewarden import MCPServer, Strategy
from tradewarden.agents.replay import probing
from tradewarden.app.agents import open_model
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.core.errors import TradewardenError

EVERY_KEY = {
    "alpaca_api_key": "alpaca-key",
    "alpaca_api_secret": "alpaca-secret",
    "fred_api_key": "fred-key",
    "sec_user_agent": "Tests tests@example.com",
}
SIGNAL = {}


def read_then_buy(request):
    bars = yield call("market_historical_prices", symbol="AAA", length=2)
    yield call("orders_submit_order", symbol="AAA", side="buy", quantity=1)
    return f"The close was {bars['last_close']}."


def test_250_bars_of_two_agents_replay_with_no_call_and_requests_stay_small(lab):
    looked = []

    class Desk(Strategy):
        symbols = ("AAA",)

        def mood(self) -> int:
            looked.append(1)
            return len(looked)  # would differ if it ran again

        def trim(self) -> str:
            return self.submit_order(self.create_order("AAA", 1, "sell")).status

        def initialize(self):
            server = MCPServer("notes", mcp.url, point_in_time=True)
            self.agents.create("researcher", "Study.", tools=[self.mood], mcp_servers=[server])
            self.agents.create("trader", "Trade.", tools=[self.trim], allow_trading=True)

        def on_trading_iteration(self):
            self.vars.bar = self.vars.get("bar", 0) + 1
            notes = self.agents["researcher"].run(context={"bar": self.vars.bar})
            context = {"bar": self.vars.bar, "notes": notes}
            lab.results += [notes, self.agents["trader"].run(context=context)]

    def script(request):
        bar = request.context["bar"]
        if "trim" not in request.tools:
            said = yield call("lookup", topic="AAA") if bar % 100 == 0 else call("mood")
            return f"Seen: {said}."
        if bar % 5 == 1:
            size = 10**6 if bar % 10 == 1 else 2
            yield [
                call(
                    "orders_submit_order",
                    symbol="AAA",
                    side="buy",
                    quantity=size,
                    reason="Why " * 90,
                ),
                call("memory_write", text="A long thought. " * 100, kind="thesis", symbol="AAA"),
            ]
        elif bar % 10 == 8:
            yield call("trim")
        return "Done."

    with RunningMCP() as mcp:
        first = lab.run(Desk, script, bars=250, settings=EVERY_KEY)
    assert (first.summary["fills"], first.summary["orders_denied"], len(mcp.calls)) == (50, 25, 2)
    opening = [len(r.raw) for r in lab.requests if "trim" in r.tools and not r.steps]
    assert {"alpaca_news", "fred_series", "sec_facts"} <= lab.requests[0].tools.keys()
    assert opening[0] / 3.5 < 4000 and max(opening) < 1.25 * opening[0]

    looked.clear()
    second = lab.run(Desk, bars=250, settings=EVERY_KEY)  # and the MCP server is gone
    assert not lab.requests and not looked
    assert len(lab.results) == 500 and all(result.cache_hit for result in lab.results)
    assert (second.summary["model_calls"], second.summary["cost_usd"]) == (0, 0)
    for name in ("trades.csv", "orders.csv", "memory.jsonl"):
        assert (second.folder / name).read_bytes() == (first.folder / name).read_bytes()


def test_a_changed_price_policy_or_repeat_misses(lab):
    lab.run(lab.one_agent(), read_then_buy, bars=4)
    lab.run(lab.one_agent(), series=[daily(lab.calendar, "AAA", [100, 101, 102, 110, 104])])
    assert [result.cache_hit for result in lab.results] == [True, True, False, False]
    for options in ({"repeat": 1}, {"replay": "off"}):
        lab.run(lab.one_agent(), **options)
        assert not lab.results[0].cache_hit
    result = lab.run(lab.one_agent(risk={"max_order_notional": 50}))
    assert not lab.results[0].cache_hit and result.orders[0].status == "denied"


def test_answers_from_one_host_are_not_replayed_for_another(lab):
    lab.run(lab.one_agent(), ["First."])
    elsewhere = {"openai_base_url": lab.server.url.replace("127.0.0.1", "localhost")}
    lab.run(lab.one_agent(), ["Second."], settings=elsewhere)
    assert lab.results[0].summary == "Second."


def test_the_same_question_twice_in_a_bar_has_two_answers(lab):
    class Vote(lab.one_agent()):
        def on_trading_iteration(self):
            super().on_trading_iteration()
            super().on_trading_iteration()

    for script in (["Yes.", "No."], ["Unused."]):
        lab.run(Vote, script)
        assert [result.summary for result in lab.results] == ["Yes.", "No."]


@pytest.mark.parametrize("tool", ["set_var", "set_attribute", "set_within", "remember"])
def test_a_custom_tool_that_changes_the_strategy_runs_again(lab, tool):
    def set_var(self) -> None:
        self.vars.size = 7

    def set_attribute(self) -> None:
        self.size = 7

    def set_within(self) -> None:
        self.plan.size = 7

    def remember(self) -> None:
        self.memory.remember("Seven.")

    class Sized(lab.one_agent(tools=[set_var, set_attribute, set_within, remember])):
        size = 0

        def initialize(self):
            super().initialize()
            self.plan = SimpleNamespace(size=0, owner=self)

        def on_trading_iteration(self):
            super().on_trading_iteration()
            size = self.vars.get("size", self.size) + self.plan.size + 7 * len(self.memory.search())
            self.submit_order(self.create_order("AAA", size, "buy"))

    for _ in range(2):
        assert lab.run(Sized, [call(tool), "Done."]).orders[0].filled_quantity == 7
    assert not lab.requests


def test_a_custom_tool_runs_again_for_other_parameters_or_a_probe(lab):
    def level(self) -> int:
        return self.parameters["level"]

    def script(request):
        return str((yield call("level")))

    class Levelled(lab.one_agent(tools=[level])):
        parameters = {"level": 1}

    lab.run(Levelled, script)
    lab.run(Levelled, parameters={"level": 2})
    assert (lab.results[0].summary, len(lab.requests)) == ("2", 1)
    with probing((traces := []).append):
        lab.run(Levelled, replay="only")
    assert traces[0].run.cache_hit and not traces[0].calls[0].cached


def test_only_reproduces_a_failed_call_and_auto_tries_it_again(lab):
    strategy = lab.one_agent()
    lab.run(strategy, [Failure(400)])
    error = lab.results[0].error
    lab.run(strategy, ["Fine."], replay="only", settings=dict.fromkeys(lab.server.settings))
    assert (lab.results[0].error, lab.requests) == (error, [])
    for mode in ("auto", "only"):
        lab.run(strategy, replay=mode)
        assert lab.results[0].summary == "Fine."


def test_only_stops_at_a_call_that_was_never_recorded(lab):
    with pytest.raises(TradewardenError, match="no recorded answer"):
        lab.run(lab.one_agent(), ["Unused."], replay="only")
    assert not lab.requests


def test_a_backtest_out_of_money_stops_and_continues_from_the_cache(lab):
    strategy, settings = lab.one_agent(), {"tradewarden_backtest_budget_usd": 0.03}
    with pytest.raises(TradewardenError, match="BACKTEST_BUDGET_USD") as caught:
        lab.run(strategy, lambda r: Reply("Hold.", input_tokens=100_000), bars=5, settings=settings)
    stopped = json.loads((lab.out / "summary.json").read_text())
    assert (caught.value.exit_code, stopped["status"], stopped["model_calls"]) == (1, "stopped", 3)
    assert lab.run(strategy, bars=5, settings=settings).summary["model_calls"] == 2


def test_the_cache_command_shows_and_clears(lab, cli):
    lab.run(lab.one_agent(), ["Hold.", Failure(400)], bars=2)
    [shown] = json.loads(cli("cache", "--json")[1])["models"]
    assert (shown["name"], shown["answers"], shown["failures"]) == ("openai/gpt-6-luna", 1, 1)
    assert "openai/gpt-6-luna" in cli("cache")[1]
    assert cli("cache", "clear", "--model", "local/other")[0] == 2
    assert cli("cache", "clear")[:2] == (0, "Removed 2 recordings.\n")
    lab.run(lab.one_agent(), ["Anew."])
    assert lab.results[0].summary == "Anew."


def test_an_option_before_the_verb_is_obeyed_or_refused(lab, cli):
    lab.run(lab.one_agent(), ["Hold."])
    assert json.loads(cli("cache", "--json", "show")[1])["entries"] == 1
    assert json.loads(cli("prompts", "--json", "list")[1])
    assert cli("experiments", "--limit", "0", "list")[0] == 2
    assert json.loads(cli("--json", "cache", "--model", "openai/gpt-6-luna", "clear")[1])["entries"]


def test_another_process_replays_without_loading_the_sdk(lab, cli, monkeypatch):
    for name, value in lab.server.env.items():
        monkeypatch.setenv(name, value)
    lab.server.script = lambda request: "Hold."
    arguments = ["--mode", "backtest", "--start", "2024-12-30", "--no-report"]
    assert cli(*arguments)[0] == 0 and lab.requests
    program = (
        "import sys; from tradewarden.cli.main import invoke; "
        "sys.exit(invoke(sys.argv[1:]) or {'openai', 'mcp', 'pandas'} & {*sys.modules} or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments, "--replay", "only"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("tool", ["set_global", "set_enclosed", "set_on_class", "set_in_array"])
def test_a_custom_tool_that_steers_a_hook_from_outside_the_strategy_runs_again(lab, tool):
    enclosed = []

    def set_global() -> None:
        SIGNAL["size"] = 7

    def set_enclosed() -> None:
        enclosed.append(7)

    def set_on_class(self) -> None:
        self.picks.append(7)

    def set_in_array(self) -> None:
        self.sizes[0] = 7

    class Steered(lab.one_agent(tools=[set_global, set_enclosed, set_on_class, set_in_array])):
        picks = []

        def on_trading_iteration(self):
            self.sizes = np.zeros(1)
            super().on_trading_iteration()
            size = sum([*SIGNAL.values(), *enclosed, *self.picks, *self.sizes])
            self.submit_order(self.create_order("AAA", size, "buy"))
            for used in (SIGNAL, enclosed, self.picks):
                used.clear()

    for _ in range(2):
        assert lab.run(Steered, [call(tool), "Done."]).orders[0].filled_quantity == 7
    assert not lab.requests


def test_no_error_puts_a_path_in_a_request(lab, tmp_path):
    def notes() -> str:
        return (tmp_path / "notes.txt").read_text()

    (tmp_path / "AAA.csv").write_text(
        "date,open,high,low,close,volume\n2024-01-02,1,1,1,1,9\n2024-01-03,1,1,1,1,9\n"
    )
    (tmp_path / "LATER.csv").touch()
    reads = [call(name, symbol="NOPE") for name in ("market_last_price", "get_indicators")]
    lab.server.script = [[*reads, call("notes")], "Done."]
    options = RunOptions(data=str(tmp_path), start=date(2024, 1, 3), report=False)
    run_backtest(lab.one_agent(tools=[notes]), options, load_settings(**lab.server.settings))
    *unknown, missing = lab.requests[1].results
    assert [(r["error"], r["symbols"]) for r in unknown] == [("unknown_symbol", ["AAA"])] * 2
    assert missing["message"].endswith(" 'notes.txt'")
    assert not any(text in lab.requests[1].raw.decode() for text in (tmp_path.name, "LATER"))


def test_other_weights_under_a_recorded_name_are_flagged(lab):
    def served_by(weights):
        reply = {"model": weights, "choices": [{"message": {"content": "Hold."}}]}
        return lambda request: Failure(200, reply)

    strategy = lab.one_agent(model="local/small")
    assert "model_changed" not in lab.run(strategy, served_by("a.gguf")).summary["agent_warnings"]
    lab.run(strategy, served_by("b.gguf"), bars=2)
    assert "answered by b.gguf, and earlier by a.gguf" in lab.results[1].warning_messages[-1]


@pytest.mark.parametrize(("host", "kept_under"), [("localhost", ""), ("gpu.test", "gpu.test")])
def test_a_local_model_on_another_machine_has_recordings_of_its_own(host, kept_under):
    settings = load_settings(local_model_url=f"http://{host}:8080/v1")
    assert open_model(settings, "local/small", offline=True).host == kept_under
