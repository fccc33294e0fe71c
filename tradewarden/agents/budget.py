"""Limits on one run, and on the money that all runs spend together."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from tradewarden.agents.failures import RunFailure
from tradewarden.core.clock import NEW_YORK, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.core.money import ZERO, to_decimal


@dataclass(frozen=True, slots=True)
class Limits:
    """Of one conversation. Steps are model calls, and tokens are summed over them."""

    max_steps: int = 16
    timeout_secs: float = 600
    max_tokens: int = 300_000

    def __post_init__(self) -> None:
        for name in self.__slots__:
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 < value < 1e9:
                raise InputError(f"{name} must be a number above 0, not {value!r}")


class Spend(Protocol):
    """Named counters. A `state.store.Store` is one that is durable and shared."""

    def total(self, counter: str) -> Decimal: ...

    def add(self, counter: str, amount: Decimal) -> object: ...


class MemorySpend:
    def __init__(self) -> None:
        self._totals: dict[str, Decimal] = {}
        self._lock = threading.Lock()

    def total(self, counter: str) -> Decimal:
        return self._totals.get(counter, ZERO)

    def add(self, counter: str, amount: Decimal) -> None:
        with self._lock:
            self._totals[counter] = self.total(counter) + amount


def day_period(now: int) -> str:
    """A live day runs from midnight to midnight in New York."""
    return to_datetime(now, NEW_YORK).date().isoformat()


def spent_usd(spend: Spend, period: str) -> Decimal:
    return spend.total(f"model_usd/{period}")


@dataclass(frozen=True, slots=True)
class Budget:
    """What a period may spend. A model with no known price is counted in tokens instead."""

    spend: Spend
    period: str | Callable[[], str]
    max_cost_usd: float
    max_unpriced_tokens: int = 5_000_000
    advice: str = ""  # how to raise the dollar limit

    def check(self) -> None:
        """Raise `RunFailure` unless another call may start."""
        period = self._period()
        if (spent := spent_usd(self.spend, period)) >= to_decimal(self.max_cost_usd):
            message = f"the model budget of ${self.max_cost_usd:g} is spent (${spent:.4f} so far)"
            raise RunFailure("budget", f"{message}; {self.advice}" if self.advice else message)
        if self.spend.total(f"unpriced_tokens/{period}") >= self.max_unpriced_tokens:
            raise RunFailure(
                "budget",
                f"the budget of {self.max_unpriced_tokens:,} tokens for models with no known "
                "price is spent; raise TRADEWARDEN_MAX_UNPRICED_TOKENS",
            )

    def charge(self, cost_usd: float | None, tokens: int) -> None:
        if cost_usd is None:
            self.spend.add(f"unpriced_tokens/{self._period()}", Decimal(tokens))
        elif cost_usd:
            self.spend.add(f"model_usd/{self._period()}", to_decimal(cost_usd))

    def _period(self) -> str:
        return self.period if isinstance(self.period, str) else self.period()
