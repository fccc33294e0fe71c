"""TA-Lib's functions by name, over whole arrays of bars."""

import math
import sys
import threading
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.market.series import CLOSE, VOLUME, Floats
from tradewarden.market.tape import COLUMNS

MAX_LENGTH = 100_000

# These need a second series, or count in positions that depend on where the history starts.
_LEFT_OUT = {"ADD", "SUB", "MULT", "DIV", "BETA", "CORREL", "MAVP", "CUMSUM", "ZIGZAG"}


class Spec(NamedTuple):
    title: str
    parameters: Mapping[str, float]  # with their defaults
    outputs: tuple[str, ...]


class _NoPandas:
    """An import hook that hides pandas from one thread."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)


@cache
def _talib() -> Any:
    """TA-Lib imports pandas if it can, which costs more than a ten-year backtest does."""
    if "pandas" in sys.modules or "talib" in sys.modules:
        return import_module("talib")
    sys.meta_path.insert(0, hook := _NoPandas())
    try:
        talib = import_module("talib")
    finally:
        sys.meta_path.remove(hook)
    for name in [name for name in sys.modules if name.partition(".")[0] == "talib"]:
        if name != "talib._ta_lib":  # so that a strategy's own import gets one that takes Series
            del sys.modules[name]
    return talib


def _function(name: str) -> Any:
    talib = _talib()
    return talib._ta_lib.Function(name, getattr(talib, name))


@cache
def catalogue() -> dict[str, Spec]:
    """Every indicator whose value at a bar depends on no later bar, by its lower-case name."""
    specs = {"volatility": Spec("Annualised volatility", {"timeperiod": 20}, ("real",))}
    for group, names in _talib().get_function_groups().items():
        for name in () if group == "Math Transform" else names:
            info = _function(name).info
            shifted = any("shifted" in flag for flag in info["function_flags"] or ())
            if not (shifted or name in _LEFT_OUT or name.endswith("INDEX")):
                outputs = tuple(info["output_names"])
                specs[name.lower()] = Spec(info["display_name"], dict(info["parameters"]), outputs)
    return dict(sorted(specs.items()))


def spec_of(name: str) -> Spec:
    if spec := catalogue().get(name):
        return spec
    near = get_close_matches(name[:40], catalogue(), 3)
    others = ", ".join(known for known in catalogue() if not known.startswith("cdl"))
    raise InputError(
        f"there is no indicator {name[:40]!r}. "
        + (f"Did you mean {' or '.join(near)}? " if near else "")
        + f"There are: {others}, and candle patterns such as cdlengulfing"
    )


def compute(
    name: str, parameters: Mapping[str, Any], values: Floats, bars_per_year: float
) -> Floats:
    """A row for each output and a column for each bar; NaN where there is no value."""
    spec = spec_of(name)
    chosen = {**spec.parameters, **{k: _checked(name, spec, k, v) for k, v in parameters.items()}}
    scale, function = 1.0, _function("STDDEV" if name == "volatility" else name.upper())
    function.parameters = chosen
    if (lookback := function.lookback) < 0:
        raise InputError(f"{name} cannot be computed with {dict(parameters)}")
    if name == "volatility":
        values, length = values.copy(), chosen["timeperiod"]
        values[CLOSE] = np.diff(np.log(values[CLOSE]), prepend=np.nan)
        scale = math.sqrt(bars_per_year * length / (length - 1))
    outputs = np.full((len(spec.outputs), values.shape[1]), np.nan)
    first, last = 0, values.shape[1]
    if "volume" in str(function.input_names):  # only over the first run of known volumes
        known = np.append(~np.isnan(values[VOLUME]), False)
        first = int(known.argmax())
        last = first + int(known[first:].argmin())
    if last - first > lookback:
        outputs[:, first:last] = function(dict(zip(COLUMNS, values[:, first:last], strict=True)))
        outputs[:, : first + lookback] = np.nan
    return np.where(np.isfinite(outputs), outputs * scale, np.nan)


def _checked(name: str, spec: Spec, key: str, value: object) -> float:
    if key not in spec.parameters:
        label = "length" if key == "timeperiod" else key[:40]
        takes = ", ".join(spec.parameters) or "no parameters"
        raise InputError(f"{name} has no parameter {label!r}; it takes {takes}")
    kind = type(spec.parameters[key])
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not abs(number) <= MAX_LENGTH or kind(number) != number:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name}'s {key} must be {wanted} up to {MAX_LENGTH}, not {value!r:.40}")
    return kind(number)
