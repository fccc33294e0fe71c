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
from tradewarden.research.factors.panel import Panel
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
    ready = np.count_nonzero(~np.isnan(signal), axis=1) >= 2
    ready &= panel.days[1:] >= (day_number(start) if start else 0)
    if not ready.any():
        raise InputError(
            "on no day in the window do two symbols have a value for this factor: it needs "
            f"{', '.join(sorted(factor.columns()))} and up to {factor.history() + 1} earlier bars"
        )
    first = int(ready.argmax()) + 1
    signal, days = signal[first - 1 :], panel.days[first:]
    opens, closes, has_bar = opens[first:], closes[first:], has_bar[first:]

    ranks, every = rank_rows(signal), book.rebalance_days
    weights = book.weights(ranks)[::every]
    # With nothing to rank on a day, the whole book stays as it is.
    stuck = panel.listed()[first:] & (~has_bar | (ranks.counts < 2)[:, None])
    keep_halted(weights, stuck[::every])
    quoted = panel.grid(panel.column(OPEN))[first:] if costs.commission_per_share else None
    path = simulate(weights, every, days, opens, closes, quoted, costs)

    returns = np.where(has_bar[:-1], opens[1:] / opens[:-1] - 1, np.nan)
    return Measurement(
        days,
        path.growth,
        path.gross_growth,
        float(path.traded.sum() / 2 / len(days)),
        _decay(signal, ranks.centred, returns),
        _by_quantile(ranks, returns, min(book.quantiles, int(ranks.counts.max()))),
        float(ranks.counts.mean()),
    )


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
    """Each day's equal-weighted return, averaged over the days on which the quantile is filled."""
    rows, slots = len(returns), quantiles + 1  # the extra slot takes the unranked
    counts = ranks.counts[:rows, None]
    slot = ((ranks.centred[:rows] + counts / 2) * quantiles / np.maximum(counts, 1)).astype(np.intp)
    np.copyto(slot, quantiles, where=(ranks.ties[:rows] == 0) | (counts < 2))
    slot += np.arange(rows)[:, None] * slots
    sums, members = (
        np.bincount(slot.ravel(), weights, rows * slots).reshape(rows, slots).T[:quantiles]
        for weights in (returns.ravel(), None)
    )
    return [
        float((total[size > 0] / size[size > 0]).mean()) if size.any() else None
        for total, size in zip(sums, members, strict=True)
    ]
