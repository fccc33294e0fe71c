"""`--check-lookahead`: cut the data at sampled times, and see that no earlier decision changes."""

import io
import logging
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tradewarden.agents.records import STAND_IN, Trace
from tradewarden.agents.replay import probing
from tradewarden.app.backtest import run_backtest
from tradewarden.app.data import open_source, source_spec
from tradewarden.app.decisions import Decisions, collect, first_difference
from tradewarden.app.loading import is_bundled, load_strategy, source_of
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.wiring import RunContext
from tradewarden.core.clock import to_datetime
from tradewarden.core.errors import Interrupted, RunStopped, TradewardenError
from tradewarden.core.events import EquityMarked, Event, load_journal
from tradewarden.core.text import redact, some, terminal_safe
from tradewarden.evidence.cutting import CutSource
from tradewarden.evidence.file_reads import FileReads
from tradewarden.market.tape import NEVER
from tradewarden.strategy.base import Strategy
from tradewarden.trading.cycle import hook_times

CUTS = 6  # at times of orders, and as many again spread over the whole run
_CONFIRMATIONS = 2  # another program may happen to open a data file while a cut runs


@dataclass(frozen=True, slots=True)
class LookaheadResult:
    passed: bool
    message: str


@dataclass
class _Run:
    """One backtest, which is stopped on the day that passes `until`."""

    until: int
    context: RunContext | None = None
    events: Sequence[Event] = ()
    traces: list[Trace] = field(default_factory=list)
    failure: TradewardenError | None = None  # only one from before the cut

    @property
    def now(self) -> int:
        return self.context.clock.now if self.context else 0

    @property
    def decisions(self) -> Decisions:
        return collect(self.events, self.traces)

    @property
    def closes(self) -> list[int]:
        return [event.time for event in self.events if type(event) is EquityMarked]

    def prepare(self, context: RunContext) -> None:
        self.context = context

    def start(self, *_: Any) -> None:
        pass

    finish = start

    def advance(self) -> None:
        if self.now > self.until:
            raise RunStopped("past the cut")


def check_lookahead(
    strategy_class: type[Strategy], options: RunOptions, settings: Settings
) -> LookaheadResult:
    """Leaves no results and no entry in the experiment log. Runs on cut data call no model."""
    with _silenced():
        passed, message = _Check(strategy_class, options, settings).run()
    return LookaheadResult(passed, terminal_safe(redact(message)))


