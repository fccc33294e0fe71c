"""From ranks to target weights, and from weights to an equity curve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.core.money import Costs
from tradewarden.market.calendar import Ints
from tradewarden.market.series import Floats
from tradewarden.research.factors.panel import Mask
from tradewarden.research.factors.ranks import Ranks, row_sums


@dataclass(frozen=True, slots=True)
class Book:
    """Long the top quantile and short the bottom one, each with half the equity."""

    long_only: bool = False  # all the equity in the top quantile
    quantiles: int = 5
    rebalance_days: int = 1

    def __post_init__(self) -> None:
        if not 2 <= self.quantiles <= 100:
            raise InputError(f"--quantiles must be from 2 to 100, not {self.quantiles}")
        if not 1 <= self.rebalance_days <= 2520:
            raise InputError(f"--rebalance-days must be from 1 to 2520, not {self.rebalance_days}")

    def describe(self) -> str:
        short = "" if self.long_only else ", short the bottom"
        pace = "daily" if self.rebalance_days == 1 else f"every {self.rebalance_days} days"
        return f"Long the top 1/{self.quantiles}{short}, rebalanced {pace}"

    def weights(self, ranks: Ranks) -> Floats:
        """Symbols that tie for a place share it. With under two to rank, all are 0."""
        counts = ranks.counts[:, None]
        places = np.minimum(np.maximum(1, np.floor(counts / self.quantiles + 0.5)), counts // 2)
        edge, ties = counts / 2 - places, np.maximum(ranks.ties, 1)
        # The part of each symbol's run of ties that lies beyond the quantile's edge.
        weights: Floats = ((ranks.centred - edge) / ties + 0.5).clip(0, 1)
        if not self.long_only:
            weights -= ((-ranks.centred - edge) / ties + 0.5).clip(0, 1)
        weights *= (ranks.ties > 0) * ((1 if self.long_only else 0.5) / np.maximum(places, 1))
        return weights


def beside(weights: Floats, stuck: Floats) -> Floats:
    """One day's `weights` with positions that cannot be traded. Each side makes room for them."""
    result = stuck.copy()
    for side in (1, -1):
        wanted = np.maximum(weights * side, 0)
        if total := wanted.sum():
            result += wanted * (side * max(0, 1 - np.maximum(stuck * side, 0).sum() / total))
    return result


def keep_halted(weights: Floats, halted: Mask, opens: Floats) -> None:
    """Change `weights` so that a halted position keeps the shares that it had."""
    for row in np.flatnonzero(halted[1:].any(axis=1)) + 1:
        before = weights[row - 1]
        if before[halted[row]].any():
            worth = before * opens[row] / opens[row - 1]
            if (equity := 1 + worth.sum() - before.sum()) > 0:
                weights[row] = beside(weights[row] * ~halted[row], worth * halted[row] / equity)


class Curves(NamedTuple):
    growth: Floats  # equity at each close, from 1
    gross_growth: Floats  # the same with no costs
    traded: Floats  # bought plus sold at each rebalance, as a fraction of equity


def simulate(
    weights: Floats,
    every: int,
    days: Ints,
    opens: Floats,
    closes: Floats,
    quoted_opens: Floats | None,
    costs: Costs,
) -> Curves:
    """Trade to one row of `weights` at every `every`th open, and let positions drift between."""
    entries = opens[::every]
    period = np.arange(len(days)) // every
    shares = weights / entries  # for each unit of equity at the rebalance
    cash = 1 - weights.sum(axis=1)
    held = shares if every == 1 else shares[period]
    at_close = cash[period] + row_sums(held, closes)
    before_next = cash[:-1] + row_sums(shares[:-1], entries[1:])

    trades = weights.copy()
    with np.errstate(divide="ignore", invalid="ignore"):
        trades[1:] -= shares[:-1] * entries[1:] / before_next[:, None]
    traded = np.abs(trades, out=trades).sum(axis=1)
    paid = traded * float(costs.slippage)
    if quoted_opens is not None:
        paid += np.nansum(trades / quoted_opens[::every], axis=1) * float(
            costs.commission_per_share
        )
    shorted = -row_sums(np.minimum(held, 0), closes)
    with np.errstate(divide="ignore", invalid="ignore"):
        nightly = (shorted / at_close)[:-1] * np.diff(days) * float(costs.borrow_rate) / 360

    gross = np.cumprod(np.append(1, before_next))[period] * at_close
    net = gross * np.cumprod(1 - paid)[period] * np.cumprod(np.append(1, 1 - nightly))
    return Curves(_until_ruin(net), _until_ruin(gross), np.nan_to_num(traded, posinf=0))


def _until_ruin(growth: Floats) -> Floats:
    """An account that has lost everything does not come back."""
    return np.where(np.logical_and.accumulate(growth > 0), growth, 0.0)
