"""Wires one backtest, runs it, and leaves its results even if it fails."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from tradewarden.app.data import open_source
from tradewarden.app.experiments import log_backtest
from tradewarden.app.loading import is_bundled
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.summary import Outcome, conclude
from tradewarden.app.wiring import RunContext, assemble, create_strategy, operator_limits
from tradewarden.backtest.driver import choose_sessions, drive
from tradewarden.backtest.results import FILES, BacktestResult
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.clock import SimulatedClock, to_datetime, to_instant
from tradewarden.core.errors import InputError, RunError, RunStopped, TradewardenError
from tradewarden.core.events import MemoryJournal
from tradewarden.core.money import to_decimal
from tradewarden.market.calendar import Calendar, load_calendar
from tradewarden.market.series import BarSeries, BarSource
from tradewarden.market.view import MarketView
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.failures import as_failure
from tradewarden.trading.book import Book
from tradewarden.trading.desk import Desk, DeskConfig

RESUME_AFTER_DAYS = 20
_VENDORS = ("yahoo", "alpaca")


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

    def load(self, symbols: list[str], seconds: int) -> Mapping[str, BarSeries]:
        return self.source.load(symbols, seconds, self.options.start, self.options.end)


def run_backtest(
    strategy_class: type[Strategy],
    options: RunOptions,
    settings: Settings,
    *,
    source: BarSource | None = None,
    spend: Any = None,
    progress: Progress | None = None,
    log: Callable[..., dict[str, Any]] = log_backtest,
    prepare: Callable[[RunContext], object] | None = None,
) -> BacktestResult:
    """`prepare` sees the run's parts before `initialize`. A failure raises once the files are written."""
    operator_limits(options)  # a bad policy should not wait for the data
    calendar, strategy = load_calendar(settings.cache_dir), create_strategy(strategy_class, options)
    spec = (options.data or settings.backtesting_data_source or "sample").lower()
    if source is None and spec in _VENDORS and options.start is None:
        options = replace(options, start=(options.end or date.today()) - timedelta(365))
    prices = _Prices(strategy, options, settings, calendar, source)
    on_sample = source.synthetic if source else spec == "sample"
    if on_sample and is_bundled(strategy_class) and not options.symbols:
        strategy.symbols = list(
            getattr(strategy, "sample_symbols", None) or prices.source.symbols()[:1]
        )

    # Before the window is known, `initialize` may read only what precedes any window.
    clock = SimulatedClock(to_instant(options.start) - 5 * 3600 - 1 if options.start else 0)
    view, journal = MarketView(clock, calendar, prices.load), MemoryJournal()
    name = re.sub(r"[^a-z0-9_]", "", strategy_class.__name__.lower())[:40] or "strategy"
    config = DeskConfig(
        name,
        options.costs,
        approval_secs=None,
        resume_after_days=RESUME_AFTER_DAYS,
        volume_optional=True,
    )
    desk = Desk(
        config, view, PaperBroker(view, to_decimal(options.cash), options.costs), journal, Book()
    )
    with _results_folder(options.out, name) as folder:
        context = RunContext(
            settings, options, strategy, view, desk, folder, simulated=True, spend=spend
        )
        if prepare is not None:
            prepare(context)
        assembly = assemble(context)
        symbols = assembly.symbols or prices.source.symbols() or ["SPY"]
        view.reload(symbols)
        hours = desk.survey.hours = calendar.for_strategy(symbols)
        sessions = choose_sessions(hours, view.loaded().values(), options.start, options.end)
        if on_sample and options.start is None:
            sessions = sessions[-hours.days_per_year :]
        outcome = Outcome(context, prices.source, journal.events, sessions, assembly.sleep_secs)
        outcome.load_benchmark(prices.load)
    for stale in FILES:
        (folder / stale).unlink(missing_ok=True)

    if progress is not None:
        progress.start(outcome.banner(), len(sessions))
    failure: TradewardenError | None = None
    began = time.process_time()
    try:
        drive(
            assembly.cycle,
            clock,
            hours,
            sessions,
            assembly.sleep_secs,
            progress.advance if progress else int,
        )
    except (RunStopped, KeyboardInterrupt) as stop:
        outcome.status, failure = "stopped", RunError(str(stop) or "interrupted")
    except (Exception, SystemExit) as error:
        outcome.status, failure = (
            "failed",
            as_failure(error, f"at {to_datetime(clock.now, hours.zone):%Y-%m-%d %H:%M}"),
        )
        failure.__cause__ = error
    outcome.engine_seconds, outcome.error = time.process_time() - began, failure and str(failure)
    result = conclude(outcome, log)
    if progress is not None:
        progress.finish(result)
    if failure is not None:
        raise failure
    return result


@contextmanager
def _results_folder(out: Path | None, name: str) -> Iterator[Path]:
    """The folder, which is removed again if it is new and the setup fails."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    for attempt in count(1):
        folder = out or Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        created = [path for path in (folder, folder.parent) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=out is not None)
            break
        except OSError as error:
            if out is not None or not folder.is_dir():
                raise InputError(
                    f"cannot make the results folder {folder}: {error.strerror}"
                ) from None
    try:
        yield folder
    except BaseException:
        for path in created:
            if not any(path.iterdir()):
                path.rmdir()
        raise
