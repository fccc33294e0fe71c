"""The deflated Sharpe ratio of Bailey and López de Prado.

It is the probability that a true Sharpe ratio exceeds what the luckiest of so many worthless
trials would show, allowing for the length, skew and tails of the returns.
"""

import math
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from tradewarden.report.statistics import Floats, performance, period_returns, shape, sharpe_error

SIGNIFICANT = 0.95
_NORMAL = NormalDist()


class Moments(Struct, frozen=True):
    """All that deflating needs to know about one series of returns."""

    sharpe: float  # annual
    periods: int
    periods_per_year: int
    skew: float
    kurtosis: float  # 3 for a normal distribution

    @property
    def years(self) -> float:
        return self.periods / self.periods_per_year


def moments_of(equity: Floats, periods_per_year: int) -> Moments | None:
    """Of a curve that starts with the opening cash. None if its returns are too few or flat."""
    sharpe = performance(equity, periods_per_year).sharpe
    if sharpe is None or len(returns := period_returns(equity)) < 3:
        return None
    return Moments(sharpe, len(returns), periods_per_year, *shape(returns))


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The expected best of `trials` Sharpe ratios that vary by `variance` around zero."""
    if trials < 2:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def deflated_sharpe(moments: Moments, trials: int, variance: float) -> float:
    """A probability. `variance` is that of the trials' annual Sharpe ratios."""
    scale = math.sqrt(moments.periods_per_year)
    sharpe, hurdle = moments.sharpe / scale, luckiest_sharpe(trials, variance) / scale
    error = sharpe_error(sharpe, moments.periods, moments.skew, moments.kurtosis)
    return _NORMAL.cdf((sharpe - hurdle) / error) if error > 0 else float(sharpe > hurdle)


def verdict(probability: float | None, trials: int) -> str:
    """One sentence for a report."""
    if probability is None:
        return "There is no Sharpe ratio to deflate: the returns are too few or never vary."
    finding = "significant" if probability >= SIGNIFICANT else "not significant"
    counted = "1 trial" if trials == 1 else f"{trials:,} trials"
    return f"Deflated Sharpe ratio {probability:.3f} after {counted} on this data: {finding}."
