import math

import msgspec
import numpy as np
import pytest

from tradewarden.report.statistics import Performance, performance


def walk(seed, periods=500, drift=0.0004):
    steps = np.random.default_rng(seed).normal(drift, 0.01, periods)
    return 100 * np.cumprod(np.r_[1, 1 + steps])


def assert_agrees_with_empyrical(equity, benchmark):
    import empyrical

    returns, market = equity[1:] / equity[:-1] - 1, benchmark[1:] / benchmark[:-1] - 1
    ours = performance(equity, 252, benchmark)
    alpha, beta = empyrical.alpha_beta_aligned(returns, market)
    theirs = {
        "total_return": empyrical.cum_returns_final(returns),
        "cagr": empyrical.cagr(returns),
        "volatility": empyrical.annual_volatility(returns),
        "sharpe": empyrical.sharpe_ratio(returns),
        "sortino": empyrical.sortino_ratio(returns),
        "max_drawdown": -empyrical.max_drawdown(returns),
        "alpha": alpha,
        "beta": beta,
    }
    assert {name: getattr(ours, name) for name in theirs} == pytest.approx(theirs, rel=1e-9)


def test_real_spy_returns_agree_with_empyrical(shared):
    import pandas as pd

    closes = pd.concat(
        [
            pd.read_csv(shared / "data" / "daily" / f"{symbol}.csv", index_col=0).rename(
                columns=str.lower
            )["close"]
            for symbol in ("SPY", "QQQ")
        ],
        axis=1,
        join="inner",
    ).to_numpy()
    assert len(closes) > 1000
    assert_agrees_with_empyrical(closes[:, 0], closes[:, 1])


def test_a_random_walk_agrees_with_empyrical():
    assert_agrees_with_empyrical(walk(1) + walk(2), walk(2))


def test_26_weeks_of_steady_gains_are_annualised_by_week():
    result = performance(100 * 1.006 ** np.arange(27), 52)
    assert result.total_return == pytest.approx(0.1683, abs=5e-5)
    assert result.cagr == pytest.approx(0.365, abs=5e-4)
    assert result.sharpe is None  # no spread, so no ratio


def test_stocks_are_annualised_with_252_days_and_crypto_with_365():
    equity = walk(3)
    daily = np.std(equity[1:] / equity[:-1] - 1, ddof=1)
    for days in (252, 365):
        result = performance(equity, days)
        assert result.volatility == pytest.approx(daily * math.sqrt(days))
        assert result.cagr == pytest.approx((equity[-1] / 100) ** (days / 500) - 1)


def test_a_fall_from_the_opening_cash_counts_in_the_drawdown():
    assert performance(np.array([100.0, 90, 75]), 252).max_drawdown == 0.25


def test_the_sharpe_interval_covers_the_truth_about_95_times_in_100():
    truth = 0.0004 / 0.01 * math.sqrt(252)
    results = [performance(walk(seed), 252) for seed in range(1000)]
    assert 930 <= sum(r.sharpe_low < truth < r.sharpe_high for r in results) <= 970


def test_a_benchmark_that_starts_late_is_used_where_it_exists():
    market = walk(4)
    late = np.r_[np.full(100, np.nan), market[100:]]
    assert performance(market, 252, late).beta == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "equity", [[], [100], [100, 101], [100] * 9, [100, 50, 0, 0], [100, 20, -30, 10], [1, 1e9]]
)
def test_a_degenerate_curve_gives_none_and_never_nan(equity):
    curve = np.array(equity, dtype=float)
    figures = msgspec.structs.astuple(performance(curve, 252, curve))
    assert all(figure is None or math.isfinite(figure) for figure in figures)


def test_a_curve_with_a_hole_has_no_statistics():
    assert performance(np.array([100, np.nan, 90]), 252) == Performance()
