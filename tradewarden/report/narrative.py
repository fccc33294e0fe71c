"""The story of an order and of an agent's run, as lines for a page or the terminal."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

import msgspec

from tradewarden.agents.records import RunSummary, ToolCall, Trace
from tradewarden.core.events import Fill
from tradewarden.core.orders import Verdict
from tradewarden.report import wording
from tradewarden.report.figures import count, moment, quantity, spend
from tradewarden.report.history import OrderStory

_ROUTINE = frozenset({"unknown", "open", "held", "partially_filled", "filled"})
_STEPS = {"unknown": "Sent", "pending_cancel": "Cancel", "pending_approval": "Waiting"}


class Told(NamedTuple):
    """A labelled text. It is foreign text still: pass it through `figures.excerpt`."""

    label: str
    text: str
    tone: str = ""


def order_lines(story: OrderStory, zone: tzinfo) -> Iterator[Told]:
    order = story.order
    asked = f"by {order.author or 'strategy'} at {moment(order.time, zone)}"
    yield Told("Asked", f"{asked}: {wording.proposal(order)}")
    if order.parent_id:
        yield Told("Goes with", order.parent_id)
    else:
        if order.reason:
            yield Told("Reason", order.reason)
        yield from _gate_lines("Gate", order.verdict)
        if order.verdict.needs_approval:
            waited = order.status == "pending_approval"
            yield Told("Approval", "Needed from a person" if waited else "Automatic in a backtest")
        if order.note:
            yield Told("Note", order.note)
    for event in story.sequel:
        if isinstance(event, Fill):
            yield Told("Fill", f"{wording.filled(event)} on {moment(event.time, zone)}")
            continue
        if event.note or event.status not in _ROUTINE:
            label = _STEPS.get(event.status) or wording.status_name(event.status).capitalize()
            if event.verdict and not event.resent:
                label = "Approved"
            when = moment(event.time, zone)
            yield Told(label, f"{when}: {event.note}" if event.note else when)
        if event.verdict:
            yield from _gate_lines("Gate again", event.verdict)


def _gate_lines(label: str, verdict: Verdict) -> Iterator[Told]:
    for violation in verdict.violations:
        yield Told(label, f"Denied by {violation.code}: {violation.message}", "warn")
    if verdict.violations:
        if verdict.max_quantity:
            yield Told(label, f"Up to {quantity(verdict.max_quantity)} would have passed")
        return
    words = "Allowed"
    if verdict.reduces:
        words += "; it only reduces a position"
    if verdict.not_applied:
        words += f"; no data to apply {', '.join(verdict.not_applied)}"
    yield Told(label, words)


def run_facts(run: RunSummary) -> str:
    """Such as "openai/gpt-6-luna, 3 tool calls, 4,210 tokens, $0.0006"."""
    facts = [run.model, count(len(run.tool_calls), "tool call")]
    if run.usage.total_tokens:
        facts += [count(run.usage.total_tokens, "token"), spend(run_cost(run))]
    return ", ".join(facts + ["replayed"] * run.cache_hit)


def run_cost(run: RunSummary) -> float:
    """What the run costs when nothing is replayed."""
    return run.cost_usd + run.replayed_cost_usd


def run_outcome(run: RunSummary) -> Iterator[Told]:
    if run.error:
        yield Told("Failed", run.error, "bad")
    if run.summary:
        yield Told("Outcome" if run.error else "Said", run.summary)
    for warning in run.warnings:
        yield Told("Warning", warning.message, "warn")


def run_inputs(trace: Trace) -> list[Told]:
    """The task, and the research or other context that the strategy handed over."""
    context = trace.context
    given = context if isinstance(context, dict) else {"context": context} if context else {}
    task = [Told("task", trace.task)] if trace.task else []
    return task + [Told(str(name), _as_text(value)) for name, value in given.items()]


def call_text(call: ToolCall) -> str:
    """Such as `market_last_price(symbol="SPY")`."""
    if not isinstance(call.arguments, dict):
        return f"{call.name}({_as_text(call.arguments)})"
    given = [f"{name}={_json(v)}" for name, v in call.arguments.items() if v is not None]
    return f"{call.name}({', '.join(given)})"


def result_text(call: ToolCall) -> str:
    if call.result is None:
        return "It did not run."
    try:
        return msgspec.json.format(call.result, indent=0)  # spaces let a line wrap
    except msgspec.DecodeError:
        return call.result


def _as_text(value: object) -> str:
    """Notes nested in lists and objects read as prose; anything else stays JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and any(isinstance(item, str) for item in value.values()):
        return "\n".join(f"{name}: {_as_text(item)}" for name, item in value.items())
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return "\n\n".join(map(_as_text, value))
    return _json(value)


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
