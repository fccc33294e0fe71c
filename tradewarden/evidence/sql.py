"""Read-only SQL over the completed bars. The database never holds anything later."""

import re
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tradewarden.core.clock import NEW_YORK, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.evidence.sql_process import SqlProcess
from tradewarden.market.calendar import Ints
from tradewarden.market.series import Floats
from tradewarden.market.tape import COLUMNS, Tape
from tradewarden.market.view import MarketView
from tradewarden.market.zones import utc_offsets

MOST_ROWS = 100_000
LONGEST_SQL = 20_000
_BATCH_ROWS = 250_000

Tables = Mapping[str, Sequence[Mapping[str, Any]]]


class Result(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool


class Sql:
    """The table `bars` grows with the clock: a query sends only the bars that are new."""

    def __init__(self, view: MarketView, timeout_secs: float = 5, memory_mb: int = 1024) -> None:
        self._view, self._timeout_secs, self._memory_mb = view, timeout_secs, memory_mb
        self._lock = threading.Lock()
        self._worker: SqlProcess | None = None
        self._synced = (-1, -1)  # the view's version and the time that the worker has reached
        self._sent: dict[str, tuple[int, float]] = {}  # by symbol: bars, and the split factor

    def query(self, sql: str, tables: Tables | None = None) -> list[dict[str, Any]]:
        """The rows of one SELECT over `bars` and any `tables`, each a list of dictionaries."""
        columns, rows, truncated = self.run(sql, MOST_ROWS, tables)
        if truncated:
            raise InputError(f"the query gives over {MOST_ROWS:,} rows; add a WHERE or a LIMIT")
        if len(set(columns)) < len(columns):
            raise InputError(f"columns share a name in {', '.join(columns)}; rename one with AS")
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def run(self, sql: str, most_rows: int, tables: Tables | None = None) -> Result:
        """Like `query`, but cut short at `most_rows`."""
        if len(sql) > LONGEST_SQL:
            raise InputError(f"the query is over {LONGEST_SQL:,} characters long")
        if not self._view.symbols and re.search(r"(?i)\bbars\b", sql):
            raise InputError(
                "bars has no symbols: it fills after initialize, or from as_of's symbols"
            )
        encoded = {_table_name(name): _encode(name, rows) for name, rows in (tables or {}).items()}
        with self._lock:
            if self._worker is None or not self._worker.alive:
                self._worker = SqlProcess(self._memory_mb, self._timeout_secs)
                self._synced = (-1, -1)
            self._catch_up(self._worker)
            columns, rows = self._worker.call("select", sql, most_rows + 1, encoded)
        return Result(columns, rows[:most_rows], len(rows) > most_rows)

    def close(self) -> None:
        """End the worker process. A later query starts another."""
        if self._worker is not None:
            self._worker.stop()

    def _catch_up(self, worker: SqlProcess) -> None:
        view = self._view
        version, now = view.version, view.clock.now
        if (version, now) == self._synced:
            return
        synced_version, synced_time = self._synced
        if version != synced_version or now < synced_time:
            worker.call("clear")
            self._sent = {}
        self._synced = (-1, -1)  # should this be cut short, start again next time
        tapes = {symbol: view.tape(symbol) for symbol in sorted(view.symbols)}
        fresh = []
        for symbol, tape in tapes.items():
            count, factor = self._sent.get(symbol, (0, tape.factor))
            if factor != tape.factor:
                worker.call("split", symbol, tape.factor)
            if count < tape.count:
                fresh.append((tape, count))
            self._sent[symbol] = (tape.count, tape.factor)
        if fresh:
            symbols = [tape.series.symbol for tape, _ in fresh]
            columns, order = _columns(fresh)
            for start in range(0, len(order), _BATCH_ROWS):
                batch = order[start : start + _BATCH_ROWS]
                worker.call("append", symbols, {name: c[batch] for name, c in columns.items()})
        zone = view.calendar.for_strategy(tapes).zone
        worker.call("set_time", f"{to_datetime(now, zone):%Y-%m-%d %H:%M:%S}")
        self._synced = (version, now)


def _columns(fresh: list[tuple[Tape, int]]) -> tuple[dict[str, Any], Ints]:
    """Each tape's bars from an index on, and the order in which they completed.

    In that order the table is the same however many queries came before.
    """
    parts = [(tape.series, slice(first, tape.count)) for tape, first in fresh]
    sizes = [part.stop - part.start for _, part in parts]
    starts = np.concatenate([series.starts[part] for series, part in parts])
    in_utc = np.repeat([tape.hours.zone is UTC for tape, _ in fresh], sizes)
    values = np.concatenate([series.values[:, part] for series, part in parts], axis=1)
    columns = {
        "symbol": np.repeat(np.arange(len(parts), dtype=np.int32), sizes),
        "time": np.where(in_utc, starts, starts + utc_offsets(starts, NEW_YORK)) * 10**6,
        **dict(zip(COLUMNS, values, strict=True)),
        "splits_then": np.concatenate(
            [_split_factors(tape)[first : tape.count] for tape, first in fresh]
        ),
        "splits_now": np.repeat([tape.factor for tape, _ in fresh], sizes),
    }
    ends = np.concatenate([series.ends[part] for series, part in parts])
    return columns, np.argsort(ends, kind="stable")


def _split_factors(tape: Tape) -> Floats:
    if "split_factors" not in tape.derived:
        tape.derived["split_factors"] = tape.series.split_factors()
    factors: Floats = tape.derived["split_factors"]
    return factors


def _table_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", name) or name.lower().endswith("bars"):
        raise InputError(f"{name!r} cannot be a table's name")
    return name.lower()


def _encode(name: str, rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        raise InputError(f"the table {name} has no rows")
    return msgspec.json.encode(rows, enc_hook=float).decode()
