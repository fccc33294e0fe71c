"""A digest of all that a custom tool could read or change, apart from the conversation.

It is part of the key that the tool's result is recorded under. When it differs after the call,
the tool has traded or changed the strategy, and is not recorded at all.
"""

from collections import deque
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec

from tradewarden.agents.replay import digest
from tradewarden.agents.runtime import Runtime

_DATA = (str, int, float, Decimal, date, list, tuple, dict, set, frozenset, deque, type(None))


class World:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._version, self._prices = -1, ""

    def __call__(self) -> str:
        runtime, strategy = self._runtime, self._runtime.strategy
        view = runtime.view
        if self._version != view.version:
            series = [view.source_tape(symbol).series for symbol in view.symbols]
            self._version, self._prices = view.version, digest([s.digest() for s in series])
        attributes = {
            name: _encoded(value)
            for name, value in tuple(vars(strategy).items())
            if isinstance(value, _DATA)
        }
        return digest(
            self._prices,
            _encoded(runtime.desk.policy.describe()),
            runtime.events,
            runtime.runs_started,
            len(runtime.memory),
            _encoded(strategy.parameters),
            _encoded(vars(strategy.vars)),
            attributes,
        )


def _encoded(value: Any) -> bytes:
    for order in ("deterministic", None):  # only text keys can be sorted
        try:
            return msgspec.msgpack.encode(value, enc_hook=_simpler, order=order)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError, RecursionError):
            continue
    return repr(value).encode(errors="replace")


def _simpler(value: Any) -> Any:
    if isinstance(value, deque):
        return list(value)
    if hasattr(value, "items"):
        return list(value.items())
    if hasattr(value, "tolist"):
        return value.tolist()
    return type(value).__name__
