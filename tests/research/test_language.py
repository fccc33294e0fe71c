from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.universes import bars, day_of, random_walks
from tradewarden.core.errors import InputError
from tradewarden.market.series import CLOSE, VOLUME
from tradewarden.research.factors.language import FUNCTIONS, parse
from tradewarden.research.factors.panel import Panel
from tradewarden.research.factors.ranks import rank_correlation, rank_rows
from tradewarden.research.factors.signal import compute_signal
from tradewarden.research.factors.universe import known_before


def signal(expression, series):
    return compute_signal(parse(expression), Panel(series))


IN_PANDAS = {
    "momentum_20d": lambda c, v: c / c.shift(20) - 1,
    "mean_reversion_5d": lambda c, v: 1 - c / c.shift(5),
    "low_volatility_9d": lambda c, v: -c.pct_change().rolling(9).std(),
    "volume_surge_5d": lambda c, v: v / v.rolling(5).mean(),
    "delta(log(close), 3) + pct_change(volume, 2)": lambda c, v: (
        np.log(c).diff(3) + v.pct_change(2)
    ),
    "ema(close, 4) / sma(close, 6)": lambda c, v: (
        c.ewm(span=4, adjust=False, min_periods=4).mean() / c.rolling(6).mean()
    ),
    "rolling_sum(close > shift(close, 1), 5)": lambda c, v: (
        (c.diff().clip(0) / c.diff().abs()).rolling(5).sum()
    ),
    "rolling_max(close, 5) - rolling_min(close, 4) + rolling_median(close, 3)": lambda c, v: (
        c.rolling(5).max() - c.rolling(4).min() + c.rolling(3).median()
    ),
    "rolling_rank(close, 5)": lambda c, v: (c.rolling(5).rank() - 1) / 4,
    "rolling_zscore(close, 7)": lambda c, v: (c - c.rolling(7).mean()) / c.rolling(7).std(),
    "rolling_corr(close, volume, 8)": lambda c, v: c.rolling(8).corr(v),
    "rolling_mean(rank(shift(close, 2)), 3)": lambda c, v: (
        c.shift(2).rank(axis=1, pct=True).rolling(3).mean()
    ),
    "zscore(close * volume)": lambda c, v: (c * v).apply(
        lambda x: (x - x.mean()) / x.std(), axis=1
    ),
    "sign(returns) * sqrt(abs(returns)) ** 3": lambda c, v: (
        np.sign(c.pct_change()) * c.pct_change().abs() ** 1.5
    ),
    "where(returns <= 0, minimum(close, 100), maximum(close, 100))": lambda c, v: (
        c.clip(upper=100).where(c.diff() <= 0, c.clip(lower=100)).where(c.diff().notna())
    ),
}


@pytest.mark.parametrize("expression", IN_PANDAS)
def test_an_expression_equals_the_same_in_pandas_when_symbols_start_apart(hours, expression):
    series = random_walks(hours, 5, 60, seed=1)
    late = {part: getattr(series[2], part)[..., 15:] for part in ("starts", "ends", "values")}
    series[2] = replace(series[2], **late)
    close, volume = (
        pd.DataFrame({one.symbol: pd.Series(one.values[row], one.starts) for one in series})
        for row in (CLOSE, VOLUME)
    )
    expected = IN_PANDAS[expression](close, volume)
    np.testing.assert_allclose(signal(expression, series), expected, rtol=1e-6, atol=1e-9)


def test_every_function_is_compared_with_pandas():
    written = " ".join(IN_PANDAS) + " rolling_std("  # in low_volatility_9d
    assert [name for name in FUNCTIONS if f"{name}(" not in written] == []


