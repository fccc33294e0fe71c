"""What a backtest decided and what its agents saw, for the look-ahead check to compare."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from tradewarden.agents.encoding import shorten, to_json
from tradewarden.agents.records import Trace
from tradewarden.core.events import Event, OrderProposed, OrderUpdated
from tradewarden.core.orders import Order
from tradewarden.report.comparison import parts_at

_SHOWN = 160


class Key(NamedTuple):
    time: int
    run_id: str  # empty for an order
    number: int


class Decision(NamedTuple):
    what: str
    content: str


Decisions = dict[Key, Decision]


def collect(events: Iterable[Event], traces: Iterable[Trace]) -> Decisions:
    """Every order and cancel that was asked for, and all that an agent was shown.

    What the broker did is left out: it is stamped within a bar, and needs the whole of that bar.
    """
    found: Decisions = {}
    counts: Counter[int] = Counter()
    for event in events:
        if isinstance(event, OrderProposed):
            content = _describe(event.order)
        elif isinstance(event, OrderUpdated) and event.status == "pending_cancel":
            content = f"cancel {event.order_id}"
        else:
            continue
        counts[event.time] += 1
        found[Key(event.time, "", counts[event.time])] = Decision("the order", content)
    for trace in traces:
        for number, shown in enumerate(_shown_to(trace)):
            found[Key(trace.run.time, trace.run.run_id, number)] = shown
    return found


def first_difference(
    one: Decisions, other: Decisions, until: int, names: tuple[str, str]
) -> tuple[int, str] | None:
    """The earliest time up to `until` at which two runs part, and how. `names` label the runs."""
    keys = sorted(key for key in {*one, *other} if key.time <= until)
    differing = [key for key in keys if one.get(key) != other.get(key)]
    if not differing:
        return None
    time = differing[0].time
    then = [key for key in differing if key.time == time]
    of_agents = [key for key in then if key.run_id]
    in_both = [key for key in of_agents if key in one and key in other]
    of_orders = [key for key in then if not key.run_id]
    lines = []
    for key in (in_both or of_agents)[:1] + of_orders[:1]:
        contents = [run[key].content if key in run else "none" for run in (one, other)]
        skip = parts_at(*contents) - _SHOWN // 2 if key.run_id else 0
        lines.append(f"  {(one.get(key) or other[key]).what}")
        for name, content in zip(names, contents, strict=True):
            shown = f"...{content[skip:]}" if skip > 0 else content
            lines.append(f"    {name}: {shorten(' '.join(shown.split()), _SHOWN)}")
    return time, "\n".join(lines)


def _describe(order: Order) -> str:
    request = order.request
    terms = msgspec.to_builtins(request)
    more = [f"{name} {terms[name]}" for name in terms if name not in ("symbol", "side", "quantity")]
    headline = f"{request.side} {request.quantity} {request.symbol}"
    return ", ".join(filter(None, (headline, *more, f"by {order.author}", order.reason)))


def _shown_to(trace: Trace) -> Iterator[Decision]:
    agent = trace.run.agent
    yield Decision(f"the prompt of {agent}", f"{trace.system_prompt}\n{trace.prompt}")
    for call in trace.calls:
        what = f"the result of {call.name} {shorten(to_json(call.arguments), 80)}, for {agent}"
        yield Decision(what, call.result or "")
    yield Decision(f"the answer of {agent}", trace.run.error_code or trace.text)
