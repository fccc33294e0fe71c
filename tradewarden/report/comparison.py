"""Two runs side by side: what was set differently, and the first decision where they part."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from tradewarden.core.clock import DAY
from tradewarden.report.folder import RunFolder
from tradewarden.report.history import Decision

_LONGEST_VALUE = 60
_LISTED_IF_USED = ("versions.", "data.hashes.")  # so one that is absent is no news


class Parting(NamedTuple):
    """A moment at which two runs differ. A run that did nothing then has an empty decision."""

    time: int
    first: Decision
    second: Decision


class Difference(NamedTuple):
    name: str
    first: str
    second: str


def first_parting(first: RunFolder, second: RunFolder) -> Parting | None:
    """Where the orders, verdicts or fills first differ, on the days that both runs cover."""
    return next((p for p in _paired(first, second) if _deeds(p.first) != _deeds(p.second)), None)


def first_disagreement(first: RunFolder, second: RunFolder) -> Parting | None:
    """Where the agents first said different things, which may be before any order differs."""
    return next((p for p in _paired(first, second) if _words(p.first) != _words(p.second)), None)


def shared_days(first: RunFolder, second: RunFolder) -> tuple[int, int] | None:
    """The instants between which both runs were trading, if there are any."""
    if not len(first.times) or not len(second.times):
        return None
    spans = [(int(run.times[0]) // DAY * DAY, int(run.times[-1])) for run in (first, second)]
    start, end = max(span[0] for span in spans), min(span[1] for span in spans)
    return (start, end) if start <= end else None


def differences(first: RunFolder, second: RunFolder) -> list[Difference]:
    """The entries of the two receipts that differ."""
    ours, theirs = dict(_flat(first.receipt)), dict(_flat(second.receipt))
    return [
        Difference(name, *_contrast(ours.get(name, ""), theirs.get(name, "")))
        for name in {**ours, **theirs}
        if ours.get(name) != theirs.get(name)
        and ((name in ours and name in theirs) or not name.startswith(_LISTED_IF_USED))
    ]


def _paired(first: RunFolder, second: RunFolder) -> Iterator[Parting]:
    start, end = shared_days(first, second) or (0, -1)
    ours, theirs = ({made.time: made for made in run.decisions} for run in (first, second))
    for time in sorted(ours.keys() | theirs.keys()):
        if start <= time <= end:
            yield Parting(time, ours.get(time, Decision(time)), theirs.get(time, Decision(time)))


def _deeds(decision: Decision) -> list[object]:
    """What was ordered, and how a market order filled. A resting one's fate comes later."""
    return [
        (
            story.order.request,
            story.order.verdict.allowed,
            [(fill.quantity, fill.price, fill.fee) for fill in story.fills]
            if story.order.request.type == "market"
            else [],
        )
        for story in decision.orders
    ]


def _words(decision: Decision) -> list[tuple[str, str, str]]:
    return [(run.agent, run.summary, run.error_code) for run in decision.runs]


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    else:
        yield name, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _contrast(first: str, second: str) -> tuple[str, str]:
    """Long texts, such as source code and prompts, shown around the place where they part."""
    same = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    start = max(0, (min(len(first), len(second)) if same is None else same) - _LONGEST_VALUE // 2)

    def shown(text: str) -> str:
        if len(text) <= _LONGEST_VALUE:
            return text
        end = start + _LONGEST_VALUE
        return (
            f"{'...' * (start > 0)}{' '.join(text[start:end].split())}{'...' * (end < len(text))}"
        )

    return shown(first), shown(second)
