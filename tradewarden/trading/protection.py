"""Putting stops and targets back: those that a plan cancelled, and those that the broker ended.

A plan that `awaits` some orders is dormant. When they have ended, it protects what they left.
"""

from collections.abc import Callable
from decimal import Decimal
from itertools import takewhile

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.clock import DAY
from tradewarden.core.events import Event, OrderUpdated, Plan, PlanStarted, Step
from tradewarden.core.money import ONE, ZERO, plain, round_to
from tradewarden.core.orders import Order, OrderRequest, is_crypto
from tradewarden.risk.snapshot import direction
from tradewarden.trading.door import Door, author_of
from tradewarden.trading.exits import (
    as_one_order,
    closes,
    family_of,
    guards_a_part,
    has_stop,
    unaccounted,
)
from tradewarden.trading.requests import market_order

_CUT_SHORT = ("canceled", "expired", "rejected")
_PASSING = {"missing_account", "market_closed"}  # denials that say nothing about the order
_LAPSE_SECS = 89 * DAY  # Alpaca ends a GTC order on its 90th day


class Protection:
    def __init__(self, door: Door, free_shares: Callable[[OrderRequest, Account], Decimal]) -> None:
        self._door, self._book, self._survey = door, door.book, door.survey
        self._free_shares = free_shares
        door.ledger.listeners.append(self.hear)

    def restore(self, plan: Plan) -> bool:
        """Place the plan's protections for the shares that remain. False if it must try again."""
        book = self._book
        # A later plan that needs the same shares free takes over their protection.
        later = takewhile(lambda other: other.id != plan.id, reversed(book.plans.values()))
        taken = {
            (step.request, step.entry_id)
            for other in later
            if not other.awaits
            for step in other.protections
        }
        for index, step in enumerate(plan.protections):
            if step.order_id not in book.orders and (step.request, step.entry_id) not in taken:
                account = self._door.fresh_account()
                # From the book, where a split that has just been booked has restated it.
                restated = book.plans[plan.id].protections[index]
                if account is None or not self._place_again(plan, restated, account):
                    return False
        self._outlast_exits(book.plans[plan.id])
        return True

    def _place_again(self, plan: Plan, step: Step, account: Account) -> bool:
        request = step.request
        if self._fill_is_unbooked(request, account):
            return False
        size = min(self._wanted(plan, step), self._free_shares(request, account))
        if (request.time_in_force != "day" or request.oco) and not is_crypto(request.symbol):
            size = round_to(size, ONE)  # brokers take fractions in simple day orders only
        if size <= ZERO:
            return True
        request, symbol = replace(request, quantity=size), request.symbol
        # With a difference the shares may have split unannounced, and the stop's price be wrong.
        trusted = is_crypto(symbol) or not unaccounted(symbol, account, self._book)
        if step.entry_id in plan.awaits and not trusted:
            self._alert(request, "the broker's position differs from ours", step.entry_id)
            return True
        order = self._send(plan, request, account, "protects what remains", step.order_id)
        if order is None:
            return False
        if order.status == "rejected" and trusted and (sale := self._if_triggered(request)):
            order = self._send(plan, sale, account, "its stop has been passed") or order
        if order.status in ("denied", "rejected"):
            self._alert(request, "an exit could not be placed again", order.id)
        return True

    def _send(
        self, plan: Plan, request: OrderRequest, account: Account, reason: str, order_id: str = ""
    ) -> Order | None:
        """None, with nothing journalled, while the broker cannot take any order."""
        door = self._door
        caller = replace(author_of(plan, deadline=0), operator=True)  # it passes a halt, too
        verdict = door.verdict(request, caller, account, counts_rate=False, counts_duplicates=False)
        if verdict.violations and all(each.code in _PASSING for each in verdict.violations):
            return None
        plan = replace(plan, deadline=self._survey.deadline(caller))  # it is never too late
        return door.place(request, verdict, caller, reason, order_id, plan)

    def _fill_is_unbooked(self, request: OrderRequest, account: Account) -> bool:
        """An exit that filled between the poll and the account would be taken off twice."""
        symbol, side = request.symbol, request.side
        gone = unaccounted(symbol, account, self._book) * direction(side)
        if gone <= ZERO or symbol in self._book.blocked:
            return False
        counted = self._survey.counted((), symbol)
        return gone <= sum(size for order, size in counted if order.request.side == side)

    def _wanted(self, plan: Plan, step: Step) -> Decimal:
        orders, request = self._book.orders, step.request
        if step.entry_id:
            return min(request.quantity, orders[step.entry_id].filled_quantity)
        unfilled = sum((orders[key].remaining for key in plan.awaits), ZERO)
        return min(request.quantity, unfilled) if plan.awaits else request.quantity

    def _if_triggered(self, request: OrderRequest) -> OrderRequest | None:
        """A broker refuses a stop that the price has passed. This is what it would have become."""
        stop, last = (
            request.stop_price or request.stop_loss_price,
            self._survey.price(request.symbol),
        )
        if stop is None or last is None or (last - stop) * direction(request.side) < ZERO:
            return None
        if request.type == "stop_limit":
            return replace(request, stop_price=None)
        return market_order(request.symbol, request.side, request.quantity)

    def _outlast_exits(self, plan: Plan) -> None:
        """An exit that still works may end unfilled. Its shares then get their stops back too."""
        book = self._book
        for symbol in dict.fromkeys(step.request.symbol for step in plan.protections):
            exits, rest = tuple(order.id for order in self._exits_of(plan, symbol)), []
            done = not plan.awaits and any(other.awaits == exits for other in book.plans.values())
            if not exits or done:  # as it can be before a crash
                continue
            for step in plan.protections:
                request, placed = step.request, book.orders.get(step.order_id)
                size = self._wanted(plan, step) - (placed.request.quantity if placed else ZERO)
                # A limit for the day must not come back on another, in the place of a stop.
                lasts = has_stop(request) or request.time_in_force == "gtc"
                if request.symbol == symbol and size > ZERO and lasts:
                    rest.append(replace(request, quantity=size))
            if rest:
                self._await(plan, exits, rest)

    def _exits_of(self, plan: Plan, symbol: str) -> list[Order]:
        """The plan's working exits. A dormant one's are those that have replaced its own."""
        book = self._book
        if not plan.awaits:
            own = (book.working.get(step.order_id) for step in plan.steps if step.size != "fixed")
            return [order for order in own if order and order.request.symbol == symbol]
        since = book.orders[plan.awaits[0]].time
        return [
            order
            for order in book.working.values()
            if order.request.symbol == symbol and order.time >= since and order.plan_id != plan.id
            if (order.plan_id or order.replaces) and order.verdict.reduces
            if not (order.parent_id or has_stop(order.request))
        ]

    def _await(
        self,
        origin: Plan,
        awaits: tuple[str, ...],
        requests: list[OrderRequest],
        entry_id: str = "",
    ) -> None:
        door = self._door
        steps = tuple(Step(door.next_id(), request, entry_id=entry_id) for request in requests)
        fresh = {"id": door.next_id(), "kind": "exit", "steps": (), "cancels": (), "bar": 0}
        plan = replace(origin, **fresh, protections=steps, awaits=awaits)
        door.ledger.record(PlanStarted(door.clock.now, plan))

    def hear(self, event: Event) -> None:
        if type(event) is not OrderUpdated or event.status not in _CUT_SHORT:
            return
        order = self._book.orders.get(event.order_id)
        if order is None or (order.author == "recovery" and event.broker_id):  # a rebuild's history
            return
        family = family_of(order, self._book)
        if self._we_cancelled(family):
            return
        if guards_a_part(order):
            self._protect_the_part(order, family)
        elif all(member.is_final for member in family):
            self._after_exits_ended(family, event.time)

    def _we_cancelled(self, family: list[Order]) -> bool:
        planned = {key for plan in self._book.plans.values() for key in plan.cancels}
        return any(
            order.id in planned or order.withdrawn_by or order.note.startswith("cancelled by")
            for order in family
        )

    def _protect_the_part(self, entry: Order, family: list[Order]) -> None:
        """The exits of an entry end with it. Splits come overnight, so this waits for the open."""
        legs = [Order("", request, "held", 0) for _, request in entry.request.legs()]
        hours = self._survey.hours
        opened = hours.around(self._door.clock.now)[0]
        origin = replace(_plan_for(entry), not_before=opened)
        self._await(origin, tuple(o.id for o in family), [as_one_order(legs)], entry.id)

    def _after_exits_ended(self, family: list[Order], time: int) -> None:
        """A lapsed exit is renewed. Any other may have been ended on purpose, so it only alerts."""
        head = family[0]
        has_legs = head.request.order_class in ("bracket", "oto")
        exits = family[1:] if has_legs else family
        reached_broker = head.broker_id or not (
            head.status == "rejected" or head.verdict.needs_approval
        )
        if not exits or (has_legs and head.status != "filled") or not reached_broker:
            return
        request = as_one_order(exits)
        if request.quantity <= ZERO or not closes(request, self._book):
            return
        if time - head.time >= _LAPSE_SECS:
            self._await(_plan_for(head), (exits[0].id,), [request])
        elif has_stop(request) and (request.time_in_force == "gtc" or head.status == "rejected"):
            self._alert(request, "the broker ended its stop", exits[-1].id)

    def _alert(self, request: OrderRequest, why: str, order_id: str) -> None:
        shares = f"{plain(request.quantity):f} {request.symbol}"
        text = f"{shares} lost their protection: {why}; see order {order_id}"
        self._door.ledger.note("alert", text, code="unprotected", order_id=order_id)


def _plan_for(order: Order) -> Plan:
    return Plan("", "exit", order.author, "the broker ended its exits", 0, agents=order.agents)
