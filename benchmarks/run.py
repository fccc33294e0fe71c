"""Runs tradewarden and its peers on the same inputs, checks that the work agrees, prints ratios.

Start it with `make benchmark`, which installs the peers and cuts the network off.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from features import features
from measure import ENTRANTS, SIZES, backtest_command, market, measure, median_of, print_table
from model import Model

MARKETS = ("1 symbol, 10 years", "1 year of minutes", "100 symbols")
PEERS = {
    "backtesting": "classic",
    "backtrader": "classic",
    "nautilus": "nautilus",
    "lumibot": "lumibot",
}
AGENT_BARS = 250
# With these set, every built-in tool is offered. None is used, so no service is called.
KEYS = {
    "OPENAI_API_KEY": "benchmark-key",
    "FRED_API_KEY": "benchmark-key",
    "SEC_USER_AGENT": "benchmark benchmark@example.com",
}
OUR_KEYS = {"ALPACA_API_KEY": "benchmark-key", "ALPACA_API_SECRET": "benchmark-secret"}


def engines(work: Path, options: argparse.Namespace) -> None:
    """backtesting.py and we take turns, so that a change in the machine's load hits both."""
    rows = []
    for title in MARKETS:
        symbols, days, minutes = SIZES[title]
        folder = market(work, symbols, days, minutes)
        bars = sum(path.read_bytes().count(b"\n") - 1 for path in folder.iterdir())
        ours = [*backtest_command("cross_tradewarden.py", folder, minutes), "--no-report", "--json"]
        runs = {name: [] for name in ("tradewarden", *options.peers)}
        for turn in range(options.repeats):
            runs["tradewarden"].append(measure(ours, work))
            for peer in options.peers:
                if peer == "backtesting" or turn == 0:
                    python = options.environments / PEERS[peer] / "bin" / "python"
                    runs[peer].append(
                        measure([python, ENTRANTS / f"cross_{peer}.py", folder], work)
                    )
        us = median_of(runs["tradewarden"])
        rows += (
            [title, name, *against(us, median_of(results), bars, name)]
            for name, results in runs.items()
        )
    ratios = ["Engine ratio", "Loop ratio", "Process ratio"]
    print_table(["Input", "Engine", "Fills", "Bars a second", "Process, s", *ratios], rows)


def against(us: dict, them: dict, bars: int, name: str) -> list[str]:
    """One engine's cells. Only LumiBot, which prices orders differently, may end elsewhere."""
    gap = them["final_equity"] - us["final_equity"]
    same = them["fills"] == us["fills"] and abs(gap) < 0.02
    if not same and name != "lumibot":
        raise SystemExit(f"{name} did other work: {them}, where we did {us}")
    engine, process = them["engine_seconds"], them["process_seconds"]
    return [
        f"{them['fills']:,}" + ("" if same else f", equity {gap:+,.2f}"),
        f"{bars / engine:,.0f}",
        f"{process:.2f}",
        f"{engine / us['engine_seconds']:.2f}x",
        f"{them.get('loop_seconds', engine) / us['engine_seconds']:.2f}x",
        f"{process / us['process_seconds']:.2f}x",
    ]


def agents(work: Path, options: argparse.Namespace) -> None:
    folder = market(work, 1, options.agent_bars + 1, False)
    model, figures = Model(), {}
    pythons = {
        "tradewarden": sys.executable,
        "lumibot": options.environments / "lumibot/bin/python",
    }
    for name, python in pythons.items():
        keys = KEYS | (OUR_KEYS if name == "tradewarden" else {}) | {"OPENAI_BASE_URL": model.url}
        command = [python, ENTRANTS / f"pair_{name}.py", folder]
        model.sizes.clear()
        first = measure(command, work, **keys, BENCHMARK_ORDERS="yes")
        first |= {"sent": sum(model.sizes), "calls": len(model.sizes)}
        # LumiBot replays only a run that placed no order, so both replay such a run.
        _, again = (measure(command, work, **keys, BENCHMARK_ORDERS="no") for _ in range(2))
        if again["hits"] != again["runs"]:
            raise SystemExit(f"{name} replayed only {again['hits']} of {again['runs']} runs")
        figures[name] = {
            "Agent runs": first["runs"],
            "Model calls": first["calls"],
            "Fills": first["fills"],
            "Replayed runs": again["hits"],
            "CPU per run, ms": first["engine_seconds"] / first["runs"] * 1000,
            "CPU of the last fifth over the first": first["growth"],
            "CPU per replayed run, ms": again["engine_seconds"] / again["runs"] * 1000,
            "Sent to the model, MB": first["sent"] / 1e6,
            "Peak memory, MB": first["megabytes"],
        }
    us, them = figures.values()
    rows = [
        [key, f"{us[key]:,.4g}", f"{them[key]:,.4g}", f"{them[key] / us[key]:.1f}x"] for key in us
    ]
    print_table(["Two agents", "tradewarden", "LumiBot", "Ratio"], rows)
    if any(us[key] != them[key] for key in ("Agent runs", "Model calls", "Fills")):
        raise SystemExit("the two did not do the same work")


def main() -> None:
    parts = {part.__name__: part for part in (engines, agents, features)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--environments", type=Path, default=Path(".peers"))
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--agent-bars", type=int, default=AGENT_BARS)
    options = parser.parse_args()
    options.environments = options.environments.absolute()
    for name in options.parts:
        with TemporaryDirectory() as work:
            parts[name](Path(work), options)


if __name__ == "__main__":
    main()
