"""Warnings: what about a finished run should make a reader look twice."""

import re
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import shorten
from tradewarden.agents.records import RunWarning, ToolCall
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.core.orders import Order

_NOT_EVIDENCE = ("account_", "orders_", "risk_", "memory_write", "notify")
_MOMENT = re.compile(
    r"(?<!\d)\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
)
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_CLAIM = re.compile(
    rf"\b(?i:(?P<verb>bought|purchased|sold|shorted))\s+(?:(?P<quantity>{_NUMBER})\s+)?"
    rf"(?:(?:more )?(?:shares?|units?)\s+(?:of\s+)?)?(?P<symbol>[A-Z][A-Z./-]*[A-Z]|[A-Z]\b)"
    rf"(?:\s+(?:shares?|units?))?(?:\s+(?:at|@)\s*\$?(?P<price>{_NUMBER}))?"
)
_FILLED = re.compile(r"(?i)\b(?:filled|executed)\b")
_NOT_A_CLAIM = re.compile(
    r"(?i)\b(?:no|not|never|nothing|none|if|would|could|will|once|until|when|already|earlier"
    r"|previous(?:ly)?|yesterday|ago|last|partially)\b|n't\b|\d{4}-\d\d-\d\d"
)
_PRICE_TOLERANCE = Decimal("0.005")


def tool_warnings(
    conversation: Conversation, toolbox: Toolbox, now: datetime
) -> Iterator[RunWarning]:
    calls = conversation.calls
    if not calls and toolbox.offered and conversation.answer is not None:
        yield RunWarning("no_tool_calls", "the agent answered without calling a tool")
    for call in calls:
        tool = toolbox.get(call.name)
        if call.error and call.error != "denied":
            yield RunWarning("tool_error", shorten(f"{call.name} failed: {call.result}", 300))
        elif tool and tool.origin != "builtin":  # built-in reads cannot see the future
            text = call.result or ""
            text += "".join(whole for name, whole in conversation.stored.items() if name in text)
            if late := _first_moment_after(text, now):
                message = f"{call.name} returned {late}, which is after {now.isoformat()}"
                yield RunWarning("future_dated_data", message)


def _first_moment_after(text: str, now: datetime) -> str | None:
    for written in dict.fromkeys(_MOMENT.findall(text)):
        try:
            moment = datetime.fromisoformat(written)
            if (moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)) > now:
                return str(written)
        except (ValueError, OverflowError):
            continue
    return None


def lacks_evidence(conversation: Conversation, toolbox: Toolbox) -> bool:
    """Whether the first order tool was called before the model had seen any evidence."""

    def is_evidence(call: ToolCall) -> bool:
        return not call.error and not call.name.startswith(_NOT_EVIDENCE)

    for step in conversation.steps:
        if any((tool := toolbox.get(c.name)) and tool.effect == "trade" for c in step.calls):
            return True
        if any(map(is_evidence, step.calls)):
            return False
    return False


def says_more(context: Any, settings: Any) -> bool:
    """Whether a context holds anything but the strategy's own settings, such as research."""
    return not {*_leaves(context)} <= {None, "", *_leaves(settings)}


def _leaves(plain: Any) -> Iterator[Any]:
    if isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            yield from _leaves(item)
    else:
        yield plain


def false_claims(
    summary: str,
    orders: Sequence[Order],
    symbols: Container[str] | None,
    unknown_ids: Sequence[str],
) -> Iterator[RunWarning]:
    """Where a trading agent's words and the ledger disagree. `orders` are those that it handled."""
    faults = [f"it names order {order_id}, which the ledger lacks" for order_id in unknown_ids]
    filled = [order for order in orders if order.filled_quantity]
    for sentence in _SENTENCE_END.split(summary):
        if _NOT_A_CLAIM.search(sentence):
            continue
        claims = [
            claim
            for claim in _CLAIM.finditer(sentence)
            if not symbols or claim["symbol"] in symbols
        ]
        faults += [fault for claim in claims if (fault := _check_claim(claim, filled))]
        if not claims and not filled and _FILLED.search(sentence) and "order" in sentence.lower():
            faults.append("it says that an order filled, and none did")
    for fault in dict.fromkeys(faults):
        yield RunWarning("summary_mismatch", f"the summary differs from the ledger: {fault}")


def _check_claim(claim: re.Match[str], filled: Sequence[Order]) -> str | None:
    side = "buy" if claim["verb"].lower() in ("bought", "purchased") else "sell"
    same = [o for o in filled if (o.request.symbol, o.request.side) == (claim["symbol"], side)]
    said = f"it says {claim[0]!r}"
    if not same:
        return f"{said}, and no such order filled"
    quantity = sum((order.filled_quantity for order in same), Decimal(0))
    price = sum(order.filled_value for order in same) / quantity
    if claim["quantity"]:
        stated = Decimal(claim["quantity"].replace(",", ""))
        rounding = Decimal(1).scaleb(-len(claim["quantity"].partition(".")[2]))
        if all(abs(stated - q) >= rounding for q in (quantity, *(o.filled_quantity for o in same))):
            return f"{said}, and {quantity} filled"
    if claim["price"]:
        stated = Decimal(claim["price"].replace(",", ""))
        prices = (price, *(order.filled_value / order.filled_quantity for order in same))
        if all(abs(stated / actual - 1) > _PRICE_TOLERANCE for actual in prices):
            return f"{said}, and the fill was at {price:.2f}"
    return None
