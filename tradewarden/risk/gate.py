"""The gate: runs every rule that applies to an order, and fails closed."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import astuple, replace

from tradewarden.core.money import ONE, ZERO, round_to
from tradewarden.core.orders import OrderRequest, Verdict, Violation, is_crypto
from tradewarden.core.text import redact
from tradewarden.risk import conduct, form, sizing
from tradewarden.risk.snapshot import Proposal, Snapshot, reducible, worst_price

# A user's rule may return a plain sentence; its code is then the function's name.
Rule = Callable[[Proposal, Snapshot], Violation | str | None]

FOR_CANCELS: tuple[Rule, ...] = (conduct.permission, conduct.halted, conduct.superseded)
FOR_ANY_NUMBERS: tuple[Rule, ...] = (
    *FOR_CANCELS,
    conduct.market_closed,
    conduct.tradable,
    form.missing_account,
)
FOR_ALL: tuple[Rule, ...] = (
    *FOR_ANY_NUMBERS,
    conduct.duplicate,
    form.lot_size,
    form.self_cross,
)
FOR_ORDERS_WITH_PRICES: tuple[Rule, ...] = (form.tick_size, form.price_collar_pct, form.order_class)
FOR_ENTRIES: tuple[Rule, ...] = (
    conduct.symbols,
    conduct.reduce_only,
    conduct.unreconciled,
    conduct.max_daily_loss_pct,
    conduct.max_drawdown_pct,
    conduct.max_orders_per_minute,
    conduct.max_orders_per_day,
    form.not_ours,
    form.allow_short,
    form.crosses_zero,
    form.shares_reserved,
    form.missing_price,
    form.max_price_age_seconds,
)
FOR_PRICED_ENTRIES: tuple[Rule, ...] = (
    sizing.max_order_notional,
    sizing.max_position_pct,
    sizing.max_gross_exposure_pct,
    sizing.cash,
    sizing.max_volume_pct,
)

_MISSING = ("missing_account", "missing_price")
_ENTRY, _EXIT = Verdict(), Verdict(reduces=True)
_UNMEASURED = Verdict(not_applied=("max_volume_pct",))


class Gate:
    def __init__(self, user_rules: Iterable[Rule] = ()) -> None:
        self._user_rules = tuple(user_rules)

    def check(self, request: OrderRequest, snap: Snapshot) -> Verdict:
        """The verdict on `request` exactly as it stands. Nothing is resized, and nothing raises."""
        try:
            if insane := form.sane_numbers(request):
                others = _run(FOR_ANY_NUMBERS, Proposal(*astuple(request)), snap)
                return Verdict((insane, *others), ZERO)
            order = _propose(request, snap)
            if violations := self._violations(order, snap):
                largest = self._largest(request, violations, snap)
                return Verdict(tuple(violations), largest, order.reduces)
            return _allow(order, snap)
        except Exception as error:
            return Verdict((_failure("the gate", error),), ZERO)

    def check_cancel(self, request: OrderRequest, snap: Snapshot) -> Verdict:
        order = replace(Proposal(*astuple(request)), reduces=True)
        return Verdict(tuple(_run(FOR_CANCELS, order, snap)))

    def _violations(self, order: Proposal, snap: Snapshot) -> list[Violation]:
        found = _run(FOR_ALL, order, snap)
        if order.has_prices:
            found += _run(FOR_ORDERS_WITH_PRICES, order, snap)
        if not order.reduces:
            found += _run(FOR_ENTRIES, order, snap)
            if not found or not any(violation.code in _MISSING for violation in found):
                found += _run(FOR_PRICED_ENTRIES, order, snap)
        if self._user_rules and not (snap.caller.operator and order.reduces):
            found += _run(self._user_rules, order, snap)
        return found

    def _largest(self, request: OrderRequest, found: list[Violation], snap: Snapshot) -> Decimal:
        """The largest quantity that passes, in whole shares if whole shares were asked for."""
        whole = (
            request.notional is None
            and not is_crypto(request.symbol)
            and not request.quantity % ONE
        )
        lot = ONE if whole or snap.asset is None else snap.asset.lot
        bounds = [v.max_quantity for v in found if v.max_quantity is not None]
        free = reducible(request.side, snap.owned, snap.held, snap.working)
        bound = max(min(bounds, default=ZERO), ZERO)
        for quantity in sorted({round_to(bound, lot), round_to(bound, ONE), free}, reverse=True):
            if ZERO < quantity < request.quantity:
                smaller = _propose(replace(request, quantity=quantity, notional=None), snap)
                if not self._violations(smaller, snap):
                    return quantity
        return ZERO


def _propose(request: OrderRequest, snap: Snapshot) -> Proposal:
    price = ZERO if snap.price is None else worst_price(request, snap.price, snap.costs)
    reduces = bool(snap.owned) and ZERO < request.quantity <= reducible(
        request.side, snap.owned, snap.held, snap.working
    )
    fields: tuple[Any, ...] = (*astuple(request), price, price * request.quantity, reduces)
    return Proposal(*fields)


def _allow(order: Proposal, snap: Snapshot) -> Verdict:
    if order.reduces:
        verdict, threshold = _EXIT, None
    else:
        unmeasured = snap.average_volume is None and snap.policy.max_volume_pct is not None
        verdict = _UNMEASURED if unmeasured else _ENTRY
        threshold = snap.policy.approval_above_notional
    if snap.caller.staged or (threshold is not None and order.value > threshold):
        return replace(verdict, needs_approval=True, value=round(order.value, 2) or None)
    return verdict


def _run(rules: Sequence[Rule], order: Proposal, snap: Snapshot) -> list[Violation]:
    found = []
    for rule in rules:
        try:
            answer = rule(order, snap)
        except Exception as error:
            answer = _failure(f"rule {_name(rule)}", error)
        if answer is not None:
            found.append(_as_violation(answer, rule))
    return found


def _as_violation(answer: object, rule: Rule) -> Violation:
    if isinstance(answer, Violation):
        return answer
    if isinstance(answer, str):
        return Violation(_name(rule), redact(answer))
    return Violation("rule_error", f"rule {_name(rule)} returned {answer!r}; return None to allow")


def _name(rule: Rule) -> str:
    return getattr(rule, "__name__", type(rule).__name__)


def _failure(what: str, error: Exception) -> Violation:
    return Violation("rule_error", redact(f"{what} failed: {type(error).__name__}: {error}"))
