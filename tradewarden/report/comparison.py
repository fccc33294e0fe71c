"""Two runs side by side: what was set differently, and the first decision where they part."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tradewarden.core.clock import DAY
from tradewarden.core.events import Fill
from tradewarden.core.orders import OrderRequest
from tradewarden.core.text import some
from tradewarden.report.folder import RunFolder
from tradewarden.report.history import Decision, OrderStory

_LONGEST_VALUE = 60
_HASHES = "data.hashes."
_LISTED_IF_USED = ("versions.", _HASHES)  # so one that is absent is no news


class Parting(NamedTuple):
    """A moment at which two runs differ, with only the orders that do."""

    time: int
    first: Decision
    second: Decision


class Difference(NamedTuple):
    name: str
    first: str
    second: str


def first_parting(first: RunFolder, second: RunFolder) -> Parting | None:
    """Where an order, its verdict or its fate first differs, on the days that both runs cover.

    An order that rests may fill or be cancelled in one run only, long after it was placed.
    """
    earliest = None
    _, end = shared_days(first, second) or (0, 0)
    for time, ours, theirs in _paired(first, second):
        if earliest and earliest.time <= time:
            break
        steps = [[_steps(story, end) for story in made.orders] for made in (ours, theirs)]
        if steps[0] == steps[1]:
            continue
        tallies = [Counter(step for each in run for step in each) for run in steps]
        odd = (tallies[0] - tallies[1]) + (tallies[1] - tallies[0])
        when = min((step[0] for step in odd), default=None)
        if when is not None and (earliest is None or when < earliest.time):
            requests = {step[1] for step in odd if step[0] == when}
            parts = (
                replace(made, orders=[s for s in made.orders if s.order.request in requests])
                for made in (ours, theirs)
            )
            earliest = Parting(when, *parts)
    return earliest


def first_disagreement(first: RunFolder, second: RunFolder) -> Parting | None:
    """Where the agents first said different things, which may be before any order differs."""
    if not (first.runs or second.runs):
        return None
    return next((p for p in _paired(first, second) if _words(p.first) != _words(p.second)), None)


def shared_days(first: RunFolder, second: RunFolder) -> tuple[int, int] | None:
    """The instants between which both runs were trading, if there are any."""
    if not len(first.times) or not len(second.times):
        return None
    spans = [(int(run.times[0]) // DAY * DAY, int(run.times[-1])) for run in (first, second)]
    start, end = max(span[0] for span in spans), min(span[1] for span in spans)
    return (start, end) if start <= end else None


def differences(first: RunFolder, second: RunFolder) -> list[Difference]:
    """The entries of the two receipts that differ. The hashes of the data make one entry."""
    ours, theirs = dict(_flat(first.receipt)), dict(_flat(second.receipt))
    found, changed = [], []
    for name in {**ours, **theirs}:
        in_both = name in ours and name in theirs
        if ours.get(name) == theirs.get(name) or (name.startswith(_LISTED_IF_USED) and not in_both):
            continue
        if name.startswith(_HASHES):
            changed.append(name.removeprefix(_HASHES))
        else:
            found.append(Difference(name, *_contrast(ours.get(name, ""), theirs.get(name, ""))))
    if changed:
        found.append(Difference("data.hashes", f"bars of {some(changed)}", "other bars"))
    return found


def _paired(first: RunFolder, second: RunFolder) -> Iterator[Parting]:
    start, end = shared_days(first, second) or (0, -1)
    ours, theirs = ({made.time: made for made in run.decisions} for run in (first, second))
    for time in sorted(ours.keys() | theirs.keys()):
        if start <= time <= end:
            yield Parting(time, ours.get(time, Decision(time)), theirs.get(time, Decision(time)))


def _steps(story: OrderStory, end: int) -> list[tuple[int, OrderRequest, object]]:
    """An order's life up to `end`, without the ids and words that may differ between equal runs."""
    request = story.order.request
    steps: list[tuple[int, OrderRequest, object]] = [
        (story.order.time, request, story.order.verdict.allowed)
    ]
    for event in story.sequel:
        if event.time <= end:
            what = (
                (event.quantity, event.price, event.fee)
                if isinstance(event, Fill)
                else event.status
            )
            steps.append((event.time, request, what))
    return steps


def _words(decision: Decision) -> list[tuple[str, str, str]]:
    return [(run.agent, run.summary, run.error_code) for run in decision.runs]


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    else:
        yield name, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def parts_at(first: str, second: str) -> int:
    """How many characters two texts start with in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _contrast(first: str, second: str) -> tuple[str, str]:
    """Long texts, such as source code and prompts, shown around the place where they part."""
    start = max(0, parts_at(first, second) - _LONGEST_VALUE // 2)

    def shown(text: str) -> str:
        if len(text) <= _LONGEST_VALUE:
            return text
        end = start + _LONGEST_VALUE
        return (
            f"{'...' * (start > 0)}{' '.join(text[start:end].split())}{'...' * (end < len(text))}"
        )

    return shown(first), shown(second)
