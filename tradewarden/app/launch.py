"""Starts a run, from the command line or from `Strategy.backtest` and `Strategy.run_live`."""

from dataclasses import fields
from datetime import date, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions, parse_day
from tradewarden.app.settings import Settings, load_settings
from tradewarden.app.terminal import Terminal
from tradewarden.app.wiring import symbol_list
from tradewarden.backtest.results import BacktestResult
from tradewarden.core.errors import InputError, RunError
from tradewarden.strategy.base import Strategy

__all__ = ["backtest_from_python", "daemon_from_python", "run_backtest", "show_backtest"]

# Keywords as LumiBot or the command line spell them.
_ALIASES = {"budget": "cash", "risk": "risk_file", "save_tearsheet": "report"}


def show_backtest(
    strategy_class: type[Strategy], options: RunOptions, settings: Settings, *, aside: bool = False
) -> BacktestResult:
    """Run a backtest in the terminal, and then the look-ahead check if it was asked for."""
    with Terminal(aside=aside).showing_logs(settings.tradewarden_log_level.upper()) as terminal:
        result = run_backtest(strategy_class, options, settings, progress=terminal)
    if options.check_lookahead:
        from tradewarden.app.lookahead import check_lookahead

        check = check_lookahead(strategy_class, options, settings)
        if not check.passed:
            raise RunError(check.message)
        terminal.say(check.message)
    return result


def backtest_from_python(
    strategy_class: type[Strategy], keywords: dict[str, Any]
) -> BacktestResult:
    quiet = keywords.pop("quiet", False)
    options, settings = _options(keywords | {"mode": "backtest"}), load_settings()
    if quiet and not options.check_lookahead:
        return run_backtest(strategy_class, options, settings)
    return show_backtest(strategy_class, options, settings)


def daemon_from_python(strategy_class: type[Strategy], keywords: dict[str, Any]) -> int:
    if keywords["mode"] not in ("paper", "live"):
        raise InputError(f'mode must be "paper" or "live", not {keywords["mode"]!r}')
    # The daemon lies above this layer: this is `run_live`'s one upward call.
    service = import_module("tradewarden.daemon.service")
    return int(service.run_daemon(strategy_class, _options(keywords), load_settings()))


def _options(keywords: dict[str, Any]) -> RunOptions:
    given = {_ALIASES.get(key, key): value for key, value in keywords.items() if value is not None}
    known = [field.name for field in fields(RunOptions) if field.name != "strategy"]
    if unknown := given.keys() - set(known):
        raise InputError(
            f"unknown option {', '.join(sorted(unknown))}; the options are {', '.join(known)}"
        )
    if "data" in given:
        given["data"] = getattr(given["data"], "source", given["data"])
        if not isinstance(given["data"], str | Path):
            raise InputError(
                "the data source is YahooDataBacktesting, AlpacaBacktesting, a name or a path"
            )
    if not isinstance(given.get("risk_file", ""), str | Path):
        raise InputError(
            "risk is the path of a policy file; a strategy's own limits go in its `risk`"
        )
    readers: dict[str, Any] = {
        "data": str,
        "start": _day,
        "end": _day,
        "out": Path,
        "risk_file": Path,
    }
    readers["symbols"] = lambda symbols: tuple(symbol_list(symbols))
    return RunOptions(
        **{key: readers[key](value) if key in readers else value for key, value in given.items()}
    )


def _day(value: date | str) -> date:
    if isinstance(value, datetime):
        return value.date()
    return value if isinstance(value, date) else parse_day(str(value))
