"""From the rows of a file to one symbol's checked series."""

from dataclasses import replace

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY, HOUR, format_interval
from tradewarden.core.errors import InputError
from tradewarden.market.adjustments import Actions, date_of, unlisted_splits
from tradewarden.market.calendar import Hours, Ints
from tradewarden.market.columns import PRICES
from tradewarden.market.file_actions import as_quoted
from tradewarden.market.rows import in_order
from tradewarden.market.series import VOLUME, BarSeries, Floats, make_series, sessions_of
from tradewarden.market.stamps import Stamps, read_stamps
from tradewarden.market.table import Table

_SHORTEST_NIGHT = 20 * HOUR  # between daily rows, even those stamped at an early close
_RANGE_SLACK = 0.01  # vendors take the open and close from auctions that the range may omit


def to_series(
    table: Table, symbol: str, hours: Hours, wanted_seconds: int, beside: dict[str, Actions]
) -> BarSeries:
    """`beside` holds what the files next to this one list, under "dividend" and "split"."""
    table, warnings = _priced_rows(table, symbol)
    stamps = read_stamps(table)
    daily = _is_daily(stamps, wanted_seconds)
    times = stamps.dates(hours.zone) if daily else stamps.instants(hours.zone)
    table, times = in_order(table, times)
    seconds = _bar_length(table, times, daily)
    values = _checked_values(table)
    if not daily and _stamped_at_end(times, seconds, hours):
        times = times - seconds
        warnings.append(f"{symbol}'s bars are stamped at their end, and were moved to their start")
    if not daily and stamps.offsets is None and _starts_too_late(times, hours):
        warnings.append(
            f"{symbol}'s times have no zone and were read as New York's, but none is in the "
            "morning; if they are another zone's, write its offset after each, as in 14:30Z"
        )
    values, splits, dividends, status = as_quoted(table, times, values, beside, daily)
    if status == "in_prices" and beside.get("dividend"):
        warnings.append(f"{symbol}'s prices already hold its dividends; their file was not used")
    series = make_series(
        symbol,
        hours,
        seconds,
        times,
        values,
        splits=splits.items(),
        dividends=dividends.items(),
        dividend_status=status,
    )
    if not len(series.starts):
        raise InputError(
            f"{table.path}: no bar falls in the exchange's regular hours. Times with no zone are "
            "New York's; for a market that never closes, spell the symbol like BTC/USD"
        )
    if daily and (left_out := len(times) - len(series.starts)):
        first = times[~np.isin(times // DAY, series.starts // DAY)][0]
        warnings.append(
            f"{symbol}: left out {left_out} bar(s) dated when the exchange was closed or before "
            f"1970, the first on {date_of(first)}"
        )
    return replace(series, warnings=(*warnings, *unlisted_splits(series)))


def _priced_rows(table: Table, symbol: str) -> tuple[Table, list[str]]:
    """Vendors write a row with no prices for a day without trades."""
    frame, warnings = table.frame, []
    if np.isnan(frame["close"].to_numpy()).any():
        has_price = pl.any_horizontal(pl.col(PRICES).is_not_nan()).fill_null(False)
        priced = frame.select(has_price).to_series()
        empty = frame["line"].filter(~priced)
        if len(empty):
            warnings.append(
                f"{symbol}: left out {len(empty)} row(s) with no prices, the first at line "
                f"{empty[0]} of {table.path.name}"
            )
        table = replace(table, frame=frame.filter(priced))
    if table.frame.is_empty():
        raise InputError(f"{table.path} has no bars for {symbol}")
    return table, warnings


def _is_daily(stamps: Stamps, wanted_seconds: int) -> bool:
    if not (stamps.written % DAY).any():
        return True
    gaps = np.diff(np.sort(stamps.written, kind="stable"))
    if not (gaps := gaps[gaps > 0]).size:
        return wanted_seconds >= DAY
    return bool((gaps < _SHORTEST_NIGHT).mean() < 0.25)


def _bar_length(table: Table, times: Ints, daily: bool) -> int:
    gaps = np.diff(times)
    if daily:
        if len(gaps) >= 5 and (gaps >= 6 * DAY).mean() > 0.75:
            raise InputError(f"{table.path} has weekly or longer bars; use daily or shorter ones")
        return DAY
    if not gaps.size:
        return 60
    lengths, counts = np.unique(gaps, return_counts=True)
    common = lengths[counts * 10 >= counts.max()]  # a thin stock skips many of its bars
    seconds = int(common[0])
    if lengths[0] < seconds:
        raise table.fault(
            int(gaps.argmin()) + 1,
            f"this bar starts {format_interval(int(lengths[0]))} after the one before, "
            f"but the file's bars are {format_interval(seconds)} long",
        )
    return seconds


def _stamped_at_end(times: Ints, seconds: int, hours: Hours) -> bool:
    """True of bars that run from 09:31 to 16:00 and never outside."""
    session = hours.latest(int(times[0]))
    if hours.always_open or times[0] != hours.opens[session] + seconds:
        return False
    sessions = sessions_of(times, hours)
    opens, closes = hours.opens[sessions], hours.closes[sessions]
    return bool(((times > opens) & (times <= closes)).all() and (times == closes).any())


def _starts_too_late(times: Ints, hours: Hours) -> bool:
    """True of a New York session written in UTC or a European time."""
    sessions = sessions_of(times, hours)
    since_open = times - hours.opens[sessions]
    return bool(since_open.min() >= 3 * HOUR and (times > hours.closes[sessions] + HOUR).any())


def _checked_values(table: Table) -> Floats:
    frame = table.frame
    values = np.full((5, len(frame)), np.nan)
    for row, name in enumerate((*PRICES, "volume")):
        if name in frame:
            values[row] = frame[name].to_numpy()
    opens, highs, lows, closes, volumes = values
    prices, top, bottom = values[:VOLUME], highs * (1 + _RANGE_SLACK), lows * (1 - _RANGE_SLACK)
    for broken, cause in (
        *((~np.isfinite(values[at]), f"the {name} is missing") for at, name in enumerate(PRICES)),
        ((prices <= 0).any(axis=0), "a price is not above zero"),
        (highs < lows, "the high is below the low"),
        ((opens > top) | (opens < bottom), "the open is outside the low and high"),
        ((closes > top) | (closes < bottom), "the close is outside the low and high"),
        ((volumes < 0) | np.isinf(volumes), "the volume is negative or infinite"),
    ):
        if broken.any():
            row = int(broken.argmax())
            bar = ", ".join(f"{n} {x:.10g}" for n, x in zip(PRICES, prices[:, row], strict=True))
            raise table.fault(row, f"impossible bar: {cause} ({bar})")
    np.maximum(highs, np.maximum(opens, closes), out=highs)
    np.minimum(lows, np.minimum(opens, closes), out=lows)
    if not (volumes > 0).any():
        volumes[:] = np.nan
    return values
