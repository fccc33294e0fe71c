"""Starts a run, from the command line or from `Strategy.backtest` and `Strategy.run_live`."""

from importlib import import_module
from typing import Any

from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions, options_from_keywords
from tradewarden.app.settings import Settings, load_settings
from tradewarden.app.terminal import Terminal
from tradewarden.backtest.results import BacktestResult
from tradewarden.core.errors import InputError, Interrupted, RunError
from tradewarden.strategy.base import Strategy


def show_backtest(
    strategy_class: type[Strategy], options: RunOptions, settings: Settings
) -> BacktestResult:
    """Run a backtest in the terminal, and then the look-ahead check if it was asked for."""
    with Terminal().showing_logs(settings.tradewarden_log_level.upper()) as terminal:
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
    options, settings = options_from_keywords(keywords | {"mode": "backtest"}), load_settings()
    run = run_backtest if quiet and not options.check_lookahead else show_backtest
    try:
        return run(strategy_class, options, settings)
    except Interrupted:
        raise KeyboardInterrupt from None  # so that a caller's `except Exception` lets it through


def daemon_from_python(strategy_class: type[Strategy], keywords: dict[str, Any]) -> int:
    if keywords["mode"] not in ("paper", "live"):
        raise InputError(f'mode must be "paper" or "live", not {keywords["mode"]!r}')
    # The daemon lies above this layer: this is `run_live`'s one upward call.
    service = import_module("tradewarden.daemon.service")
    return int(service.run_daemon(strategy_class, options_from_keywords(keywords), load_settings()))
