"""From the rows of a file to one symbol's checked series."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY, HOUR, NEW_YORK, format_interval
from tradewarden.core.errors import InputError
from tradewarden.market import adjustments
from tradewarden.market.adjustments import Actions, date_of
from tradewarden.market.calendar import Hours, Ints, day_number
from tradewarden.market.columns import PRICES, TEXTS
from tradewarden.market.numbers import with_numbers
from tradewarden.market.series import CLOSE, VOLUME, BarSeries, DividendStatus, Floats, make_series
from tradewarden.market.stamps import Stamps, read_stamps
from tradewarden.market.table import Table, read_table

_DATED = (
    r"(?i)^(\d|(mon|tue|wed|thu|fri|sat|sun|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d)"
)
_LABELS = r"(?i)^\W*((grand )?total|sum|average|date|time)"  # of a sum, or of a header repeated
_SHORTEST_NIGHT = 20 * HOUR  # between daily rows, even those stamped at an early close
_RANGE_SLACK = 0.01  # vendors take the open and close from auctions that the range may omit


def read_rows(path: Path, needs: tuple[str, ...] = PRICES) -> Table:
    """A file's rows with numbers parsed, without blank rows, notes or repeated headers."""
    table = read_table(path, needs)
    frame, main = table.frame, needs[-1]
    if main not in frame or needs[0] not in frame:  # a file of adjusted prices only
        frame = frame.with_columns(pl.col(f"adj_{name}").alias(name) for name in needs)
        table = replace(table, frame=frame, titles=table.titles | {"onlyadjusted"})
    ends_in_words = len(frame) and str(frame["time"][-1])[:1].isalpha()
    if ends_in_words or frame[main].null_count() or frame[main].dtype == pl.String:
        time, cell = (
            pl.col(x).cast(pl.String).str.strip_chars().fill_null("") for x in ("time", main)
        )
        has_no_date = (time == "") & ~cell.str.contains(r"\d")  # such as a row of units
        is_note = ~time.str.contains(_DATED) & ((cell == "") | time.str.contains(_LABELS))
        table = replace(table, frame=frame.filter(~(has_no_date | is_note)))
    return with_numbers(table)


def to_actions(table: Table, field: str) -> Actions:
    """One symbol's dividends or splits. No rows means that there were none."""
    if table.frame.is_empty():
        return {}
    if (blank := ~np.isfinite(table.frame[field].to_numpy())).any():
        raise table.fault(int(blank.argmax()), f"the {field} is missing")
    table, days = _in_order(table, read_stamps(table).dates(NEW_YORK))
    return _listed(table, days, field)


def to_series(
    table: Table, symbol: str, hours: Hours, wanted_seconds: int, beside: dict[str, Actions]
) -> BarSeries:
    """`beside` holds what the files next to this one list, under "dividend" and "split"."""
    table, warnings = _priced_rows(table, symbol)
    stamps = read_stamps(table)
    daily = _is_daily(stamps, wanted_seconds)
    times = stamps.dates(hours.zone) if daily else stamps.instants(hours.zone)
    table, times = _in_order(table, times)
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
    values, splits, dividends, status = _actions(table, times, values, beside, daily)
    if status == "in_prices" and beside.get("dividend"):
        warnings.append(f"{symbol}'s prices already hold its dividends; their file was not used")
    before = np.searchsorted(times, [day_number(day) * DAY for day in dividends]) - 1
    for (day, amount), close in zip(dividends.items(), values[CLOSE, before], strict=True):
        if amount >= close and day not in splits:
            raise InputError(
                f"{table.path}: the dividend of {amount:g} on {day} is not below the price, "
                f"{close:g}; give it per share, in the same shares as the prices"
            )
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
    return replace(series, warnings=(*warnings, *adjustments.unlisted_splits(series)))


def _priced_rows(table: Table, symbol: str) -> tuple[Table, list[str]]:
    """Vendors write a row with no prices for a day without trades."""
    frame, warnings = table.frame, []
    if np.isnan(frame["close"].to_numpy()).any():
        priced = frame.select(pl.any_horizontal(pl.col(PRICES).is_not_nan())).to_series()
        empty = frame["line"].filter(~(priced := priced.fill_null(False)))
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


def _in_order(table: Table, times: Ints) -> tuple[Table, Ints]:
    """Oldest first, with exact repeats dropped."""
    if (np.diff(times) > 0).all():
        return table, times
    order = np.argsort(times, kind="stable")
    table, times = replace(table, frame=table.frame[order]), times[order]
    repeats = np.flatnonzero(np.diff(times) == 0) + 1
    if not repeats.size:
        return table, times
    numbers = table.frame.drop("line", *TEXTS, strict=False)
    later, earlier = numbers[repeats].to_numpy(), numbers[repeats - 1].to_numpy()
    for row in repeats[~np.isclose(later, earlier, 1e-9, 0, equal_nan=True).all(axis=1)][:1]:
        raise table.fault(
            row,
            f"{table.frame['time'][int(row)]} is also at line {table.frame['line'][int(row) - 1]} "
            "with other values; make the two rows one",
        )
    kept = np.delete(np.arange(len(times)), repeats)
    return replace(table, frame=table.frame[kept]), times[kept]


