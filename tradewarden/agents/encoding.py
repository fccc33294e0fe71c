"""Python values as the JSON that a model reads: compact, repeatable and free of secrets."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

from tradewarden.agents.secrets import register_named_secrets
from tradewarden.core.clock import DAY, format_interval, to_datetime
from tradewarden.core.text import redact
from tradewarden.market.tape import COLUMNS, Bars

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_FENCED = re.compile(r"```[\w-]*\s*(.*)```", re.DOTALL)
_AMONG_WORDS = re.compile(r"[^{]*(\{.*\})[^{}]*", re.DOTALL)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def to_json(value: object) -> str:
    plain = to_plain(value)
    try:
        text = msgspec.json.encode(plain).decode()
        if redact(text) == text and "\\" not in text:  # an escape could hide a secret
            return text
    except UnicodeEncodeError:
        pass
    return msgspec.json.encode(without_secrets(plain)).decode()


def to_plain(value: Any) -> Any:
    """`value` as dictionaries, lists, text and numbers."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(to_plain(key)): to_plain(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if whole else to_plain(float(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(map(to_plain, value), key=str)
    return to_plain(_unpacked(value))


def short_number(value: float) -> float:
    """Without the digits that cost tokens and say nothing."""
    return round(value, 4) if abs(value) >= 1 else float(f"{value:.6g}")


def bars_for_model(bars: Bars) -> dict[str, Any]:
    stamp = "%Y-%m-%d" if bars.seconds == DAY else "%Y-%m-%d %H:%M"
    rows = [
        [
            to_datetime(time, bars.zone).strftime(stamp),
            *map(short_number, prices),
            int(volume) if volume >= 1000 else short_number(volume),
        ]
        for time, (*prices, volume) in zip(bars.times.tolist(), bars.values.T.tolist(), strict=True)
    ]
    return {
        "symbol": bars.symbol,
        "interval": format_interval(bars.seconds),
        "last_close": rows[-1][4] if rows else None,
        "average_close": short_number(float(bars.close.mean())) if rows else None,
        "columns": ["time", *COLUMNS],
        "rows": rows,
    }


def _unpacked(value: Any) -> object:
    if hasattr(type(value), "for_model"):
        return value.for_model()
    if isinstance(value, Bars):
        return bars_for_model(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump()
    if hasattr(value, "to_dicts"):  # a polars frame
        return value.to_dicts()
    if hasattr(value, "reset_index"):  # a pandas frame or series
        return value.reset_index().to_dict("records")
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    if _ADDRESS.search(str(value)) and not callable(value):  # it has no words of its own
        held = getattr(value, "__dict__", {})
        if public := {name: item for name, item in held.items() if not name.startswith("_")}:
            register_named_secrets(public)
            return public
    return _ADDRESS.sub("", str(value))


def without_secrets(plain: Any) -> Any:
    """A plain value with every string in it made safe to send."""
    if isinstance(plain, str):
        return safe_text(plain)
    if isinstance(plain, list):
        return [without_secrets(item) for item in plain]
    if isinstance(plain, dict):
        return {safe_text(key): without_secrets(item) for key, item in plain.items()}
    return plain


def safe_text(text: str) -> str:
    """`text` without secrets, or lone surrogates, which no encoder takes."""
    return redact(text.encode(errors="replace").decode())


def parse_answer(text: str) -> Any:
    """The JSON in a model's answer: alone, fenced, or the one object among its words.

    Raises `ValueError`, also when there are several to choose from.
    """
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        fault = f"the answer is not JSON: {error}"
    spoken = text.rpartition("</think>")[2]
    for found in filter(None, (_FENCED.search(spoken), _AMONG_WORDS.fullmatch(spoken))):
        with suppress(ValueError, RecursionError):
            # `json` takes line breaks inside strings, and msgspec then refuses NaN.
            return msgspec.json.decode(json.dumps(json.loads(found[1], strict=False)))
    raise ValueError(fault)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
