"""Agents at the desk: orders, denials, authority and decision time."""

import contextvars
import threading
from datetime import date

import pytest

from tests.support.markets import daily, intraday
from tests.support.model_server import Failure, Reply, call
from tradewarden import Strategy
from tradewarden.agents.records import AgentRecords
from tradewarden.core.errors import InputError, TradewardenError


def buy(quantity=10, **terms):
    return call(
        "orders_submit_order", symbol="AAA", side="buy", quantity=quantity, reason="Up.", **terms
    )


def codes(order):
    return [violation.code for violation in order.verdict.violations]


def test_a_denial_goes_back_with_its_reasons_and_the_size_that_passes(lab):
    def script(request):
        denial = yield buy(10_000)
        yield buy(denial["max_quantity"])
        return "Done."

    result = lab.run(lab.one_agent(risk={"max_position_pct": 10}), script)
    denial, fill = lab.results[0].tool_results
    assert denial["status"] == "denied"
    assert "max_position_pct" in [reason["code"] for reason in denial["reasons"]]
    assert (fill["status"], fill["average_fill_price"]) == ("filled", 101)
    assert [(o.author, o.status) for o in result.orders] == [
        ("trader", "denied"),
        ("trader", "filled"),
    ]
    assert lab.requests[0].state["limits"]["max_position_pct"] == 10


@pytest.mark.parametrize("script", [[[buy()] * 20, "Done."], [buy()] * 20])
def test_twenty_copies_of_one_order_send_one(lab, script):
    result = lab.run(lab.one_agent(), script)
    assert [order.status for order in result.orders if order.status != "denied"] == ["filled"]
    assert lab.results[0].payload["error_code"] == "repeated_call"


def test_a_read_only_agent_is_not_offered_order_tools_and_cannot_call_them(lab):
    result = lab.run(lab.one_agent(allow_trading=False), [buy(), "Fine."])
    assert not {"orders_submit_order", "orders_rebalance", "orders_cancel_order"} & set(
        lab.requests[0].tools
    )
    assert lab.results[0].tool_results[0]["error"] == "not_permitted"
    assert not result.orders
    assert "no_trader" in [doubt["code"] for doubt in result.summary["doubts"]]


class Delegating(Strategy):
    symbols = ("AAA",)
    parameters = {"may_trade": False}

    def directly(self) -> str:
        return self.submit_order(self.create_order("AAA", 10, "buy")).status

    def by_thread(self) -> None:
        thread = threading.Thread(target=self.directly)
        thread.start()
        thread.join()

    def by_agent(self) -> str:
        return self.agents["inner"].run().summary

    def initialize(self):
        tools = [self.directly, self.by_thread, self.by_agent]
        self.agents.create(
            "outer", "OUTER", tools=tools, allow_trading=self.parameters["may_trade"]
        )
        self.agents.create("inner", "INNER", tools=[self.directly], allow_trading=True)

    def on_trading_iteration(self):
        self.agents["outer"].run()


def delegate(route):
    def script(request):
        yield call(route if "OUTER" in request.system else "directly")
        return "Done."

    return script


@pytest.mark.parametrize(
    ("route", "author"),
    [("directly", "outer"), ("by_thread", "unknown thread"), ("by_agent", "inner")],
)
def test_a_read_only_agent_cannot_trade_by_any_route(lab, route, author):
    [order] = lab.run(Delegating, delegate(route)).orders
    assert (order.status, order.author) == ("denied", author)
    assert "permission" in codes(order)


def test_a_trading_agent_can_delegate_and_both_are_on_the_order(lab):
    [order] = lab.run(Delegating, delegate("by_agent"), parameters={"may_trade": True}).orders
    assert (order.status, order.agents) == ("filled", ("outer", "inner"))
    assert "-outer-" in AgentRecords(lab.out).trace(order.run_id).run.parent_run_id


