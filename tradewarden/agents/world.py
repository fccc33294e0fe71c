"""A digest of all that a custom tool could read or change, apart from the conversation.

It is part of the key that the tool's result is recorded under. When it differs after the call,
the tool has traded or changed the strategy, and is not recorded at all.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from tradewarden.agents.replay import digest
from tradewarden.agents.runtime import Runtime
from tradewarden.agents.tools.reach import Variable, shared_variables

_VALUES = (str, int, float, Decimal, date, Enum, type(None))
_COLLECTIONS = (list, tuple, dict, set, frozenset, deque)
_MOST_CELLS = 20_000  # a larger table is known by its shape, or reading it would slow every call


class World:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._strategy = runtime, runtime.strategy
        self._version, self._prices = -1, ""
        self._tools: list[Callable[..., Any]] = []
        self._shared: list[Variable] = []

    def watch(self, tools: Iterable[Callable[..., Any]]) -> None:
        """Also take in the variables that these tools share with the rest of the strategy."""
        if new := [tool for tool in tools if tool not in self._tools]:
            self._tools += new
            self._shared = shared_variables(self._tools, self._strategy)

    def __call__(self) -> str:
        runtime, strategy, view = self._runtime, self._strategy, self._runtime.view
        if self._version != view.version:
            series = [view.source_tape(symbol).series for symbol in view.symbols]
            self._version, self._prices = view.version, digest([s.digest() for s in series])
        attributes = {
            name: self._encoded(value)
            for name, value in tuple(vars(strategy).items())
            if self._is_data(value)
        }
        shared = [self._encoded(value) for read in self._shared if self._is_data(value := read())]
        return digest(
            self._prices,
            self._encoded(runtime.desk.policy.describe()),
            runtime.events,
            runtime.runs_started,
            len(runtime.memory),
            self._encoded(strategy.parameters),
            self._encoded(vars(strategy.vars)),
            attributes,
            shared,
        )

    def _is_data(self, value: Any) -> bool:
        plain = isinstance(value, _VALUES + _COLLECTIONS)
        return plain or hasattr(type(value), "__array__") or self._is_the_users_own(value)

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
        if hasattr(type(value), "__array__"):  # NumPy, pandas or polars
            if math.prod(shape := getattr(value, "shape", ())) > _MOST_CELLS:
                return shape
            array = np.asarray(value)
            return array.tolist() if array.dtype.hasobject else array.tobytes()
        if hasattr(value, "items"):
            return list(value.items())
        return type(value).__name__
