"""Statistics of an equity curve. The risk-free rate is zero, and ratios are annualised."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_Z_95 = 1.959963984540054
_NOISE = 1e-12  # a spread of returns below this is rounding, not risk


class Performance(Struct, frozen=True):
    """Fractions, so 0.25 is 25%. A figure that the curve does not define is None, never NaN."""

    total_return: float | None = None
    cagr: float | None = None
    volatility: float | None = None
    sharpe: float | None = None
    sharpe_low: float | None = None  # the 95% confidence interval
    sharpe_high: float | None = None
    sortino: float | None = None
    max_drawdown: float | None = None  # positive: a fall from 100 to 75 is 0.25
    alpha: float | None = None
    beta: float | None = None


def performance(
    equity: Floats, periods_per_year: int, benchmark: Floats | None = None
) -> Performance:
    """Measure `equity`, whose first value is the opening cash and the rest one period's close each.

    `benchmark` holds levels at the same moments, NaN where it has none.
    """
    equity = np.asarray(equity, dtype=np.float64)
    if len(equity) < 2 or not equity[0] > 0 or not np.isfinite(equity).all():
        return Performance()
    returns = period_returns(equity)
    growth, root = equity[-1] / equity[0], math.sqrt(periods_per_year)
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else math.nan
    downside = math.sqrt(np.mean(np.minimum(returns, 0) ** 2)) if len(returns) > 1 else math.nan
    mean = float(returns.mean())
    sharpe = mean / spread if spread > _NOISE else math.nan
    margin = _Z_95 * sharpe_error(sharpe, len(returns), *shape(returns))
    alpha, beta = _regress(returns, benchmark)
    with np.errstate(all="ignore"):
        figures = (
            growth - 1,
            np.power(max(growth, 0), periods_per_year / (len(equity) - 1)) - 1,
            spread * root,
            sharpe * root,
            (sharpe - margin) * root,
            (sharpe + margin) * root,
            mean / downside * root if downside > _NOISE else math.nan,
            drawdowns(equity).max(),
            np.power(1 + alpha, periods_per_year) - 1,
            beta,
        )
    return Performance(*(float(figure) if math.isfinite(figure) else None for figure in figures))


def period_returns(equity: Floats) -> Floats:
    """Each period's return, up to the one in which the account is wiped out, if it is."""
    ruined = np.flatnonzero(equity <= 0)
    alive = equity[: ruined[0] + 1] if len(ruined) else equity
    return alive[1:] / alive[:-1] - 1


def drawdowns(equity: Floats) -> Floats:
    """How far each value lies below the highest so far, as a positive fraction."""
    return 1 - equity / np.maximum.accumulate(equity)


def shape(returns: Floats) -> tuple[float, float]:
    """Skew and kurtosis. A normal distribution has 0 and 3, and so do returns with no spread."""
    deviations = returns - returns.mean()
    spread = math.sqrt(np.mean(deviations**2))
    if spread <= _NOISE:
        return 0.0, 3.0
    scores = deviations / spread
    squares = scores * scores
    return float(np.mean(squares * scores)), float(np.mean(squares * squares))


def sharpe_error(sharpe: float, periods: int, skew: float, kurtosis: float) -> float:
    """The standard error of a per-period Sharpe ratio, allowing for skew and fat tails.

    Returns are taken to be independent. NaN with fewer than three of them.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return math.sqrt(variance / (periods - 1)) if periods > 2 and variance > 0 else math.nan


def _regress(returns: Floats, benchmark: Floats | None) -> tuple[float, float]:
    """Per-period alpha and beta, over the periods that the benchmark covers."""
    if benchmark is None:
        return math.nan, math.nan
    levels = np.asarray(benchmark, dtype=np.float64)[: len(returns) + 1]
    with np.errstate(all="ignore"):
        market = levels[1:] / levels[:-1] - 1
    known = np.isfinite(market)
    market, returns = market[known], returns[known]
    if len(market) < 2 or market.std() <= _NOISE:
        return math.nan, math.nan
    beta = float(np.mean((market - market.mean()) * returns) / market.var())
    return float(np.mean(returns - beta * market)), beta