def test_a_tool_left_behind_at_the_time_limit_can_no_longer_trade(lab):
    entered, run_is_over, tried = (threading.Event() for _ in range(3))

    def late(self) -> None:
        entered.set()
        run_is_over.wait(30)
        self.submit_order(self.create_order("AAA", 10, "buy"))
        tried.set()

    class Patient(lab.one_agent(tools=[late], timeout_secs=1.5)):
        def on_trading_iteration(self):
            super().on_trading_iteration()
            run_is_over.set()
            assert entered.is_set() and tried.wait(30)

    lab.run(lab.one_agent(), ["So that no import eats into the limit."])
    [order] = lab.run(Patient, [call("late")]).orders
    assert (order.author, codes(order)) == ("trader", ["permission"])


@pytest.mark.parametrize(
    "move", [buy(True), buy("NaN"), buy(limit=95), call("orders_rebalance", weights={"AAA": True})]
)
def test_an_order_whose_arguments_make_no_sense_never_reaches_the_desk(lab, move):
    assert not lab.run(lab.one_agent(), [move, "Sorry."]).orders
    assert lab.results[0].tool_results[0]["error"] == "invalid_arguments"


def test_an_agent_that_keeps_starting_itself_is_stopped(lab):
    def again(self) -> str:
        return self.agents["trader"].run().summary

    def script(request):
        return (yield call("again"))

    lab.run(lab.one_agent(tools=[again]), script)
    assert "too_deep" in lab.results[0].summary


def test_rebalance_turns_weights_into_orders_sells_first(lab):
    class Two(lab.one_agent()):
        symbols = ("AAA", "BBB")

    def script(request):
        yield call("orders_rebalance", weights={"BBB" if request.state["positions"] else "AAA": 1})
        return "Done."

    series = [daily(lab.calendar, name, [100] * 3) for name in Two.symbols]
    lab.run(Two, script, series=series)
    legs = lab.results[1].tool_results[0]["orders"]
    assert [(leg["side"], leg["symbol"], leg["status"]) for leg in legs] == [
        ("sell", "AAA", "filled"),
        ("buy", "BBB", "filled"),
    ]
    assert len(lab.results[1].orders) == 2


def test_a_denied_rebalance_sends_nothing_and_says_why(lab):
    script = [call("orders_rebalance", weights={"AAA": 0.5}), "Denied."]
    result = lab.run(lab.one_agent(risk={"max_position_pct": 10}), script)
    assert result.summary["fills"] == 0
    assert lab.results[0].tool_results[0]["orders"][0]["reasons"][0]["code"] == "max_position_pct"


def test_a_resting_order_can_be_checked_awaited_changed_and_cancelled(lab):
    def script(request):
        yield call("risk_check_order", symbol="AAA", side="buy", quantity=10, limit_price=95)
        placed = yield buy(limit_price=95)
        yield call("orders_wait_for_terminal", order_id=placed["order_id"], timeout_seconds=3600)
        changed = yield call("orders_modify_order", order_id=placed["order_id"], limit_price=96)
        yield call("orders_open_orders")
        yield call("orders_cancel_order", order_id=changed["order_id"])
        yield [call("orders_get_status", order_id="nope"), call("market_last_price", symbol="aaa")]
        return "Done."

    result = lab.run(lab.one_agent(), script)
    check, _, waited, _, listed, cancelled, unknown, quote = lab.results[0].tool_results
    assert check == {"allowed": True}
    assert (waited["status"], waited["still_working"]) == ("open", True)
    assert [order["limit_price"] for order in listed["orders"]] == [96]
    assert (cancelled["status"], unknown["error"]) == ("canceled", "unknown_order")
    assert quote == {"symbol": "AAA", "price": 101, "time": "2024-01-03T09:30:00-05:00"}
    assert len(result.orders) == 2


def test_the_account_and_history_show_completed_bars_and_real_holdings(lab):
    reads = [call("account_portfolio"), call("account_positions")]
    history = call("market_historical_prices", symbol="AAA", length=50)
    lab.run(lab.one_agent(), [[buy(), *reads, history], "Done."])
    _, portfolio, positions, bars = lab.results[0].tool_results
    assert (portfolio["cash"], portfolio["equity"]) == (98_990, 100_000)
    assert positions["positions"][0]["market_value"] == 1010
    assert bars["rows"] == [["2024-01-02", 100, 100, 100, 100, 10_000_000]]


