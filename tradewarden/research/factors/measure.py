"""A factor test on bars in memory. It reads and writes nothing."""

import math
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.core.money import Costs
from tradewarden.market.calendar import Ints, day_number
from tradewarden.market.series import OPEN, BarSeries, Floats
from tradewarden.research.factors.book import Book, keep_halted, simulate
from tradewarden.research.factors.language import Node
from tradewarden.research.factors.panel import Mask, Panel
from tradewarden.research.factors.ranks import Ranks, rank_correlation, rank_rows
from tradewarden.research.factors.result import Correlation
from tradewarden.research.factors.signal import compute_signal

DECAY_DAYS = (1, 2, 3, 5, 10, 20)


class Measurement(NamedTuple):
    days: Ints  # counted from 1970
    growth: Floats  # equity at each of those closes, from 1
    gross_growth: Floats  # before costs
    turnover: float  # of equity a day, counting a sale and the purchase that replaces it once
    decay: list[Correlation]
    quantile_returns: list[float | None]  # mean daily returns before costs, lowest signal first
    mean_symbols: float  # ranked on an average day


def measure(
    factor: Node, series: Sequence[BarSeries], book: Book, costs: Costs, start: date | None = None
) -> Measurement:
    """Trade from `start`, or from the first open at which two symbols have a signal."""
    panel = Panel(series)
    opens, closes, has_bar = panel.prices()
    # From here on, a row holds what is known at that day's open: the previous close's signal.
    signal = np.where(has_bar[1:], compute_signal(factor, panel)[:-1], np.nan)
    window = _window(factor, signal, panel.days[1:], start)
    signal, rows = signal[window], slice(window.start + 1, window.stop + 1)
    listed = panel.listed()
    # If missing bars leave nothing to rank on a day, the whole book stays as it is.
    blind = (_on_both_days(has_bar) < 2) & (_on_both_days(listed) >= 2)
    halted = listed[rows] & ~has_bar[rows]
    stuck = halted | (listed[rows] & blind[window, None])
    days, opens, closes = panel.days[rows], opens[rows], closes[rows]

    ranks, every = rank_rows(signal), book.rebalance_days
    weights = book.weights(ranks)[::every]
    keep_halted(weights, stuck[::every], opens[::every])
    quoted = panel.grid(panel.column(OPEN))[rows] if costs.commission_per_share else None
    path = simulate(weights, every, days, opens, closes, quoted, costs)

    returns = _until_next_open(opens, has_bar[rows], halted)
    return Measurement(
        days,
        path.growth,
        path.gross_growth,
        float(path.traded.sum() / 2 / len(days)),
        _decay(signal, ranks.centred, returns),
        _by_quantile(ranks, returns, min(book.quantiles, int(ranks.counts.max()))),
        float(ranks.counts.mean()),
    )


def _window(factor: Node, signal: Floats, days: Ints, start: date | None) -> slice:
    """From the first day on which two symbols can be ranked to the last."""
    ready = np.count_nonzero(~np.isnan(signal), axis=1) >= 2
    if not ready.any():
        raise InputError(
            "on no day do two symbols have a value for this factor. It needs "
            f"{', '.join(sorted(factor.columns()))} and up to {factor.history() + 1} earlier bars; "
            "a division by zero, or the log or root of a negative number, has no value"
        )
    rows = np.flatnonzero(ready & (days >= (day_number(start) if start else 0)))
    if not rows.size:
        last = days[ready][-1].astype("datetime64[D]")
        raise InputError(f"on no day from {start} can two symbols be ranked; the last is {last}")
    return slice(int(rows[0]), int(rows[-1]) + 1)


def _on_both_days(present: Mask) -> Ints:
    """From the second day on, how many symbols are present on it and on the day before."""
    counts: Ints = np.count_nonzero(present[1:] & present[:-1], axis=1)
    return counts


def _until_next_open(opens: Floats, has_bar: Mask, halted: Mask) -> Floats:
    """The return from each open to the next at which the symbol can be sold."""
    exits = opens.copy()
    for row in np.flatnonzero(halted[:-1].any(axis=1))[::-1]:
        np.copyto(exits[row], exits[row + 1], where=halted[row])
    return np.where(has_bar[:-1], exits[1:] / opens[:-1] - 1, np.nan)


def _decay(signal: Floats, ranks: Floats, returns: Floats) -> list[Correlation]:
    return_ranks, found = rank_rows(returns).centred, []
    for day in DECAY_DAYS:
        earlier, later = slice(max(0, len(returns) - day + 1)), slice(day - 1, None)
        daily = rank_correlation(
            signal[earlier], ranks[earlier], returns[later], return_ranks[later]
        )
        daily = daily[~np.isnan(daily)]
        mean = float(daily.mean()) if daily.size else None
        error = float(daily.std(ddof=1)) / math.sqrt(daily.size) if daily.size > 1 else 0
        found.append(Correlation(day, mean, mean / error if mean is not None and error else None))
    return found


def _by_quantile(ranks: Ranks, returns: Floats, quantiles: int) -> list[float | None]:
    """Each day's equal-weighted return, averaged over the days that fill every quantile.

    Symbols that tie share the places that they cover, so all quantiles are of the same days.
    """
    rows = np.flatnonzero(ranks.counts[:-1] >= quantiles)
    if not rows.size:
        return [None] * quantiles
    counts, ties, width = ranks.counts[rows, None], ranks.ties[rows], returns.shape[1] + 1
    shares = np.divide(returns[rows], ties, out=np.zeros(ties.shape), where=ties > 0).ravel()
    first = (ranks.centred[rows] + (counts - ties) / 2).astype(np.intp)
    first += np.arange(rows.size)[:, None] * width
    # A symbol's share counts from its first place until its run of ties ends.
    steps = np.bincount(first.ravel(), shares, rows.size * width)
    steps -= np.bincount((first + ties).ravel(), shares, rows.size * width)
    by_place = steps.reshape(-1, width).cumsum(axis=1)
    edges = np.ceil(counts * np.arange(quantiles + 1) / quantiles - 0.5).astype(np.intp)
    sums = np.diff(np.take_along_axis(by_place.cumsum(axis=1) - by_place, edges, axis=1))
    return list((sums / np.diff(edges)).mean(axis=0).tolist())
