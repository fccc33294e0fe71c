"""The entry point. A subcommand's module is imported only when that command is run."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import typer
from typer.main import get_group

from tradewarden.cli.run import run
from tradewarden.core.errors import InputError, TradewardenError

# The name of each command, where it is defined, and its line in the help.
COMMANDS = {
    "init": ("init:init", "Write a starter strategy, policy and .env."),
    "doctor": ("doctor:doctor", "Check keys, model, broker, data, store and clock."),
    "status": ("operate:status", "Show a deployment's state, positions and orders."),
    "halt": ("operate:halt", "Stop trading; protective stops keep working."),
    "resume": ("operate:resume", "End a halt or a drawdown pause."),
    "flatten": ("operate:flatten", "Close the deployment's positions."),
    "adopt": ("operate:adopt", "Let the deployment trade a holding that a person bought."),
    "resolve": ("operate:resolve", "Settle an unknown order or a difference with the broker."),
    "approvals": ("operate:approvals", "List the orders that wait for a person."),
    "approve": ("operate:approve", "Send a waiting order, if the gate still allows it."),
    "reject": ("operate:reject", "Drop a waiting order."),
    "why": ("why:why", "Tell the story of an order or a symbol."),
    "compare": ("compare:compare", "Set two runs side by side."),
    "console": ("console:console", "Serve the web console."),
    "cache": ("cache:app", "Show or clear the replay cache."),
    "data": ("data:app", "Fetch, list and check prices."),
    "factor": ("factor:factor", "Test a factor expression."),
    "sweep": ("sweep:sweep", "Run a strategy over a grid."),
    "experiments": ("experiments:app", "List, show and rerun experiments."),
    "research": ("research:research", "Ask the research agent, and manage its runs."),
    "worker": ("worker:worker", "Work on research runs."),
    "prompts": ("prompts:app", "Save, list, diff, restore and compare prompts."),
}
_SWITCHES = ("--json", "--no-report", "--once", "--check-lookahead", "--help", "--version")


def invoke(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code."""
    try:
        name, arguments = _find_command(list(arguments))
        app = _subcommand(name) if name else _root()
        app(arguments, prog_name=f"tradewarden {name}".strip())
    except SystemExit as done:
        return int(done.code or 0)
    except (TradewardenError, OSError) as error:
        from tradewarden.core.text import redact, terminal_safe

        print(f"error: {terminal_safe(redact(str(error)))}", file=sys.stderr)
        return getattr(error, "exit_code", 1)
    return 0


def main() -> None:
    # Imports and journals make many objects that never become garbage, so look for it less often.
    gc.set_threshold(50_000, 20, 100)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or NumPy's idle threads spin at start
    sys.exit(invoke(sys.argv[1:]))


def _find_command(arguments: list[str]) -> tuple[str, list[str]]:
    """Options may stand before a command or its verb too, as in `--mode live halt`."""
    at = _first_word(arguments)
    if at is None:
        return "", arguments
    name, rest = arguments[at], arguments[:at] + arguments[at + 1 :]
    if name not in COMMANDS:
        if at >= 2 and arguments[at - 2] == "--symbols":
            raise InputError(f"join symbols with commas: --symbols {arguments[at - 1]},{name}")
        return "", arguments
    has_verbs = COMMANDS[name][0].endswith(":app")
    if has_verbs and (verb := _first_word(rest)) is not None:
        rest.insert(0, rest.pop(verb))
    return name, rest


def _first_word(arguments: list[str]) -> int | None:
    """The place of the first argument that is neither an option nor an option's value."""
    is_value = False
    for at, word in enumerate(arguments):
        if not is_value and not word.startswith("-"):
            return at
        is_value = not is_value and "=" not in word and word not in _SWITCHES
    return None


def _new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _root() -> typer.Typer:
    app = _new_app()
    app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")(run)
    for name, (_, summary) in COMMANDS.items():
        app.command(name, help=summary, short_help=summary)(lambda: None)  # for the help alone
    return app


def _subcommand(name: str) -> Callable[..., object]:
    module, _, attribute = COMMANDS[name][0].partition(":")
    target = getattr(import_module(f"tradewarden.cli.{module}"), attribute)
    if isinstance(target, typer.Typer):
        target.rich_markup_mode = None
        return get_group(target)
    app = _new_app()
    # A factor expression may begin with a minus sign.
    app.command(name, context_settings={"ignore_unknown_options": name == "factor"})(target)
    return app
