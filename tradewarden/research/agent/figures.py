"""Tracing each number in an answer to the tool result that it came from."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from tradewarden.agents.records import ToolCall
from tradewarden.state.runs import Figure

_MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    "|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
# All but the last kind hold digits and are no figures: list marks, dates, times, ids and names.
_NUMBER = re.compile(
    r"""(?xm)
      ^[ \t#]*\d{1,2}[.)](?=\s)
    | \b(?P<year>\d{4})-\d\d-\d\d(?:T[\d:+-]+)?
    | \bMONTH\ [0-3]?\d(?:st|nd|rd|th)?(?=,\ \d{4}|[.,;)](?!\d)|\ (?:to|and|through)\b|$)
    | \b[0-3]?\d(?:st|nd|rd|th)?\ MONTH\b
    | \b\d\d?:\d\d\b
    | \b(?=\d*[a-f])[0-9a-f]{10,12}\b
    | \b(?:S&P\ ?500|(?i:nasdaq)[-\ ]100|Russell\ [123]000|10-[KQ]|8-K)\b
    | \b(?:from|above|below|includes?|spans?)\ 0(?!\w|[.,]\d|\ ?%)
    | (?<![^\W_]) (?<![^\W_][_.])
      (?P<sign>(?<![%)])[-+\u2212\u2013])? \$?
      (?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)
      (?:[eE](?P<power>[-+]?\d{1,2})\b)?
      (?P<unit>\ ?%|\ ?(?:percent|per\ cent|bps|basis\ points|thousand|million|billion|bn)\b
        |[kKMB]\b)?
    """.replace("MONTH", _MONTH)
)
_SCALES = {
    **dict.fromkeys(("%", "percent", "per cent"), 1e-2),
    **dict.fromkeys(("bps", "basis points"), 1e-4),
    **dict.fromkeys(("k", "K", "thousand"), 1e3),
    **dict.fromkeys(("M", "million"), 1e6),
    **dict.fromkeys(("B", "bn", "billion"), 1e9),
}
_LOSS = re.compile(
    r"(?i)\b(?:lost|los(?:s|es|ing)|fell|fall|down|drop\w*|declin\w+|negative|minus)\b[^\d.,;]*$"
)
_LOSS_AFTER = re.compile(r"(?i)[\s*_]*(?:loss|drop|decline|fall)\b")
_NEVER_A_PERCENTAGE = re.compile(r"(?<!deflated_)sharpe|t_stat|^(?:book|trials|fills)")
_SETTINGS = ("parameters.", "book.")  # of an experiment, as opposed to its findings


class _Written(NamedTuple):
    value: float
    scale: float
    precision: float  # the value of its last digit
    signed: bool

    @property
    def bare(self) -> bool:
        """A whole number with no unit, such as a window or a year."""
        return self.scale == self.precision == 1


class _Source(NamedTuple):
    value: float
    tool: str
    experiment_id: str
    field: str
    quoted: bool  # it stood in text, such as an expression or a headline


def trace_figures(answer: str, calls: Iterable[ToolCall], said: Iterable[str]) -> list[Figure]:
    """The figures of `answer`. A window or a year that a person `said` is not one.

    A figure must be what a tool returned, rounded to the digits that are written.
    """
    sources = [
        source
        for call in calls
        if call.result and not call.error
        for source in _sources(msgspec.json.decode(call.result), call.name, "", "")
    ]
    sources.sort(key=lambda source: (source.quoted, not source.experiment_id))
    labels = {number.value for text in said for number in _numbers(text)}
    labels |= {
        source.value
        for source in sources
        if source.experiment_id and (source.quoted or source.field.startswith(_SETTINGS))
    }
    figures = []
    for found in _NUMBER.finditer(answer):
        if not found["digits"]:
            continue
        number = _read(found)
        if number.bare and number.value in labels:
            continue
        before = answer[max(0, found.start() - 40) : found.start()]
        a_loss = bool(_LOSS.search(before) or _LOSS_AFTER.match(answer, found.end()))
        if source := next((each for each in sources if _is(number, each, a_loss)), None):
            value, tool, experiment_id, field, _ = source
            figures.append(Figure(found[0], found.end(), tool, experiment_id, field, value))
        else:
            figures.append(Figure(found[0], found.end()))
    return figures


def _is(number: _Written, source: _Source, a_loss: bool) -> bool:
    if number.scale < 1 and _NEVER_A_PERCENTAGE.search(source.field):
        return False
    value = (
        source.value / 100 if number.scale < 1 and source.field.endswith("pct") else source.value
    )
    if "drawdown" in source.field:
        gap = abs(abs(number.value) - abs(value))
    else:
        gap = abs((-number.value if a_loss and not number.signed else number.value) - value)
    exact = source.quoted or (number.bare and abs(number.value) < 100)
    return gap <= (1e-9 if exact else 0.5 + 1e-9) * number.precision


def _read(found: re.Match[str]) -> _Written:
    digits = found["digits"].replace(",", "")
    scale = _SCALES.get((found["unit"] or "").strip(), 1)
    size = scale * 10.0 ** int(found["power"] or 0)
    sign = -1 if found["sign"] and found["sign"] != "+" else 1
    precision = size * 10.0 ** -min(len(digits.partition(".")[2]), 15)
    return _Written(sign * float(digits) * size, scale, precision, bool(found["sign"]))


def _numbers(text: str) -> Iterator[_Written]:
    """With those inside names and the years of dates: momentum_20d vouches for "20-day"."""
    for found in _NUMBER.finditer(text.replace("_", " ")):
        if found["digits"]:
            yield _read(found)
        elif found["year"]:
            yield _Written(float(found["year"]), 1, 1, False)


def _sources(value: Any, tool: str, experiment_id: str, field: str) -> Iterator[_Source]:
    if isinstance(value, dict):
        if "experiment_id" in value:
            experiment_id, field = str(value["experiment_id"]), ""
        for key, item in value.items():
            if key not in ("handle", "experiment_id", "universe"):
                yield from _sources(item, tool, experiment_id, f"{field}.{key}".lstrip("."))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _sources(item, tool, experiment_id, f"{field}[{at}]")
    elif isinstance(value, str):
        for number in _numbers(value):
            yield _Source(number.value, tool, experiment_id, field, True)
    elif type(value) in (int, float):
        yield _Source(value, tool, experiment_id, field, False)
