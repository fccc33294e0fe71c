"""Time a factor test against the same calculation in pandas, and check that the two agree.

Both start from bars in memory, each in its own natural layout: tradewarden from one series for
each symbol, pandas from frames that are already pivoted to days by symbols.
"""

import argparse
import tempfile
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from tradewarden.core.clock import DAY
from tradewarden.core.money import Costs
from tradewarden.market.calendar import load_calendar
from tradewarden.market.series import CLOSE, OPEN, make_series
from tradewarden.research.factors.book import Book
from tradewarden.research.factors.language import parse
from tradewarden.research.factors.measure import DECAY_DAYS, measure

COSTS = Costs(Decimal("0.0005"), Decimal(0), Decimal(0))
FACTORS = {
    "momentum_20d": lambda close: close / close.shift(20) - 1,
    "zscore(momentum_60d) - zscore(rolling_std(returns, 20))": lambda close: (
        zscore(close / close.shift(60) - 1) - zscore(close.pct_change().rolling(20).std())
    ),
}


def zscore(frame):
    return frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1), axis=0)


def random_market(hours, symbols, years, seed=1):
    """Random walks with quarterly dividends. One in five lists late, and one in ten ends early."""
    random, sessions = np.random.default_rng(seed), hours.between(date(2000, 1, 1), date.max)
    days = hours.days[sessions.start : sessions.start + 252 * years]
    series = []
    for number in range(symbols):
        first = random.integers(len(days) // 2) if number % 5 == 4 else 0
        last = random.integers(len(days) * 3 // 4, len(days)) if number % 10 == 3 else len(days)
        own = days[first:last]
        path = 50 * np.exp(np.cumsum(random.normal(0.0002, 0.012, 2 * len(own))))
        opens, closes = path[::2], path[1::2]
        high, low = np.maximum(opens, closes), np.minimum(opens, closes)
        values = np.stack([opens, high, low, closes, np.full(len(own), 1e6)])
        paid = [
            (own[at].astype("datetime64[D]").item(), round(closes[at - 1] / 200, 4))
            for at in range(30, len(own), 63)
        ]
        series.append(make_series(f"S{number:04}", hours, DAY, own * DAY, values, dividends=paid))
    return series


def as_frames(series):
    opens, closes = (
        pd.DataFrame({one.symbol: pd.Series(one.values[field], one.starts) for one in series})
        for field in (OPEN, CLOSE)
    )
    paid = {one.symbol: {d.time: float(d.amount) for d in one.dividends} for one in series}
    dividends = pd.DataFrame(paid).reindex(index=closes.index, columns=closes.columns).fillna(0)
    return opens.copy(), closes.copy(), dividends.copy()  # a copy is one block, which is quickest


def with_pandas(formula, opens, closes, dividends):
    adjustment = (1 + dividends / closes).cumprod()
    opens, closes = opens * adjustment, closes * adjustment
    has_bar = closes.notna()
    signal = formula(closes).shift(1).where(has_bar)
    first = (signal.count(axis=1) >= 2).idxmax()
    closes = closes.ffill()
    opens = opens.fillna(closes)
    signal, opens, closes, has_bar = (x.loc[first:] for x in (signal, opens, closes, has_bar))

    ranks, counts = signal.rank(axis=1), signal.count(axis=1)
    places = np.floor(counts / 5 + 0.5)
    side = ranks.gt(counts - places, axis=0).astype(float) - ranks.le(places, axis=0)
    weights = side.div(2 * places, axis=0)
    returns = (opens.shift(-1) / opens - 1).where(has_bar)
    daily = 1 + (weights * returns).sum(axis=1)
    drifted = (weights * (1 + returns)).div(daily, axis=0).shift(1).fillna(0)
    traded = (weights - drifted).abs().sum(axis=1)
    at_open = (daily.shift(1, fill_value=1) * (1 - traded * float(COSTS.slippage))).cumprod()
    growth = at_open * (1 + (weights * (closes / opens - 1)).sum(axis=1))

    decay = []
    for day in DECAY_DAYS:  # whole-frame arithmetic; `corrwith` is several times slower
        later = returns.shift(1 - day)
        both = signal.notna() & later.notna()
        x, y = signal.where(both).rank(axis=1), later.where(both).rank(axis=1)
        x, y = x.sub(x.mean(axis=1), axis=0), y.sub(y.mean(axis=1), axis=0)
        decay.append(
            ((x * y).sum(axis=1) / ((x * x).sum(axis=1) * (y * y).sum(axis=1)) ** 0.5).mean()
        )
    quantile = np.floor(((ranks - 0.5) * 5).div(counts, axis=0))
    by_quantile = [returns.where(quantile == number).mean(axis=1).mean() for number in range(5)]
    return growth.to_numpy(), traded.mean() / 2, decay, by_quantile


def with_tradewarden(expression, series):
    found = measure(parse(expression), series, Book(), COSTS)
    return found.growth, found.turnover, [c.mean for c in found.decay], found.quantile_returns


def best_of(runs, work, *arguments):
    """The result, and the least wall and CPU seconds."""
    timings = []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work(*arguments)
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    return result, *np.min(timings, axis=0)


def compare(series, runs):
    frames = as_frames(series)
    for expression, formula in FACTORS.items():
        ours, our_wall, our_cpu = best_of(runs, with_tradewarden, expression, series)
        theirs, wall, cpu = best_of(runs, with_pandas, formula, *frames)
        for mine, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(mine, other, rtol=1e-7, atol=1e-9)
        print(
            f"{expression}\n  tradewarden {our_wall:.2f} s ({our_cpu:.2f} CPU), pandas {wall:.2f} s"
            f" ({cpu:.2f} CPU): {wall / our_wall:.1f} times as fast ({cpu / our_cpu:.1f} by CPU)."
            " The results agree."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbols", type=int, default=500)
    parser.add_argument("--years", type=int, default=20)
    parser.add_argument("--runs", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        hours = load_calendar(Path(cache)).stocks
    print(f"{asked.symbols} symbols, {asked.years} years, best of {asked.runs}")
    compare(random_market(hours, asked.symbols, asked.years), asked.runs)


if __name__ == "__main__":
    main()
