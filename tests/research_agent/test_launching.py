"""Runs that a strategy launches."""

import shutil

from tests.support.daemons import World
from tests.support.markets import daily
from tests.support.research import act, final, in_order
from tradewarden import Strategy


class Curious(Strategy):
    symbols = ["GROWTH", "STEADY"]
    launched = []

    def on_trading_iteration(self):
        self.launched += [self.research("Does momentum work?", max_iterations=5) for _ in range(2)]


def backtest(start, end):
    Curious.launched = []
    Curious.backtest(None, start, end, report=False)
    return Curious.launched


def test_a_backtests_run_is_stored_once_held_and_blind_to_its_future(lab, cli):
    assert len({*backtest("2022-03-02", "2022-03-02"), *backtest("2022-03-02", "2022-03-02")}) == 1
    assert cli("worker", "--until-idle")[0] == 0 and lab.requests == []
    (run,) = lab.research("list")
    lab.agent = in_order(act(("fetch_bars", {}), ("read_portfolio", {})), final("Done."))
    assert lab.research("resume", run["id"])["by"] == "curious"
    bars, portfolio = lab.requests[-1].results
    assert bars["coverage"]["GROWTH"]["last"] == "2022-03-01"
    assert portfolio["error"] == "not_permitted"


def test_a_long_backtest_leaves_few_runs_and_gets_the_same_ids_whatever_is_stored(lab, home):
    first = backtest("2022-03-01", "2022-03-31")
    assert len({*first}) == 23 and len(lab.research("list")) == 10
    assert backtest("2022-03-01", "2022-03-31") == first
    shutil.rmtree(home / "state")
    assert backtest("2022-03-01", "2022-03-31") == first


def test_the_daemon_launches_without_waiting_and_a_worker_answers(lab, cli, calendar, monkeypatch):
    class Live(Strategy):
        symbols = ["SPY"]

        def on_trading_iteration(self):
            ids.extend(self.research(question) for question in ("What do we hold?", "And then?"))

    ids, series = [], daily(calendar, "SPY", [100] * 30)
    bar = int(series.starts[-1])
    with World(series, now=bar - 60, tradewarden_research_launches_per_day=1) as world:
        with world.leader(Live) as leader:
            world.wake(leader, bar)
        assert len(ids) == 2 and lab.requests == []
        world.export(monkeypatch)
        lab.agent = in_order(act(("read_portfolio", {}), ("fetch_bars", {})), final("Nothing."))
        assert cli("worker", "--until-idle")[0] == 0
    portfolio, bars = lab.requests[-1].results
    assert portfolio["deployment"] == "live" and [*bars["coverage"]] == ["SPY"]
    answered, over_the_limit = (lab.research("show", run_id) for run_id in ids)
    assert (answered["answer"], over_the_limit["error_code"]) == ("Nothing.", "held")
