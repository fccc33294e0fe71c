"""`self.vars`: values that survive a restart, stored as JSON with their types."""

import json
from collections import deque
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from tradewarden.core.errors import InputError

_RESTORE: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "deque": lambda saved: deque(*saved),
    "array": np.array,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "decimal": Decimal,
}


class Vars:
    """Set and read as attributes; `get` gives a default for one that is not set yet."""

    def get(self, name: str, default: Any = None) -> Any:
        return self.__dict__.get(name, default)

    def set(self, name: str, value: Any) -> None:
        self.__dict__[name] = value

    def all(self) -> dict[str, Any]:
        return dict(self.__dict__)

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"vars.{name} is not set; read it with vars.get({name!r}, default)")

    # Declared so that type checkers allow any attribute.
    __setattr__: Callable[..., None] = object.__setattr__


def encode_vars(variables: Vars) -> str:
    values = dict(vars(variables))
    return (
        json.dumps([[name, _tagged(value, name)] for name, value in values.items()])
        if values
        else ""
    )


def restore_vars(variables: Vars, encoded: str) -> None:
    if encoded:
        vars(variables).update(json.loads(encoded, object_hook=_untagged))


def _untagged(tagged: dict[str, Any]) -> Any:
    ((tag, saved),) = tagged.items()
    return _RESTORE[tag](saved)


def _tagged(value: Any, name: str) -> Any:
    """Every JSON object is a tag, so a user's own keys can never be mistaken for one."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return _tagged(value.item(), name)
        case list():
            return [_tagged(item, name) for item in value]
        case dict():
            return {"dict": [_tagged(list(pair), name) for pair in value.items()]}
        case tuple():
            return {"tuple": _tagged(list(value), name)}
        case set() | frozenset():
            return {"set": _tagged(sorted(value, key=repr), name)}
        case deque():
            return {"deque": [_tagged(list(value), name), value.maxlen]}
        case np.ndarray():
            return {"array": _tagged(value.tolist(), name)}
        case date():
            return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
        case timedelta():
            return {"timedelta": value.total_seconds()}
        case Decimal():
            return {"decimal": str(value)}
    raise InputError(
        f"vars.{name} holds a {type(value).__name__}, which cannot be saved across a restart; "
        "keep numbers, text, dates and collections of them (for an order, keep order.id)"
    )
