"""The results folder of a backtest."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY
from tradewarden.core.events import EquityMarked, Event, Fill, dump_journal
from tradewarden.core.orders import Order
from tradewarden.core.text import csv_safe, redact
from tradewarden.market.calendar import Calendar, Ints
from tradewarden.market.series import CLOSE, OPEN, BarSeries, Floats, resample

_FILES = (
    *("summary.json", "receipt.json", "trades.csv", "orders.csv", "equity.csv", "tearsheet.html"),
    *(
        "journal.jsonl",
        "closes.parquet",
        "memory.jsonl",
        "agent_traces.zip",
        "agent_detail.parquet",
    ),
)
_ORDER_COLUMNS = (
    *("time", "order_id", "author", "symbol", "side", "quantity", "type", "order_class"),
    *("limit_price", "stop_price", "time_in_force", "reason", "verdict", "rules", "detail"),
    *("max_quantity", "status", "filled_quantity", "average_price", "run_id"),
)


@dataclass(frozen=True, slots=True)
class BacktestResult(Mapping[str, Any]):
    """As a mapping it is the summary. `times` and `equity` have one value a close."""

    summary: dict[str, Any]
    folder: Path
    events: Sequence[Event]
    orders: Sequence[Order]
    times: Ints
    equity: Floats

    @property
    def fills(self) -> list[Fill]:
        return [event for event in self.events if type(event) is Fill]

    @property
    def final_equity(self) -> float:
        return float(self["final_equity"])

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.summary)

    def __len__(self) -> int:
        return len(self.summary)

    def __repr__(self) -> str:
        return f"BacktestResult(final_equity={self.final_equity}, folder={str(self.folder)!r})"


def clear_results(folder: Path, *, agents_ran: bool) -> None:
    """Remove an earlier run's files, so that none is taken for this run's. Others stay."""
    stale = [folder / name for name in _FILES]
    if not agents_ran:  # one that ran in `initialize` has replaced these with its own
        stale += [folder / "agent_run_summaries.jsonl", *folder.glob("agent_traces/*.json")]
    for path in stale:
        path.unlink(missing_ok=True)


def write_tables(
    folder: Path, events: Sequence[Event], orders: Iterable[Order], zone: tzinfo
) -> None:
    @cache
    def stamp(instant: int) -> str:
        return datetime.fromtimestamp(instant, zone).isoformat()

    trades = (
        (
            stamp(e.time),
            csv_safe(e.symbol),
            e.side,
            _number(e.quantity),
            _number(e.price),
            _number(e.fee),
            e.order_id,
        )
        for e in events
        if type(e) is Fill
    )
    marks = (
        (stamp(e.time), f"{e.cash:.2f}", f"{e.equity:.2f}")
        for e in events
        if type(e) is EquityMarked
    )
    _write_csv(
        folder / "trades.csv",
        ("time", "symbol", "side", "quantity", "price", "fee", "order_id"),
        trades,
    )
    _write_csv(folder / "equity.csv", ("time", "cash", "equity"), marks)
    _write_csv(
        folder / "orders.csv",
        _ORDER_COLUMNS,
        ((stamp(order.time), *_order_row(order)) for order in orders),
    )
    (folder / "journal.jsonl").write_bytes(dump_journal(events))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(redact(json.dumps(content, indent=2, default=str)) + "\n", encoding="utf-8")


def daily_closes(
    series: BarSeries, calendar: Calendar, first_open: int, last_close: int
) -> dict[str, Any]:
    """Columns for `closes.parquet`. The first row is the first open, just before the window."""
    daily = resample(series, DAY, calendar.for_symbol(series.symbol))
    days = slice(*daily.ends.searchsorted([first_open, last_close], "right"))
    closes, worth = daily.values[CLOSE, days], daily.total_return()[days]
    columns = {
        "time": daily.ends[days],
        "close": closes,
        "split_factor": daily.split_factors()[days],
        "total_return": worth,
    }
    if len(closes) and daily.starts[days][0] <= first_open:
        opening = daily.values[OPEN, days][0]
        first = (
            first_open - DAY,
            opening,
            columns["split_factor"][0],
            worth[0] * opening / closes[0],
        )
        columns = {
            name: np.append(value, column)
            for value, (name, column) in zip(first, columns.items(), strict=True)
        }
    return columns


def write_closes(folder: Path, closes: Mapping[str, Mapping[str, Any]]) -> None:
    names = ("time", "close", "split_factor", "total_return")
    table = pl.DataFrame(
        {name: np.concatenate([columns[name] for columns in closes.values()]) for name in names}
    )
    symbols = pl.Series("symbol", list(closes))
    rows = np.repeat(np.arange(len(closes)), [len(columns["time"]) for columns in closes.values()])
    table.with_columns(symbols.gather(rows)).write_parquet(
        folder / "closes.parquet", compression="lz4", statistics=False
    )


def _order_row(order: Order) -> tuple[str | None, ...]:
    request, broken = order.request, order.verdict.violations
    detail = "; ".join([violation.message for violation in broken]) if broken else order.note
    return (
        order.id,
        csv_safe(order.author),
        csv_safe(request.symbol),
        request.side,
        _number(request.quantity),
        request.type,
        request.order_class,
        _number(request.limit_price),
        _number(request.stop_price),
        request.time_in_force,
        order.reason and csv_safe(order.reason),
        "denied" if broken else "allowed",
        " ".join([violation.code for violation in broken]) if broken else "",
        detail and csv_safe(detail),
        _number(order.verdict.max_quantity),
        order.status,
        _number(order.filled_quantity),
        _number(order.average_price),
        order.run_id,
    )


def _number(amount: Decimal | None) -> str | None:
    """With no trailing zeros, and with an exponent only if it is absurd."""
    if amount is None:
        return None
    return f"{amount.normalize():f}" if -20 < amount.adjusted() < 20 else str(amount)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[str | None]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
