"""What a user chooses for one run, from the command line or from Python."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from tradewarden.core.errors import InputError
from tradewarden.core.money import Costs, to_decimal

Mode = Literal["backtest", "paper", "live"]
ReplayMode = Literal["auto", "only", "off"]
BrokerName = Literal["alpaca", "paper"]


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