@pytest.mark.parametrize(("seconds", "price"), [(0, 101), (30, 102), (90, 103)])
def test_an_intraday_order_fills_only_after_the_decision_time(lab, seconds, price):
    class Quick(lab.one_agent()):
        sleeptime = "5M"

        def on_trading_iteration(self):
            if f"{self.get_datetime():%H:%M}" == "09:35":
                super().on_trading_iteration()
                assert self.agents.longest_time_limit_secs < 300

    series = [intraday(lab.calendar, "AAA", [96 + n for n in range(20)])]
    settings = {"tradewarden_decision_time_secs": seconds}
    result = lab.run(
        Quick, [buy(), "Sent."], series=series, start=date(2024, 1, 2), settings=settings
    )
    assert result.orders[0].average_price == price


def test_when_the_server_fails_after_an_order_the_trace_and_summary_show_it(lab):
    [order] = lab.run(lab.one_agent(), [buy(), Failure(400)]).orders
    [result] = lab.results
    assert "400" in result.error and result.text == ""
    assert f"{order.id}: buy 10 AAA (filled)" in result.summary
    trace = AgentRecords(lab.out).trace(order.run_id)
    assert (trace.run.error_code, trace.run.order_ids) == ("model_error", (order.id,))
    assert trace.orders[0].status == "filled"


def test_a_looping_or_empty_run_is_a_failure_and_the_next_bar_runs(lab):
    script = [*[call("account_portfolio")] * 4, "", "Hold."]
    result = lab.run(lab.one_agent(), script, bars=3)
    assert [r.payload["error_code"] for r in lab.results] == ["repeated_call", "empty_answer", None]
    assert (result.summary["agent_runs"], result.summary["agent_failures"]) == (3, 2)


@pytest.mark.parametrize(
    ("failure", "runs", "said"),
    [(Failure(400), 5, "5 runs in a row"), (Failure(401), 1, "OPENAI_API_KEY")],
)
def test_a_backtest_without_decisions_stops_even_if_the_strategy_catches_all(
    lab, failure, runs, said
):
    class Stubborn(lab.one_agent()):
        def on_trading_iteration(self):
            try:
                super().on_trading_iteration()
            except Exception:
                self.log_message("Carrying on.")

    with pytest.raises(TradewardenError, match=said) as caught:
        lab.run(Stubborn, lambda request: failure, bars=9)
    assert caught.value.exit_code == 1
    assert len(AgentRecords(lab.out).summaries()) == runs


def test_agents_run_together_overlap_and_trade_in_the_order_listed(lab):
    both_asked = threading.Barrier(2, timeout=30)

    class Pair(Strategy):
        symbols = ("AAA",)
        risk = {"max_position_pct": 10}

        def initialize(self):
            for name in ("slow", "quick"):
                self.agents.create(name, allow_trading=True)

        def on_trading_iteration(self):
            own = {"slow": {"context": 90}, "quick": {"context": 80}}
            lab.results.append(self.agents.run_together(own, task_prompt="Buy."))

    def script(request):
        if request.steps:
            return request.results[0]["status"]
        both_asked.wait()
        return Reply(buy(request.context), delay_secs=0.1 * (request.context == 90))

    lab.run(Pair, script)
    assert {name: r.summary for name, r in lab.results[0].items()} == {
        "slow": "filled",
        "quick": "denied",
    }


@pytest.mark.parametrize(
    ("create", "said"),
    [
        ({"allow_trading": "false"}, "True or False"),
        ({"name": "operator"}, "taken"),
        ({"max_steps": 0}, "max_steps"),
        ({"reasoning_effort": "huge"}, "reasoning_effort"),
        ({"builtin_tools": ["fred_series"]}, "key is not set"),
        ({"model": "anthropic/claude"}, "ANTHROPIC_API_KEY"),
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"temprature": 0}, "temprature"),
    ],
)
def test_a_bad_argument_to_create_is_named(lab, create, said):
    with pytest.raises(TradewardenError, match=said):
        lab.run(lab.one_agent(**create))


