"""A digest of all that a custom tool could read or change, apart from the conversation.

It is part of the key that the tool's result is recorded under. When it differs after the call,
the tool has traded or changed the strategy, and is not recorded at all.
"""

from collections import deque
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import msgspec

from tradewarden.agents.replay import digest
from tradewarden.agents.runtime import Runtime

_DATA = (str, int, float, Decimal, date, list, tuple, dict, set, frozenset, deque, type(None))


class World:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._strategy = runtime, runtime.strategy
        self._version, self._prices = -1, ""

    def __call__(self) -> str:
        runtime, strategy, view = self._runtime, self._strategy, self._runtime.view
        if self._version != view.version:
            series = [view.source_tape(symbol).series for symbol in view.symbols]
            self._version, self._prices = view.version, digest([s.digest() for s in series])
        attributes = {
            name: self._encoded(value)
            for name, value in tuple(vars(strategy).items())
            if isinstance(value, _DATA) or self._is_the_users_own(value)
        }
        return digest(
            self._prices,
            self._encoded(runtime.desk.policy.describe()),
            runtime.events,
            runtime.runs_started,
            len(runtime.memory),
            self._encoded(strategy.parameters),
            self._encoded(vars(strategy.vars)),
            attributes,
        )

    def _is_the_users_own(self, value: Any) -> bool:
        beside_the_strategy = type(value).__module__ == type(self._strategy).__module__
        is_own = beside_the_strategy or isinstance(value, SimpleNamespace)
        return is_own and value is not self._strategy

    def _encoded(self, value: Any) -> bytes:
        for order in ("deterministic", None):  # only text keys can be sorted
            try:
                return msgspec.msgpack.encode(value, enc_hook=self._simpler, order=order)
            except (TypeError, ValueError, OverflowError, RecursionError):
                continue
        return repr(value).encode(errors="replace")

    def _simpler(self, value: Any) -> Any:
        if self._is_the_users_own(value):
            return getattr(value, "__dict__", None)
        if isinstance(value, deque):
            return list(value)
        if hasattr(value, "items"):
            return list(value.items())
        if hasattr(value, "tolist"):
            return value.tolist()
        return type(value).__name__