def _bar_length(table: Table, times: Ints, daily: bool) -> int:
    gaps = np.diff(times)
    if daily:
        if len(gaps) >= 5 and (gaps >= 6 * DAY).mean() > 0.75:
            raise InputError(f"{table.path} has weekly or longer bars; use daily or shorter ones")
        return DAY
    if not gaps.size:
        return 60
    lengths, counts = np.unique(gaps, return_counts=True)
    seconds = int(lengths[counts * 10 >= counts.max()][0])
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
    sessions = np.searchsorted(hours.opens, times, side="right") - 1
    opens, closes = hours.opens[sessions], hours.closes[sessions]
    return bool(((times > opens) & (times <= closes)).all() and (times == closes).any())


def _starts_too_late(times: Ints, hours: Hours) -> bool:
    """True of a New York session written in UTC or a European time."""
    sessions = np.searchsorted(hours.opens, times, side="right") - 1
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


def _listed(table: Table, times: Ints, field: str) -> Actions:
    """A column of dividends or splits. No split is written as 0 or as 1."""
    amounts = np.nan_to_num(table.frame[field].to_numpy(), posinf=-1)
    if (amounts < 0).any():
        raise table.fault(int(amounts.argmin()), f"the {field} is negative or infinite")
    rows = np.flatnonzero((amounts > 0) & ((amounts != 1) | (field != "split")))
    return dict(zip(map(date_of, times[rows].tolist()), amounts[rows].tolist(), strict=True))


def _actions(
    table: Table, times: Ints, values: Floats, beside: dict[str, Actions], daily: bool
) -> tuple[Floats, Actions, Actions, DividendStatus]:
    """Prices as quoted, their splits, and the dividends that they do not already hold."""
    frame, titles = table.frame, table.titles
    listed = {field: adjustments.within(found, times) for field, found in beside.items()}
    for field in ("dividend", "split"):
        if field in frame:
            own = adjustments.within(_listed(table, times, field), times)
            _require_agreement(table, field, own, listed.get(field))
            listed[field] = own or listed.get(field, {})
    splits, dividends = listed.get("split", {}), listed.get("dividend")
    raw = _shows_splits(table, times, values, splits)
    # yfinance leaves Adj Close out when it has adjusted every daily price; Stooq always adjusts.
    adjusting = "zamkniecie" in titles or (daily and bool(titles & {"stocksplits", "tickerrow"}))
    in_prices = adjusting and "adj_close" not in frame and not raw
    if raw is None:
        raw = not titles & {"stocksplits", "onlyadjusted"} and "split" not in beside
    if "onlyadjusted" in titles:
        in_prices = True
    elif "adj_close" in frame and daily:
        adjusted = frame["adj_close"].to_numpy()
        if (known := adjusted > 0).any():
            more, implied = adjustments.implied_actions(
                times[known],
                frame["close"].to_numpy()[known],
                adjusted[known],
                splits if raw else {},
            )
            if more and not splits:
                splits, raw = more, True
            # A close that equals the adjusted one across an ex-date is itself adjusted.
            in_prices = bool(dividends) and np.array_equal(adjusted, frame["close"].to_numpy())
            dividends = dividends or implied
    status: DividendStatus = (
        "in_prices" if in_prices else "missing" if dividends is None else "paid"
    )
    dividends = dividends if dividends and not in_prices else {}
    if splits and not raw:
        values, dividends = adjustments.undo_splits(times, values, splits, dividends)
    return values, splits, dividends, status


def _shows_splits(table: Table, times: Ints, values: Floats, splits: Actions) -> bool | None:
    """Whether prices jump where `splits` say, or None if those are too small to tell."""
    jumps = adjustments.split_jumps(times, values, splits)
    for day, jump in jumps.items():
        if abs(jump + 1) < 0.15:
            raise InputError(
                f"{table.path}: on {day} the price moves the opposite way to a split of "
                f"{splits[day]:g}; give new shares per old one, such as 2 or 2:1 when it halves"
            )
    return bool(np.median(list(jumps.values())) > 0.5) if jumps else None


def _require_agreement(table: Table, field: str, own: Actions, other: Actions | None) -> None:
    if own and other:
        for day in sorted({*own, *other}):
            if not np.isclose(own.get(day, 0), other.get(day, 0), rtol=0.01):
                raise InputError(
                    f"{table.path} and its {field}s file disagree about {day}: "
                    f"{own.get(day, 'none')} against {other.get(day, 'none')}; keep one list"
                )