def test_a_users_strategy_never_gets_the_stand_in(lab):
    class Mine(lab.one_agent()):
        stand_ins = {"trader": lambda state: "Hold."}

    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        lab.run(Mine, settings={"openai_api_key": None, "openai_base_url": None})


def test_a_nested_run_that_outlives_its_parent_can_no_longer_trade(lab):
    asked, parent_is_over, threads = threading.Event(), threading.Event(), []

    def delegate(self) -> None:
        inner = self.agents["inner"].run
        threads.append(threading.Thread(target=contextvars.copy_context().run, args=(inner,)))
        threads[0].start()
        asked.wait(30)

    def script(request):
        if "delegate" in request.tools:
            yield call("delegate")
        else:
            asked.set()
            parent_is_over.wait(30)
            yield buy()
        return "Done."

    class Delegating(lab.one_agent(tools=[delegate])):
        def initialize(self):
            super().initialize()
            self.agents.create("inner", allow_trading=True)

        def on_trading_iteration(self):
            super().on_trading_iteration()
            parent_is_over.set()
            threads[0].join(30)

    [order] = lab.run(Delegating, script).orders
    assert (order.author, codes(order)) == ("inner", ["permission"])


def test_a_run_that_has_ended_cannot_trade_while_its_companions_go_on(lab):
    kept = []

    def keep_context() -> None:
        kept.append(contextvars.copy_context())

    def use_it(self) -> None:
        kept[0].run(self.submit_order, self.create_order("AAA", 1, "buy"))

    def script(request):
        if "use_it" in request.tools:
            yield call("account_portfolio")
        yield call("use_it" if "use_it" in request.tools else "keep_context")
        return "Done."

    class Pair(lab.one_agent(tools=[keep_context])):
        def on_trading_iteration(self):
            self.agents.create("slower", tools=[use_it])
            self.agents.run_together(["trader", "slower"])

    [order] = lab.run(Pair, script).orders
    assert (order.author, codes(order)) == ("trader", ["permission"])


def test_zeros_mean_left_out_only_when_a_model_fills_in_every_argument(lab):
    unused = dict.fromkeys(("notional", "limit_price", "stop_price", "stop_loss_price"), 0)
    every = buy(5, time_in_force="day", **unused)
    script = [call("risk_check_order", **every.arguments), every, buy(6, limit_price=0), "Done."]
    filled, denied = lab.run(lab.one_agent(), script).orders
    assert lab.results[0].tool_results[0] == {"allowed": True}
    assert (filled.filled_quantity, codes(denied)) == (5, ["sane_numbers"])


@pytest.mark.parametrize(
    "answer",
    [
        'Buying. <tool_call>[{"name": "orders_submit_order", "arguments": {}}]</tool_call>',
        '<tool_response>{"error": "invalid_arguments"}</tool_response>',
        '```json\n{"name": "orders_submit_order", "parameters": {"symbol": "AAA"}}\n```',
        "<think>I could buy, or",
    ],
)
def test_a_call_or_thought_left_in_the_answer_is_a_failure_and_not_a_hold(lab, answer):
    result = lab.run(lab.one_agent(model="local/small"), [answer])
    assert result.summary["agent_failures"] == 1 and not result.orders


def test_an_answer_that_only_looks_like_a_call_stands(lab):
    lab.run(lab.one_agent(), [{"name": "AAA", "arguments": ["cheap"]}])
    assert lab.results[0].error is None


def test_a_reply_with_only_the_essential_fields_goes_back_as_a_whole_message(lab):
    bare = {"tool_calls": [{"function": {"name": "account_portfolio", "arguments": "null"}}]}
    script = [Failure(200, {"choices": [{"message": bare}]}), "Done."]
    lab.run(lab.one_agent(model="local/small"), script)
    said, told = lab.requests[1].messages[1:]
    assert (said["role"], said["tool_calls"][0]["type"]) == ("assistant", "function")
    assert told["tool_call_id"] == said["tool_calls"][0]["id"]
    assert lab.results[0].tool_results[0]["cash"] == 100_000
