"""Arguments as people pass them from Python, or as the log holds them, made into `RunOptions`."""

from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import Any

from tradewarden.app.options import RunOptions
from tradewarden.core.clock import NEW_YORK, to_datetime, to_instant
from tradewarden.core.errors import InputError


def run_options(**given: Any) -> RunOptions:
    known = [field.name for field in fields(RunOptions)]
    if unknown := sorted(given.keys() - known):
        raise InputError(f"unknown option {', '.join(unknown)}; the options are {', '.join(known)}")
    convert = {
        **dict.fromkeys(("start", "end"), _day),
        **dict.fromkeys(("risk_file", "out"), Path),
        **dict.fromkeys(("cash", "slippage_bps", "commission_per_share", "borrow_fee_pct"), float),
        "data": str,
        "symbols": _symbols,
    }
    given = {name: value for name, value in given.items() if value is not None}
    return RunOptions(
        **given | {name: convert[name](given[name]) for name in convert.keys() & given}
    )


def _day(value: date | str) -> date:
    return to_datetime(to_instant(value), NEW_YORK).date()


def _symbols(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(name.strip().upper() for name in names if name.strip())
