"""The splits and dividends that files list or imply, so that none is counted twice."""

import numpy as np

from tradewarden.core.clock import DAY, NEW_YORK
from tradewarden.core.errors import InputError
from tradewarden.market import adjustments
from tradewarden.market.adjustments import Actions, date_of
from tradewarden.market.calendar import Ints, day_number
from tradewarden.market.rows import in_order
from tradewarden.market.series import CLOSE, DividendStatus, Floats
from tradewarden.market.stamps import read_stamps
from tradewarden.market.table import Table


def to_actions(table: Table, field: str) -> Actions:
    """One symbol's dividends or splits. No rows means that there were none."""
    if table.frame.is_empty():
        return {}
    if (blank := ~np.isfinite(table.frame[field].to_numpy())).any():
        raise table.fault(int(blank.argmax()), f"the {field} is missing")
    table, days = in_order(table, read_stamps(table).dates(NEW_YORK))
    return _listed(table, days, field)


def as_quoted(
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
    _require_below_price(table, times, values, splits, dividends)
    return values, splits, dividends, status


def _listed(table: Table, times: Ints, field: str) -> Actions:
    """A column of dividends or splits. No split is written as 0 or as 1."""
    amounts = np.nan_to_num(table.frame[field].to_numpy(), posinf=-1)
    if (amounts < 0).any():
        raise table.fault(int(amounts.argmin()), f"the {field} is negative or infinite")
    rows = np.flatnonzero((amounts > 0) & ((amounts != 1) | (field != "split")))
    return dict(zip(map(date_of, times[rows].tolist()), amounts[rows].tolist(), strict=True))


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


def _require_below_price(
    table: Table, times: Ints, values: Floats, splits: Actions, dividends: Actions
) -> None:
    before = np.searchsorted(times, [day_number(day) * DAY for day in dividends]) - 1
    for (day, amount), close in zip(dividends.items(), values[CLOSE, before], strict=True):
        if amount >= close and day not in splits:
            raise InputError(
                f"{table.path}: the dividend of {amount:g} on {day} is not below the price, "
                f"{close:g}; give it per share, in the same shares as the prices"
            )