class _Check:
    def __init__(
        self, strategy_class: type[Strategy], options: RunOptions, settings: Settings
    ) -> None:
        self._class, self._settings = strategy_class, settings
        self._from_file = bool(options.strategy) and not is_bundled(strategy_class)
        replay = "auto" if options.replay == "off" else options.replay
        self._options = replace(options, report=False, check_lookahead=False, replay=replay)
        self._first, context = self._first_run()
        spec = source_spec(options.data, settings)
        if spec == "sample" and options.start is None:  # its default window hangs on the data's end
            start = to_datetime(self._first.closes[0]).date()
            self._options = replace(self._options, start=start)
            self._first, context = self._first_run()
        uses_stand_ins = any(trace.run.model == STAND_IN for trace in self._first.traces)
        self._options = replace(context.options, replay=replay if uses_stand_ins else "only")
        self._view = view = context.view
        self._hours = view.calendar.for_strategy(view.symbols)
        self._source = CutSource(
            open_source(options.data, settings, view.calendar, context.strategy.symbols)
        )
        data = Path(spec).expanduser()
        libraries = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
        self._reads = FileReads(
            self._hours, data if data.exists() else None, [settings.cache_dir, *libraries]
        )

    def run(self) -> tuple[bool, str]:
        whole = self._first.decisions
        again = self._backtest(NEVER, self._source)
        if found := self._difference(whole, again, ("first run", "second run")):
            return False, (
                "Look-ahead check: the strategy cannot be checked, because two runs on the same "
                f"data differ {found}\nSeed its random numbers, and keep the real time out of it."
            )
        cuts = self._cuts(whole)
        for cut in cuts:
            if found := self._difference(whole, self._cut_run(cut), ("all the data", "cut data")):
                read = self._reads.cut
                files = f"\nThe strategy reads {_listed(read)}." if read else ""
                return False, (
                    f"Look-ahead found. With the data cut at {self._when(cut)}, "
                    f"the first decision that differs is {found}{files}"
                )
            if escaped := self._surely_escaped(cut):
                return False, (
                    f"Look-ahead check failed: by {self._when(cut)} the strategy or a tool has "
                    f"read {_listed(escaped)}, future rows included, in a way that cannot be cut. "
                    "Use get_historical_prices or query, or read it with open, pandas or polars."
                )
        return True, self._clean_report(whole, cuts)

    def _first_run(self) -> tuple[_Run, RunContext]:
        run = self._backtest(NEVER, None)
        if run.failure:
            raise run.failure
        assert run.context
        return run, run.context

    def _cuts(self, whole: Decisions) -> list[int]:
        """A decision made with the future is likeliest to show when the cut comes right at it."""
        closes = self._first.closes
        began, _ = hook_times(self._hours, self._hours.latest(closes[0]))
        # At the last close the run is wound up, which a run that is cut short never is.
        keys = [key for key in whole if began <= key.time < closes[-1]]
        orders = sorted({key.time for key in keys if not key.run_id})
        wakes = sorted({key.time for key in keys if key.run_id})
        if not wakes:
            for number, close in enumerate(_spread(closes)):
                bars = self._hours.wakes(self._hours.latest(close), self._view.bar_seconds)
                wakes.append(bars[len(bars) * number // CUTS])
        return sorted({*_spread(orders), *_spread(wakes)})

    def _cut_run(self, cut: int) -> _Run:
        self._source.instant = cut
        with self._reads.cut_at(cut) as scratch:
            return self._backtest(cut, self._source, scratch)

    def _surely_escaped(self, cut: int) -> set[Path]:
        escaped = self._reads.escaped
        for _ in range(_CONFIRMATIONS):
            if escaped:
                self._cut_run(cut)
                escaped &= self._reads.escaped
        return escaped

    def _backtest(self, until: int, source: CutSource | None, scratch: Path | None = None) -> _Run:
        run = _Run(until)
        with TemporaryDirectory(prefix="tradewarden-check-", dir=scratch) as folder:
            try:
                with self._fresh_class() as strategy_class, probing(run.traces.append):
                    run_backtest(
                        strategy_class,
                        replace(self._options, out=Path(folder)),
                        self._settings,
                        source=source,
                        progress=run,
                        log=lambda *_, **__: {},
                        prepare=run.prepare,
                    )
            except Interrupted:
                raise
            except TradewardenError as error:
                run.failure = error if run.now <= until else None
            if (journal := Path(folder, "journal.jsonl")).exists():
                run.events = load_journal(journal.read_bytes())
        return run

    @contextmanager
    def _fresh_class(self) -> Iterator[type[Strategy]]:
        """Imported anew with the modules beside it, since any may read data as it loads."""
        if not self._from_file:
            yield self._class
            return
        folder = Path(source_of(self._class)[0]).parent
        before = _unload_modules_in(folder)
        try:
            yield load_strategy(self._options.strategy)
        finally:
            _unload_modules_in(folder)
            sys.modules.update(before)

    def _difference(self, whole: Decisions, run: _Run, names: tuple[str, str]) -> str | None:
        found = first_difference(whole, run.decisions, run.until, names)
        if run.failure and not (found and found[0] <= run.now):
            found = run.now, ""
        if found is None:
            return None
        time, how = found
        stopped = f"  {names[1]}: {run.failure}" if run.failure and time == run.now else ""
        return "\n".join(filter(None, (f"at {self._when(time)}:", how, stopped)))

    def _clean_report(self, whole: Decisions, cuts: list[int]) -> str:
        orders = sum(not key.run_id for key in whole)
        lines = [
            f"Look-ahead check passed: with the data cut at {len(cuts)} moments, nothing earlier "
            f"changed (orders and cancels: {orders}; agent runs: {len(self._first.traces)})."
        ]
        if self._reads.other:
            lines.append(
                f"Not checked: {_listed(self._reads.other)}. Only prices in CSV or Parquet are cut."
            )
        if not self._from_file and not is_bundled(self._class):
            lines.append("Data read before the check began was not cut; --strategy FILE cuts it.")
        return "\n".join(lines)

    def _when(self, instant: int) -> str:
        moment = to_datetime(instant, self._hours.zone)
        return f"{moment:%Y-%m-%d %H:%M}" if instant else "the start"


def _spread(items: Sequence[int]) -> list[int]:
    """`CUTS` of them, evenly from the first to the last."""
    return [items[(len(items) - 1) * at // (CUTS - 1)] for at in range(CUTS if items else 0)]


def _listed(paths: set[Path]) -> str:
    return some(sorted(map(str, paths)), 3)


def _unload_modules_in(folder: Path) -> dict[str, Any]:
    unloaded = {}
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        is_beside = str(file).startswith((f"{folder / top}.py", f"{folder / top}{os.sep}"))
        if is_beside and top != "tradewarden":
            unloaded[name] = sys.modules.pop(name)
    return unloaded


@contextmanager
def _silenced() -> Iterator[None]:
    """The strategy has already said it all once."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
