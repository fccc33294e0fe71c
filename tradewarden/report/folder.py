"""A backtest's results folder, read back."""

from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from msgspec import Struct

from tradewarden.agents.records import AgentRecords, RunSummary, decode_versioned
from tradewarden.core.clock import DAY
from tradewarden.core.errors import InputError
from tradewarden.core.events import Event, load_journal
from tradewarden.core.version import RESULTS_FORMAT
from tradewarden.market.calendar import Ints
from tradewarden.report.figures import day
from tradewarden.report.history import Decision, History
from tradewarden.report.statistics import Floats
from tradewarden.report.trades import Trading, trading_of

if TYPE_CHECKING:
    import polars as pl

SUMMARY_FILE = "summary.json"


class Doubt(Struct, frozen=True):
    code: str
    text: str


class Summary(Struct, frozen=True):
    """What reports read of summary.json."""

    strategy: str
    start: date
    end: date
    initial_cash: float
    days_per_year: int
    zone: str
    status: str
    benchmark: str | None = None
    error: str | None = None
    doubts: tuple[Doubt, ...] = ()
    synthetic: bool = False
    total_return: float | None = None
    benchmark_return: float | None = None
    sharpe: float | None = None
    max_drawdown: float | None = None
    fills: int = 0
    deflated_sharpe: float | None = None
    trials: int | None = None


class Closes(NamedTuple):
    """One symbol's days."""

    times: Ints
    close: Floats  # as quoted
    split_factor: Floats
    total_return: Floats


def read_summary(folder: Path) -> Summary:
    path = folder / SUMMARY_FILE
    return decode_versioned(_read(path), Summary, RESULTS_FORMAT, path)


def find_runs(root: Path) -> list[Path]:
    """The results folders directly under `root`, newest first."""
    summaries = sorted(root.glob(f"*/{SUMMARY_FILE}"), key=lambda p: -p.stat().st_mtime_ns)
    return [path.parent for path in summaries if path.with_name("journal.jsonl").is_file()]


class RunFolder:
    """Each file is read when it is first needed."""

    def __init__(self, path: Path) -> None:
        """`path` is the folder, or a file in it, such as the tear sheet."""
        self.path = path = path.parent if path.is_file() else path
        self.summary = read_summary(path)
        self.zone = ZoneInfo(self.summary.zone)
        self.records = AgentRecords(path)

    @cached_property
    def journal(self) -> list[Event]:
        return load_journal(_read(self.path / "journal.jsonl"))

    @cached_property
    def history(self) -> History:
        return History(self.journal)

    @cached_property
    def runs(self) -> list[RunSummary]:
        return self.records.summaries()

    @cached_property
    def decisions(self) -> list[Decision]:
        return self.history.decisions(self.runs)

    @cached_property
    def trading(self) -> Trading:
        return trading_of(self.journal)

    @cached_property
    def receipt(self) -> dict[str, Any]:
        path = self.path / "receipt.json"
        try:
            return msgspec.json.decode(_read(path), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged: {error}") from None

    @cached_property
    def times(self) -> Ints:
        """Each trading day's close."""
        return np.array([mark.time for mark in self.history.marks], dtype=np.int64)

    @property
    def window(self) -> str:
        """The days that the figures cover, which are fewer than were asked for after a failure."""
        last = day(int(self.times[-1]), self.zone) if len(self.times) else self.summary.start
        return f"{self.summary.start} to {last}"

    @cached_property
    def equity(self) -> Floats:
        """The opening cash, then a value for each of `times`."""
        closes = (float(mark.equity) for mark in self.history.marks)
        return np.array([self.summary.initial_cash, *closes])

    def closes(self, symbol: str) -> Closes | None:
        rows = self._closes.filter(symbol=symbol).sort("time")
        columns = ("time", *Closes._fields[1:])
        return Closes(*(rows[name].to_numpy() for name in columns)) if len(rows) else None

    @cached_property
    def _closes(self) -> "pl.DataFrame":
        import polars as pl

        path = self.path / "closes.parquet"
        try:
            return pl.read_parquet(_read(path)).cast({"symbol": pl.Categorical})
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path} is damaged: {error}") from None

    @cached_property
    def benchmark(self) -> Floats | None:
        """The opening cash held in the benchmark, beside each value of `equity`."""
        closes = self.closes(self.summary.benchmark or "")
        if closes is None or not len(self.times):
            return None
        days = self.times // DAY
        rows = np.searchsorted(closes.times // DAY, [days[0] - 1, *days], side="right") - 1
        levels = np.where(rows >= 0, closes.total_return[rows], np.nan)
        known = levels[np.isfinite(levels)]
        return levels / known[0] * self.summary.initial_cash if len(known) > 1 else None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read {path} ({error.strerror}); name the folder that a backtest wrote"
        ) from None
