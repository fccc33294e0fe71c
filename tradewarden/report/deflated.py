"""The deflated Sharpe ratio of Bailey and López de Prado.

It is the probability that a true Sharpe ratio exceeds what the luckiest of so many worthless
trials would show, allowing for the length, skew and tails of the returns.
"""

import math
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

SIGNIFICANT = 0.95
_NORMAL = NormalDist()


class Moments(Struct, frozen=True):
    """All that deflating needs to know about one series of returns."""

    sharpe: float  # annual
    periods: int
    periods_per_year: float
    skew: float
    kurtosis: float  # 3 for a normal distribution

    @property
    def years(self) -> float:
        return self.periods / self.periods_per_year


def moments_of(returns: NDArray[np.float64], periods_per_year: float) -> Moments | None:
    """None where there is no Sharpe ratio: under three returns, or no variation in them."""
    if len(returns) < 3 or not np.isfinite(returns).all() or (spread := returns.std()) < 1e-12:
        return None
    scores = (returns - returns.mean()) / spread
    squares = scores * scores
    return Moments(
        float(returns.mean() / returns.std(ddof=1) * math.sqrt(periods_per_year)),
        len(returns),
        periods_per_year,
        float((squares * scores).mean()),
        float((squares * squares).mean()),
    )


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
    noise = 1 - moments.skew * sharpe + (moments.kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - hurdle) * math.sqrt((moments.periods - 1) / max(noise, 1e-12)))


def verdict(probability: float | None, trials: int) -> str:
    """One sentence for a report."""
    if probability is None:
        return "There is no Sharpe ratio to deflate: the returns are too few or never vary."
    finding = "significant" if probability >= SIGNIFICANT else "not significant"
    counted = "1 trial" if trials == 1 else f"{trials:,} trials"
    return f"Deflated Sharpe ratio {probability:.3f} after {counted} on this data: {finding}."
