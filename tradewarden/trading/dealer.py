"""Turns what a caller wants into a journalled order or plan. Callers hold the desk's lock."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.authority import Caller
from tradewarden.core.events import Plan, Step
from tradewarden.core.money import ZERO, Number
from tradewarden.core.orders import Order, OrderRequest, Verdict, opposite
from tradewarden.risk.form import is_sane, sane_numbers
from tradewarden.risk.snapshot import direction, worst_price
from tradewarden.trading.changes import changed_request, why_unchangeable
from tradewarden.trading.door import NOT_STARTED, Door, denial
from tradewarden.trading.exits import guards_a_part, in_flight, in_the_way, with_family
from tradewarden.trading.plans import Plans
from tradewarden.trading.rebalance import check_legs, plan_legs
from tradewarden.trading.requests import market_order, on_ticks, with_quantity


class Dealer:
    """Nothing here waits: a plan that is returned may still have steps to send."""

    def __init__(self, door: Door, plans: Plans) -> None:
        self._door, self._plans, self._book, self._survey = door, plans, door.book, door.survey

    def judge(
        self, request: OrderRequest, caller: Caller
    ) -> tuple[OrderRequest, Verdict, list[Order]]:
        """The exact request, its verdict, and what an exit would cancel first."""
        door = self._door
        if not door.is_open:
            return request, NOT_STARTED, []
        account, request = door.fresh_account(), self._prepare(request)
        if request.symbol not in self._book.working_in:
            return request, door.verdict(request, caller, account), []
        verdict, blockers = self._clearing_the_way(request, caller, account)
        closable = -self._book.owned(request.symbol) * direction(request.side)
        if verdict.violations and closable > ZERO and is_sane(request.quantity):
            # What an exit cancels depends on its size, so each size is tried in its own right.
            sizes = (closable, verdict.max_quantity or ZERO)
            passing = (
                size
                for size in sizes
                if ZERO < size < request.quantity
                and self._clearing_the_way(
                    replace(request, quantity=size, notional=None), caller, account
                )[0].allowed
            )
            verdict = replace(verdict, max_quantity=next(passing, ZERO))
        return request, verdict, blockers

    def submit(self, request: OrderRequest, caller: Caller, reason: str) -> Order | Plan:
        request, verdict, blockers = self.judge(request, caller)
        if blockers and verdict.allowed and not self._door.waits(verdict):
            step = Step(self._door.next_id(), request, "reduce")
            return self._plans.start("exit", [step], blockers, caller, reason)
        return self._door.place(request, verdict, caller, reason)

    def cancel(self, order: Order, caller: Caller) -> Verdict:
        verdict = self._check_cancel(order, caller)
        if verdict.allowed and guards_a_part(order):
            self._plans.start("exit", [], with_family([order], self._book), caller, "")
        elif verdict.allowed:
            self._door.cancel(order, caller.name)
        return verdict

    def modify(
        self, order: Order, changes: Mapping[str, Number | None], caller: Caller, reason: str
    ) -> Order | Plan:
        door, book = self._door, self._book
        account = door.fresh_account()
        family = with_family([order], book) if order.id in book.working else [order]
        whole = self._prepare(changed_request(order, family, changes))
        filled = sum(member.filled_quantity for member in family)
        rest = replace(whole, quantity=whole.quantity - filled) if filled else whole
        reason = reason or f"replaces {order.id}"
        if why := why_unchangeable(order, family, book):
            verdict = denial("not_working", f"{order.id} cannot be changed: {why}")
        else:
            verdict = door.verdict(rest, caller, account, [member.id for member in family])
        waits = door.waits(verdict) and (caller.staged or family[0].status != "pending_approval")
        if waits and filled:
            why = "it has filled in part and the change needs approval; cancel it and order anew"
            verdict = denial("not_working", f"{order.id} cannot be changed: {why}")
        if waits or not verdict.allowed:
            return door.place(rest, verdict, caller, reason, replaces=family[0].id)
        step = Step(door.next_id(), whole, "reduce" if verdict.reduces else "fixed")
        return self._plans.start("change", [step], family, caller, reason)

    def close(
        self, symbol: str, caller: Caller, reason: str, *, cancel_entries: bool
    ) -> Order | Plan | None:
        door, book, owned = self._door, self._book, self._book.owned(symbol)
        request = market_order(symbol, "sell" if owned >= ZERO else "buy", abs(owned))
        mine = book.working_orders(symbol)
        leaving = [o for o in mine if owned and in_flight(o) and o.request.side == request.side]
        request = replace(request, quantity=request.quantity - sum(o.remaining for o in leaving))
        if cancel_entries:
            cancels = [order for order in mine if order not in leaving]
        else:
            cancels = in_the_way(request, book, self._survey) if mine else []
        if request.quantity > ZERO:
            account, ids = self._survey.account(), [order.id for order in cancels]
            if free := self._plans.free_shares(request, account, ids):
                request = replace(request, quantity=free)
            verdict = door.verdict(request, caller, account, ids, counts_duplicates=False)
            if not (cancels and verdict.allowed) or door.waits(verdict):
                return door.place(request, verdict, caller, reason)
        elif not cancels or not self._check_cancel(cancels[0], caller).allowed:
            return leaving[-1] if leaving else None
        else:  # whatever the entries fill before their cancels land is closed too
            side = request.side if owned else opposite(cancels[0].request.side)
            request = market_order(symbol, side, ZERO)
        step = Step(door.next_id(), request, "close")
        return self._plans.start("exit", [step], cancels, caller, reason)

    def rebalance(
        self, weights: Mapping[str, Decimal], caller: Caller, reason: str, *, whole_shares: bool
    ) -> list[Order] | Plan:
        door, book = self._door, self._book
        account = door.fresh_account()
        legs = plan_legs(door, weights, account, whole_shares=whole_shares)
        verdicts, cancels = check_legs(door, legs, caller, account)
        if not door.is_open:
            verdicts = [NOT_STARTED] * len(legs)
        elif self._plans.active() or any(in_flight(order) for order in book.working.values()):
            verdicts = [denial("orders_in_flight", "earlier orders have yet to finish")] * len(legs)
        if not all(verdict.allowed for verdict in verdicts):
            other = denial("plan_denied", "another order of this rebalance was denied")
            verdicts = [other if verdict.allowed else verdict for verdict in verdicts]
        if caller.staged or (legs and not verdicts[0].allowed):
            pairs = zip(legs, verdicts, strict=True)
            return [door.place(leg.request, verdict, caller, reason) for leg, verdict in pairs]
        if not legs and not (cancels and self._check_cancel(cancels[0], caller).allowed):
            return []
        steps = [
            Step(door.next_id(), leg.request, "reduce" if leg.reduces else "fixed") for leg in legs
        ]
        return self._plans.start("rebalance", steps, cancels, caller, reason)

    def _prepare(self, request: OrderRequest) -> OrderRequest:
        """Prices onto ticks, and a notional into a quantity."""
        if (request.notional is None and not request.has_prices) or sane_numbers(request):
            return request
        if (asset := self._survey.asset(request.symbol)) is None:
            return request
        request = on_ticks(request, asset)
        if request.notional is not None and (last := self._survey.price(request.symbol)):
            price = worst_price(request, last, self._survey.costs)
            return with_quantity(request, asset, price, self._book.owned(request.symbol))
        return request

    def _clearing_the_way(
        self, request: OrderRequest, caller: Caller, account: Account | None
    ) -> tuple[Verdict, list[Order]]:
        blockers = in_the_way(request, self._book, self._survey)
        return self._door.verdict(request, caller, account, [o.id for o in blockers]), blockers

    def _check_cancel(self, order: Order, caller: Caller) -> Verdict:
        door = self._door
        if order.id not in self._book.working:
            return denial("not_working", f"{order.id} is {order.status} and cannot be cancelled")
        if not door.is_open:
            verdict = NOT_STARTED
        elif caller.staged:
            verdict = denial("permission", "its orders wait for a person, and a cancel cannot")
        else:
            snapshot = self._survey.snapshot(order.request, caller, None)
            verdict = door.gate.check_cancel(order.request, snapshot)
        if not verdict.allowed:
            text = f"{caller.name} may not cancel {order.id}: {verdict.violations[0].message}"
            door.ledger.note("cancel_denied", text, order_id=order.id, run_id=caller.run_id)
        return verdict
