"""Changing all data after a time changes no prompt, tool result or order up to that time.

The scripted model calls every tool that it is offered, with arguments made from the tool's
schema, so a new built-in tool is covered without a change here.
"""

import random
import re
import shutil
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from tests.support.evidence_servers import World
from tests.support.markets import FixedSource, daily, intraday
from tests.support.model_server import ModelServer, call
from tradewarden import Strategy
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.core.clock import DAY, HOUR, NEW_YORK, to_datetime, to_instant
from tradewarden.core.events import Note
from tradewarden.core.money import to_decimal
from tradewarden.market.series import OPEN, Dividend, Split

START, END = date(2024, 3, 7), date(2024, 3, 12)
CALL_ID = re.compile(rb"call_[0-9a-f]{12}")  # the model makes these up at random
SQL = [
    "SELECT count(*), max(time), sum(open + high + low + close + volume) FROM bars",
    "FROM bars WHERE time > '2024-03-01' ORDER BY time DESC, symbol LIMIT 9",
    "SUMMARIZE bars",
    "FROM known_bars",
]
# By argument name; None leaves an optional one out. Other arguments are made from their types.
VALUES = {
    "symbol": ["ACME"],
    "sql": SQL,
    "series_id": ["JOBS"],
    "start": [None, "2024-03-01"],
    "end": [None, "2099-01-01"],
    "concept": ["Revenues", "Revenues", "Later"],
    "form": [None, "10-Q"],
    "filing": [None, None, "10-Q", "0000001234-24-000009"],
    "query": [None, "sales"],
    "section": [None],
    "page": [None],
    "find": [None],
    "names": [None, ["ema_5", "atr_3", "obv", "ht_trendline"]],
    "interval": [None, "1D"],
    "side": ["buy", "buy", "sell"],
    "weights": [{"ACME": 0.3}],
    "quantity": [3],
    "notional": [None],
    "trail_percent": [None],
    "time_in_force": [None],
    "limit_price": [None, 25],
    "stop_price": [None],
    "take_profit_price": [None],
    "stop_loss_price": [None],
    "length": [3, 5000],
    "limit": [None, 20],
}


def arguments_for(schema, choose, handle, order_id):
    known = {**VALUES, "handle": [handle], "order_id": [order_id]}

    def made(name, about):
        if name in known:
            is_required = name in schema.get("required", ())
            return choose([each for each in known[name] if each or not is_required])
        about = about.get("anyOf", [about])[0]
        kind = about["type"][0] if isinstance(about["type"], list) else about["type"]
        by_type = {"string": ["sales"], "boolean": [True, False], "array": [[]], "object": [{}]}
        return choose(about.get("enum") or by_type.get(kind, [1, 7]))

    values = {name: made(name, about) for name, about in schema["properties"].items()}
    return {name: value for name, value in values.items() if value is not None}


def script_for(seed, worked):
    def script(request):
        choose = random.Random(f"{seed} {request.state['time']}").choice
        stored = yield call("market_historical_prices", symbol="ACME", length=5000)
        tools = {name: tool["parameters"] for name, tool in request.tools.items()}
        about_orders = [name for name in tools if "order_id" in tools[name]["properties"]]
        resting = yield [
            call("orders_submit_order", symbol="OTHER", side="buy", quantity=1, limit_price=10 + n)
            for n in range(len(about_orders))
        ]
        ids = {name: order["order_id"] for name, order in zip(about_orders, resting, strict=True)}
        calls = [
            call(name, **arguments_for(schema, choose, stored["handle"], ids.get(name)))
            for name, schema in tools.items()
        ]
        for at in range(0, len(calls), 10):
            results = yield calls[at : at + 10]
            for each, result in zip(calls[at:], results, strict=False):
                if "error" not in result:
                    worked.add(each.name)
        return "Done."

    return script


class CallsEverything(Strategy):
    symbols = ("ACME", "OTHER")
    parameters = {"bar": "1D"}

    def initialize(self):
        self.sleeptime = self.parameters["bar"]
        self.agents.create(name="all", allow_trading=True, max_tokens=10**7)

    def on_trading_iteration(self):
        assert not self.agents["all"].run().error


def bars(calendar, symbol, seconds, seed):
    count = 400 if seconds == DAY else 1300
    opens, closes = 50 * np.exp(np.random.default_rng(seed).normal(0, 0.004, (2, count)).cumsum(1))
    rows = list(
        zip(
            opens, np.maximum(opens, closes) + 1, np.minimum(opens, closes) - 1, closes, strict=True
        )
    )
    if seconds == DAY:
        return daily(calendar, symbol, rows, first=date(2022, 9, 1))
    return intraday(calendar, symbol, rows, seconds=seconds, first=date(2023, 7, 3))


