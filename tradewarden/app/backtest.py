"""Wires one backtest, runs it, and leaves its results even if it fails."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, timedelta
from typing import TYPE_CHECKING, Protocol

from tradewarden.app.data import VENDORS, open_source, source_spec
from tradewarden.app.experiments import log_backtest
from tradewarden.app.loading import deployment_name, is_bundled
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.summary import Log, Outcome, conclude
from tradewarden.app.wiring import Assembly, RunContext, assemble, create_strategy, operator_limits
from tradewarden.backtest.driver import choose_sessions, drive
from tradewarden.backtest.results import BacktestResult, clear_results
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.clock import SimulatedClock, to_datetime, to_instant
from tradewarden.core.errors import Interrupted, RunError, RunStopped, TradewardenError
from tradewarden.core.events import MemoryJournal
from tradewarden.core.files import results_folder
from tradewarden.core.money import to_decimal
from tradewarden.market.calendar import Calendar, load_calendar
from tradewarden.market.series import BarSeries, BarSource
from tradewarden.market.view import MarketView
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.failures import as_failure
from tradewarden.trading.book import Book
from tradewarden.trading.desk import Desk, DeskConfig

if TYPE_CHECKING:
    from tradewarden.agents.budget import Spend

RESUME_AFTER_DAYS = 20


class Progress(Protocol):
    def start(self, banner: str, days: int) -> None: ...

    def advance(self) -> None: ...

    def finish(self, result: BacktestResult) -> None:
        """Also after a failure, with the results so far."""


@dataclass
class _Prices:
    """Opens the source on the first read, by when the strategy has named its symbols."""

    strategy: Strategy
    options: RunOptions
    settings: Settings
    calendar: Calendar
    opened: BarSource | None

    @property
    def source(self) -> BarSource:
        if self.opened is None:
            self.opened = open_source(
                self.options.data, self.settings, self.calendar, self.strategy.symbols
            )
        return self.opened

    @property
    def synthetic(self) -> bool:
        if self.opened is None:
            return source_spec(self.options.data, self.settings) == "sample"
        return self.opened.synthetic

    def load(self, symbols: list[str], seconds: int) -> Mapping[str, BarSeries]:
        return self.source.load(symbols, seconds, self.options.start, self.options.end)


def run_backtest(
    strategy_class: type[Strategy],
    options: RunOptions,
    settings: Settings,
    *,
    source: BarSource | None = None,
    spend: "Spend | None" = None,
    progress: Progress | None = None,
    log: Log = log_backtest,
    prepare: Callable[[RunContext], object] | None = None,
) -> BacktestResult:
    """`prepare` sees the run's parts before `initialize`. A failure raises after the files."""
    operator_limits(options)  # a bad policy should not wait for the data
    strategy = create_strategy(strategy_class, options)
    from_vendor = source_spec(options.data, settings) in VENDORS
    if from_vendor and source is None and not options.start:
        options = replace(options, start=(options.end or date.today()) - timedelta(365))
    prices = _Prices(strategy, options, settings, load_calendar(settings.cache_dir), source)
    if prices.synthetic and is_bundled(strategy_class) and not options.symbols:
        strategy.symbols = getattr(strategy, "sample_symbols", prices.source.symbols()[:1])

    # The window is not known yet, so `initialize` may read only what precedes any window.
    clock = SimulatedClock(to_instant(options.start, UTC) - 1 if options.start else 0)
    load_daily = prices.load if from_vendor else None
    view = MarketView(clock, prices.calendar, prices.load, load_daily=load_daily)
    journal = MemoryJournal()
    desk = _simulated_desk(deployment_name(strategy_class), view, journal, options)
    with results_folder(options.out, desk.config.deployment) as folder:
        context = RunContext(
            settings, options, strategy, view, desk, folder, simulated=True, spend=spend
        )
        if prepare is not None:
            prepare(context)
        assembly = assemble(context, every_symbol=lambda: prices.source.symbols() or ["SPY"])
        view.reload(assembly.symbols)
        hours = assembly.hours
        sessions = choose_sessions(hours, view.loaded().values(), options.start, options.end)
        if prices.synthetic and not options.start:
            sessions = sessions[-hours.days_per_year :]
        outcome = Outcome(context, prices.source, journal.events, sessions, assembly.sleep_secs)
        outcome.load_benchmark(prices.load)
    agents = context.built_agents
    clear_results(folder, agents_ran=agents is not None and agents.totals()["agent_runs"] > 0)

    if progress is not None:
        progress.start(outcome.banner(), len(sessions))
    failure = _play(assembly, clock, outcome, progress)
    result = conclude(outcome, log)
    if progress is not None:
        progress.finish(result)
    if failure is not None:
        raise failure
    return result


def _simulated_desk(
    name: str, view: MarketView, journal: MemoryJournal, options: RunOptions
) -> Desk:
    config = DeskConfig(
        name,
        options.costs,
        approval_secs=None,
        resume_after_days=RESUME_AFTER_DAYS,
        volume_optional=True,
    )
    broker = PaperBroker(view, to_decimal(options.cash), options.costs)
    return Desk(config, view, broker, journal, Book())


def _play(
    assembly: Assembly, clock: SimulatedClock, outcome: Outcome, progress: Progress | None
) -> TradewardenError | None:
    """Run the bar loop, note in `outcome` how it ended, and return the failure if there was one."""
    failure: TradewardenError | None = None
    day_done = progress.advance if progress else lambda: None
    loaded = outcome.context.view.loaded().values()
    first_bar = min(int(series.starts[0]) for series in loaded if len(series.starts))
    began = time.process_time()
    try:
        drive(
            assembly.cycle,
            clock,
            assembly.hours,
            outcome.sessions,
            assembly.sleep_secs,
            first_bar,
            day_done,
        )
    except RunStopped as stop:
        outcome.status, failure = "stopped", RunError(str(stop))
    except KeyboardInterrupt:
        outcome.status, failure = "stopped", Interrupted("interrupted")
    except (Exception, SystemExit) as error:
        moment = to_datetime(clock.now, assembly.hours.zone)
        outcome.status, failure = "failed", as_failure(error, f"at {moment:%Y-%m-%d %H:%M}")
        failure.__cause__ = error
    outcome.engine_seconds = time.process_time() - began
    outcome.error = str(failure) if failure else None
    return failure
