"""Seeded bar files that every engine reads alike.

Each bar opens at the close before it, so that a fill at one or the other is the same fill. Each
series begins with a fall, so that engines which warm up a bar apart still trade alike.
"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from tradewarden.market.calendar import load_calendar

LAST_DAY = date(2024, 12, 31)


def write_market(folder: Path, symbols: int, days: int, minutes: int) -> None:
    hours = load_calendar(folder.parent / "home" / "cache").stocks
    sessions = hours.between(date(1990, 1, 1), LAST_DAY)[-days:]
    if minutes:
        starts = np.concatenate([hours.wakes(session, 60) for session in sessions])
        times = pl.from_epoch(pl.Series(starts)).dt.replace_time_zone("UTC")
        stamps = times.dt.convert_time_zone("America/New_York").dt.strftime("%Y-%m-%d %H:%M:%S")
    else:
        stamps = pl.Series([str(hours.date_of(session)) for session in sessions])
    folder.mkdir(parents=True)
    for number in range(symbols):
        bars = _walk(np.random.default_rng(number), len(stamps), 0.0005 if minutes else 0.01)
        pl.DataFrame({"Date": stamps, **bars}).write_csv(folder / f"{_name(number)}.csv")


def _name(number: int) -> str:
    return "Z" + "".join(chr(ord("A") + number // 26**place % 26) for place in (2, 1, 0))


def _walk(random: np.random.Generator, count: int, spread: float) -> dict[str, np.ndarray]:
    steps = random.normal(0, spread, count + 1)
    steps[: random.integers(35, 80)] = -spread / 10
    prices = 100 * np.exp(np.cumsum(steps))
    opens, closes = prices[:-1], prices[1:]
    reach = 1 + np.abs(random.normal(0, spread / 2, (2, count)))
    return {
        "Open": opens.round(4),
        "High": (np.maximum(opens, closes) * reach[0]).round(4),
        "Low": (np.minimum(opens, closes) / reach[1]).round(4),
        "Close": closes.round(4),
        "Volume": random.integers(500_000, 5_000_000, count),
    }


if __name__ == "__main__":
    write_market(Path(sys.argv[1]), *map(int, sys.argv[2:]))