def rewritten_after(series, instant):
    """Other prices and volumes, the bar in progress included, and a split and a dividend."""
    values, later = series.values.copy(), series.ends > instant
    values[:, later] *= np.random.default_rng(1).uniform(1.05, 1.1, later.sum())
    begun = later & (series.starts <= instant)
    values[OPEN, begun] = series.values[OPEN, begun]
    values[2, begun] = series.values[2, begun] / 10  # a low that would fill the resting order
    tomorrow = int(series.starts[series.starts // DAY > instant // DAY][0])
    return replace(
        series,
        starts=series.starts[:-3],
        ends=series.ends[:-3],
        values=np.ascontiguousarray(values[:, :-3]),
        splits=(Split(tomorrow, 3, 1),),
        dividends=(Dividend(tomorrow, to_decimal(1)),),
    )


def records(instant, future):
    """The same past, and with `future` a different story from `instant` on."""
    world, today = World(), to_datetime(instant, NEW_YORK).date()
    for back in range(8, -5, -1):
        day = today - timedelta(back)
        mark = 1000 * (future and back <= 0) + back
        world.publish("JOBS", str(day), "2024-01-01", mark)
        world.publish("JOBS", str(day), str(day - timedelta(30)), mark)
        facts = dict.fromkeys(("Revenues", "Assets", "ShareBasedCompensation"), mark)
        facts |= {f"Later{mark}": 1} if back <= 0 else {}
        period, html = ("2023-10-01", str(day - timedelta(40))), f"<p>Our sales were {mark}.</p>"
        world.file("10-Q", str(day), period, facts, html)
    for offset in (-2 * DAY, -HOUR, -1, 0, 1, HOUR, DAY):
        stamp = f"{to_datetime(instant + offset):%Y-%m-%dT%H:%M:%SZ}"
        world.report(f"story {offset} {future and offset >= 0}", stamp, created="2024-01-01")
    return world


@pytest.mark.parametrize(
    ("seed", "bar", "moment"),
    [
        (1, "1D", "2024-03-08 09:30"),
        (2, "1D", "2024-03-11 09:30"),
        (3, "4H", "2024-03-08 13:30"),
        *(
            pytest.param(seed, bar, "2024-03-11 09:30", marks=pytest.mark.long)
            for seed in range(4, 14)
            for bar in ("1D", "1H")
        ),
    ],
)
def test_rewriting_the_future_changes_nothing_before_it(seed, bar, moment, calendar, server, home):
    instant, worked, runs = to_instant(moment), set(), []
    for future in (False, True):
        server.world = records(instant, future)
        seconds = DAY if bar == "1D" else HOUR
        market = [bars(calendar, symbol, seconds, seed) for symbol in CallsEverything.symbols]
        if future:
            market = [rewritten_after(series, instant) for series in market]
        with ModelServer(script_for(seed, worked)) as model:
            shutil.rmtree(home / "cache" / "evidence", ignore_errors=True)
            result = run_backtest(
                CallsEverything,
                RunOptions(
                    start=START, end=END, parameters={"bar": bar}, replay="off", report=False
                ),
                Settings(**server.settings, **model.settings),
                source=FixedSource(*market),
            )
        sent = [
            (to_instant(request.state["time"]), CALL_ID.sub(b"", request.raw))
            for request in model.requests
        ]
        runs.append(
            (
                [raw for time, raw in sent if time <= instant],
                [(o.id, o.request, o.verdict) for o in result.orders if o.time <= instant],
                [raw for time, raw in sent if time > instant],
            )
        )
    (requests, orders, later), (other_requests, other_orders, other_later) = runs
    assert requests and requests == other_requests
    assert orders and orders == other_orders
    assert later != other_later
    assert worked == set(model.requests[0].tools), "give VALUES that make each tool succeed"


class Diarist(Strategy):
    symbols = ("DEMO",)

    def on_trading_iteration(self):
        self.notify([entry.text for entry in self.memory.search("outlook")])
        self.memory.remember(f"outlook of {self.get_datetime():%B}")


def test_a_backtest_of_march_recalls_nothing_from_an_earlier_one_of_june():
    for start in (date(2024, 6, 3), date(2024, 3, 4)):
        options = RunOptions(start=start, end=start + timedelta(1), report=False)
        result = run_backtest(Diarist, options, Settings())
    recalled = [event.text for event in result.events if isinstance(event, Note)]
    assert recalled == ["[]", "['outlook of March']"]
