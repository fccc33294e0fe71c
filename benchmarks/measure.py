"""Runs one entrant in a process of its own, and reads its CPU time and peak memory."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile

ENTRANTS = Path(__file__).parent / "entrants"
TRADEWARDEN = Path(sys.executable).with_name("tradewarden")
# Symbols, days, and whether the bars are minutes.
SIZES = {
    "1 symbol, 10 years": (1, 2520, False),
    "100 symbols": (100, 2520, False),
    "1,000 symbols": (1000, 2520, False),
    "1 year of minutes": (1, 252, True),
    "10 years of minutes": (1, 2520, True),
}


def market(work: Path, symbols: int, days: int, minutes: bool) -> Path:
    """A new folder of SYMBOL.csv files.

    Another process writes it, since a child's peak memory is never less than its parent's.
    """
    folder = work / f"market-{symbols}-{days}-{minutes}"
    measure(
        [sys.executable, ENTRANTS.with_name("inputs.py"), folder, symbols, days, int(minutes)], work
    )
    return folder


def backtest_command(strategy: str, folder: Path, minutes: bool) -> list:
    command = [TRADEWARDEN, "--mode", "backtest", "--strategy", ENTRANTS / strategy]
    command += ["--data", folder, "--cash", 10_000_000, "--slippage-bps", 0]
    return [*command, "--param", f"sleeptime={'1M' if minutes else '1D'}"]


def measure(command: list, work: Path, **variables: str) -> dict:
    """The JSON object that `command` prints last, with `process_seconds` and `megabytes`."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(work),
        "TRADEWARDEN_HOME": str(work / "home"),
        "LUMIBOT_CACHE_FOLDER": str(work / "lumibot"),
        "LUMIBOT_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "BACKTESTING_DATA_SOURCE": "none" if "lumibot" in str(command[1]) else "",
        **variables,
    }
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            [*map(str, command)], cwd=work, env=environment, stdout=out, stderr=errors
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        out.seek(0), errors.seek(0)
        printed = "\n" + out.read()
        if child.returncode:
            raise SystemExit(f"{command[1]} failed:\n{printed[-1000:]}\n{errors.read()[-3000:]}")
    found = printed.rfind("\n{")
    figures = json.JSONDecoder().raw_decode(printed, found + 1)[0] if found >= 0 else {}
    seconds = usage.ru_utime + usage.ru_stime
    return {**figures, "process_seconds": seconds, "megabytes": usage.ru_maxrss / 1024}


def median_of(runs: list[dict]) -> dict:
    """The first run, with each timing replaced by its median."""
    timings = [key for key in runs[0] if key.endswith("_seconds")]
    return runs[0] | {key: sorted(run[key] for run in runs)[len(runs) // 2] for key in timings}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
