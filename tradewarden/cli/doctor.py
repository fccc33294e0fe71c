"""`tradewarden doctor`."""

from typing import Annotated, Literal

from typer import Option

from tradewarden.cli import options as opt
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import RunError

Mode = Annotated[Literal["paper", "live"], Option("--mode", help="The run to check for.")]


def doctor(
    mode: Mode = "paper",
    broker: opt.Broker = "alpaca",
    strategy: opt.Strategy = None,
    symbols: opt.Symbols = None,
    risk: opt.Risk = None,
    data: opt.Data = None,
    model: opt.Model = None,
    as_json: opt.Json = False,
) -> None:
    """Check keys, model, broker, data, store and clock. It places no order, and makes one
    short model call."""
    from tradewarden.app.live.doctor import Doctor
    from tradewarden.app.options import RunOptions
    from tradewarden.app.settings import load_settings

    options = RunOptions(
        mode,
        strategy,
        opt.read_symbols(symbols),
        data=data,
        risk_file=risk,
        model=model,
        broker=broker,
    )
    checks = Doctor(options, load_settings()).examine()
    failed = [check.name for check in checks if check.result == "failed"]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    else:
        for check in checks:
            say(f"{check.result:<8} {check.name:<9} {check.detail}")
            if check.fix:
                say(f"{'':<18} fix: {check.fix}")
    if failed:
        raise RunError(f"these checks failed: {', '.join(failed)}")
