"""Times each feature's whole command on inputs from small to large."""

import argparse
from pathlib import Path

from measure import ENTRANTS, SIZES, TRADEWARDEN, backtest_command, market, measure, print_table

HABITS = {
    "History": "`get_historical_prices` on every bar",
    "Frames": "The same through pandas, with `.df`",
    "Indicators": "RSI and MACD on every bar",
    "Brackets": "A bracket always resting in each symbol",
    "Rebalance": "A monthly rebalance",
    "Query": "A SQL query each day",
}


def commands(work: Path, symbols: int, days: int, minutes: bool) -> dict[str, list]:
    """In order: later ones read the results of earlier ones. A factor needs several symbols."""
    folder = market(work, symbols, days, minutes)
    cross = backtest_command("cross_tradewarden.py", folder, minutes)
    plain, reported = work / "plain", work / "reported"
    return {
        "`data check`": [TRADEWARDEN, "data", "check", folder],
        "The average cross": [*cross, "--no-report", "--out", plain],
        "The same with its tear sheet": [*cross, "--out", reported],
        "The same from Python": [
            *(TRADEWARDEN.with_name("python"), ENTRANTS / "cross_tradewarden.py"),
            *(folder, "1M" if minutes else "1D"),
        ],
        **{
            title: [*backtest_command(f"habits.py:{name}", folder, minutes), "--no-report"]
            for name, title in HABITS.items()
        },
        "`why`": [TRADEWARDEN, "why", "ZAAA", reported],
        "`compare`": [TRADEWARDEN, "compare", plain, reported],
        "`factor`": [TRADEWARDEN, "factor", "momentum_20d", "--data", folder] * (symbols > 1),
    }


def features(work: Path, options: argparse.Namespace) -> None:
    rows: dict[str, list[str]] = {}
    for size in SIZES.values():
        for title, command in commands(work, *size).items():
            took = measure(command, work) if command else None
            cell = f"{took['process_seconds']:.2f} s, {took['megabytes']:,.0f} MB" if took else ""
            rows.setdefault(title, []).append(cell)
    print_table(["Command", *SIZES], [[title, *cells] for title, cells in rows.items()])
    for words in (["--help"], ["--mode", "backtest"]):
        seconds = measure([TRADEWARDEN, *words], work)["process_seconds"]
        print(f"`tradewarden {' '.join(words)}`: {seconds:.2f} s")
