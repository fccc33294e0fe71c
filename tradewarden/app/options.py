"""What a user chooses for one run, from the command line or from Python."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from tradewarden.core.errors import InputError
from tradewarden.core.money import Costs, to_decimal
from tradewarden.core.orders import clean_symbol

Mode = Literal["backtest", "paper", "live"]
ReplayMode = Literal["auto", "only", "off"]
BrokerName = Literal["alpaca", "paper"]

# Keywords as LumiBot or the command line spell them.
_ALIASES = {"budget": "cash", "risk": "risk_file", "save_tearsheet": "report"}
_INTERNAL = ("mode", "strategy", "repeat", "prompts")
_AMOUNTS = ("cash", "slippage_bps", "commission_per_share", "borrow_fee_pct")


def parse_day(text: str) -> date:
    try:
        day = datetime.fromisoformat(text.strip()).date()
    except ValueError:
        raise InputError(f"{text!r} is not a date; write it as 2024-03-15") from None
    if not 1970 < day.year < 2060:
        raise InputError(f"{day} is outside the calendar, which runs from 1971 to 2059")
    return day


@dataclass(frozen=True, slots=True)
class RunOptions:
    mode: Mode = "backtest"
    strategy: str | None = None  # FILE.py[:Class] or an example's name
    symbols: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    start: date | None = None
    end: date | None = None
    cash: float = 100_000
    data: str | None = None
    risk_file: Path | None = None
    model: str | None = None
    replay: ReplayMode = "auto"
    check_lookahead: bool = False
    slippage_bps: float = 5
    commission_per_share: float = 0
    borrow_fee_pct: float = 1
    benchmark: str | None = None
    out: Path | None = None
    report: bool = True
    broker: BrokerName = "alpaca"
    once: bool = False
    repeat: int = 0  # a sweep's repeat number, which is part of the replay key
    prompts: Mapping[str, str] = field(default_factory=dict)  # system prompts, by agent

    def __post_init__(self) -> None:
        if not 0 < self.cash < 1e15:
            raise InputError(f"--cash must be above 0 and below 1e15, not {self.cash}")
        for name, top in (
            ("slippage_bps", 10_000),
            ("commission_per_share", math.inf),
            ("borrow_fee_pct", math.inf),
        ):
            if not 0 <= (value := getattr(self, name)) < top:
                raise InputError(f"--{name.replace('_', '-')} cannot be {value}")
        for name, kind in (("replay", ReplayMode), ("broker", BrokerName)):
            if getattr(self, name) not in get_args(kind):
                raise InputError(f"--{name} is one of {', '.join(get_args(kind))}")
        if self.start and self.end and self.start > self.end:
            raise InputError(f"--start {self.start} is after --end {self.end}")

    @property
    def costs(self) -> Costs:
        return Costs(
            to_decimal(self.slippage_bps) / 10_000,
            to_decimal(self.commission_per_share),
            to_decimal(self.borrow_fee_pct) / 100,
        )


def options_from_keywords(keywords: Mapping[str, Any]) -> RunOptions:
    """Options as Python callers give them: dates or their text, paths or theirs, and aliases."""
    given = {_ALIASES.get(key, key): value for key, value in keywords.items() if value is not None}
    known = [each.name for each in fields(RunOptions)]
    if unknown := ", ".join(sorted(given.keys() - set(known))):
        names = ", ".join(name.removesuffix("_file") for name in known if name not in _INTERNAL)
        raise InputError(f"unknown option {unknown}; the options are {names}")
    if "data" in given:
        given["data"] = getattr(given["data"], "source", given["data"])
    if not isinstance(given.get("data", ""), str | Path):
        raise InputError("the data is YahooDataBacktesting, AlpacaBacktesting, a name or a path")
    if not isinstance(given.get("risk_file", ""), str | Path):
        raise InputError(
            "risk= is the path of a policy file; to give limits as a dict, set the strategy "
            "class's `risk` attribute"
        )
    readers: dict[str, Callable[[Any], Any]] = {
        "data": str,
        "start": _as_day,
        "end": _as_day,
        "out": Path,
        "risk_file": Path,
        "symbols": symbol_list,
        **{name: partial(_as_number, name) for name in _AMOUNTS},
    }
    read = {key: readers[key](value) for key, value in given.items() if key in readers}
    return RunOptions(**given | read)


def symbol_list(symbols: Iterable[str]) -> tuple[str, ...]:
    """From a list, or from text such as "spy, qqq"."""
    names = symbols.replace(",", " ").split() if isinstance(symbols, str) else symbols
    return tuple(dict.fromkeys(map(clean_symbol, names)))


def _as_number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r:.60}") from None


def _as_day(value: date | str) -> date:
    return parse_day(str(value))