@pytest.mark.parametrize("expression", [*IN_PANDAS, "rank(close)", "close / rolling_max(high, 9)"])
def test_a_days_signal_is_what_one_computes_from_prices_adjusted_up_to_that_day(hours, expression):
    """So no later split or dividend shows, and none that is past makes a false jump."""
    if expression.startswith("rolling_mean(rank"):
        expression = "rolling_mean(rank(momentum_2d), 3)"  # past ranks of prices stay as they were
    first, *others = random_walks(hours, 4, 50, seed=2)
    opens, closes, volumes = first.values[[0, CLOSE, VOLUME]]
    split = np.where(np.arange(50) < 30, 1, 4)
    quoted = bars(
        hours,
        "S00",
        closes / split,
        opens / split,
        volumes=volumes * split,
        splits=[(day_of(hours, 30), 4)],
        dividends=[(day_of(hours, 27), 3.0)],
    )
    whole = signal(expression, [quoted, *others])
    for day in (26, 28, 30, 32, 49):
        known = [known_before(one, quoted.ends[day]) for one in (quoted, *others)]
        adjustment = known[0].total_return() / known[0].values[CLOSE]
        values = known[0].values * adjustment / adjustment[-1]
        values[VOLUME] = known[0].values[VOLUME] * split[day] / split[: day + 1]
        known[0] = replace(known[0], values=values, splits=(), dividends=())
        np.testing.assert_allclose(whole[day], signal(expression, known)[-1], rtol=1e-6, atol=1e-9)


def test_a_new_high_is_seen_exactly_after_a_dividend(hours):
    rising = bars(hours, "UP", 10 + np.arange(80) * 0.37, dividends=[(day_of(hours, 3), 0.13)])
    assert (signal("close >= rolling_max(close, 5)", [rising])[5:] == 1).all()


def test_undefined_values_are_unknown_and_do_not_outlast_their_window(hours):
    series = [bars(hours, "A", [1, 2, 2, 3, 4, 6, 6, 6, 6])]
    values = signal("rolling_mean(1 / delta(close, 1), 2)", series)[:, 0]
    np.testing.assert_allclose(values[:6], [np.nan] * 4 + [1, 0.75])
    assert np.isnan(signal("rolling_zscore(close, 3)", series)[-1, 0])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("shift(close, -1)", "look ahead"),
        ("rolling_mean(close, 2 - 5)", "look ahead"),
        ("pct_change(close, -(1))", "look ahead"),
        ("price / close", "unknown column or factor 'price'"),
        ("lead(close, 1)", "unknown function 'lead'"),
        ("shift(close, volume)", "whole number"),
        ("shift(close, 1.5)", "whole number"),
        ("momentum_0d + momentum_99999d", "too large"),
        ("rank(close, 5)", "write rank as rank(x)"),
        ("close+" * 150 + "1", "too large"),
        ("close + " * 100_000, "too large"),
        ("(" * 400 + "close" + ")" * 400, "cannot read"),
        ("", "cannot read"),
        ("1 + 1", "uses no column"),
        ("close ** close", "must be a number"),
        ("close[1]", "not part of the factor language"),
        ("close.shift(1)", "not part of the factor language"),
        ("shift(close, n=-1)", "not part of the factor language"),
        ("__import__('os')", "unknown function"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_expression_is_refused_with_its_cause_and_all_that_is_valid(expression, cause):
    with pytest.raises(InputError) as refusal:
        parse(expression)
    assert cause in str(refusal.value)
    assert "open, high, low, close, volume" in str(refusal.value)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_and_their_correlation_equal_pandas_with_ties_gaps_and_signs(seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, 30, 9)).round(seed)
    x[random.random(x.shape) < 0.2] = y[random.random(y.shape) < 0.1] = x[3] = np.nan
    expected = pd.DataFrame(x).rank(axis=1)
    x_ranks, y_ranks = rank_rows(x).centred, rank_rows(y).centred
    np.testing.assert_allclose(x_ranks, expected.sub(expected.mean(axis=1), axis=0).fillna(0))
    spearman = [
        pd.DataFrame({"x": a, "y": b}).corr("spearman").x.y for a, b in zip(x, y, strict=True)
    ]
    np.testing.assert_allclose(rank_correlation(x, x_ranks, y, y_ranks), spearman, atol=1e-12)
