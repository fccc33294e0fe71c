"""Putting stops and targets back: those that a plan cancelled, and those that the broker ended.

A plan that `awaits` some orders is dormant. As they end, it protects what they left.
"""

from collections.abc import Callable, Container, Mapping
from decimal import Decimal

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.authority import OPERATOR, Caller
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
    with_family,
)

_CUT_SHORT = ("canceled", "expired", "rejected")
_REFUSED = ("denied", "rejected")
_PASSING = {"missing_account", "market_closed"}  # denials that say nothing about the order
_LAPSE_SECS = 89 * DAY  # Alpaca ends a GTC order on its 90th day


class Protection:
    def __init__(
        self,
        door: Door,
        free_shares: Callable[[OrderRequest, Account], Decimal],
        clear_away: Callable[[list[Order], Caller, str], None],
    ) -> None:
        self._door, self._book, self._survey = door, door.book, door.survey
        self._free_shares, self._clear_away = free_shares, clear_away
        door.ledger.listeners.append(self.hear)

    def restore(self, plan: Plan, symbols: Container[str]) -> bool:
        """Protect the shares that remain in `symbols`. False if it must be tried again."""
        finished = True
        sales = {step.order_id: step.request.symbol for step in plan.steps if step.size != "fixed"}
        for symbol, indexes in self._still_to_restore(plan, symbols, sales).items():
            exits = self._exits(plan, symbol, sales)  # first, as one may end meanwhile
            for index in indexes:
                if plan.protections[index].order_id in self._book.orders:
                    continue
                if (account := self._door.fresh_account()) is None:
                    return False
                if not self._place_again(plan, index, account):
                    finished = False
                    break
            else:
                self._outlast_exits(self._book.plans[plan.id], indexes, exits)
        return finished

    def _still_to_restore(
        self, plan: Plan, symbols: Container[str], sales: Mapping[str, str]
    ) -> dict[str, list[int]]:
        """By symbol, the indexes of the protections that no later plan has taken over."""
        taken, handed_over = set[tuple[OrderRequest, str]](), set[str]()
        for later in reversed(self._book.plans.values()):
            if later.id == plan.id:
                break
            if not later.awaits:  # it needs the same shares free
                taken.update((step.request, step.entry_id) for step in later.protections)
            elif later.awaits[0] in sales:
                handed_over.add(sales[later.awaits[0]])
        found: dict[str, list[int]] = {}
        for index, step in enumerate(plan.protections):
            symbol = step.request.symbol
            is_taken = symbol in handed_over or (step.request, step.entry_id) in taken
            if symbol in symbols and not is_taken:
                found.setdefault(symbol, []).append(index)
        return found

    def _place_again(self, plan: Plan, index: int, account: Account) -> bool:
        # From the book, where a split that has just been booked has restated it.
        step = self._book.plans[plan.id].protections[index]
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
        if self._entries_against(request):
            if not self._make_way_for(request) or (after := self._door.fresh_account()) is None:
                return False
            return self._place_again(plan, index, after)
        order = self._send(plan, request, account, "protects what remains", step.order_id)
        if order is None:
            return False
        if order.status == "rejected" and trusted and (sale := self._if_triggered(request)):
            order = self._send(plan, sale, account, "its stop has been passed") or order
        elif order.status in _REFUSED and trusted and request.stop_loss_price:
            stop = replace(request.legs()[-1][1], oco=False)
            if self._make_way_for(stop):
                order = self._send(plan, stop, account, "its target was refused") or order
        if order.status in _REFUSED:
            self._alert(request, "an exit could not be placed again", order.id)
        return True

    def _entries_against(self, request: OrderRequest) -> list[Order]:
        """Our orders beside which a broker would refuse this stop, as a wash trade."""
        if not has_stop(request):
            return []
        return [
            order
            for order, _ in self._survey.counted((), request.symbol)
            if request.crosses(order.request) and order.status != "pending_approval"
            if not order.withdrawn_by
        ]

    def _make_way_for(self, stop: OrderRequest) -> bool:
        """A stop outranks the entries against it. Cancel them, and return whether they are gone."""
        book = self._book
        if unasked := [o for o in self._entries_against(stop) if not book.plans_to_cancel(o)]:
            caller = replace(OPERATOR, name="gate")
            self._clear_away(with_family(unasked, book), caller, "it stood in the way of a stop")
        return not self._entries_against(stop)

    def _send(
        self, plan: Plan, request: OrderRequest, account: Account, reason: str, order_id: str = ""
    ) -> Order | None:
        """None, with nothing journalled, while the broker cannot take any order."""
        door = self._door
        caller = replace(author_of(plan, deadline=0), operator=True)  # it passes a halt, too
        verdict = door.verdict(request, caller, account, counts_rate=False, counts_duplicates=False)
        if verdict.violations and all(each.code in _PASSING for each in verdict.violations):
            return None
        # It is never too late, and as it is no new decision it waits for no decision time.
        plan = replace(plan, deadline=self._survey.deadline(caller), not_before=door.clock.now)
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
        stop = request.stop_price or request.stop_loss_price
        last = self._survey.price(request.symbol)
        if stop is None or last is None or (last - stop) * direction(request.side) < ZERO:
            return None
        if request.type == "stop_limit":
            return replace(request, stop_price=None)
        return OrderRequest(request.symbol, request.side, request.quantity, request.time_in_force)

    def _outlast_exits(self, plan: Plan, indexes: list[int], exits: tuple[str, ...]) -> None:
        """An exit that still works may end unfilled. Its shares then get their stops back too."""
        if not exits:
            return
        rest = []
        for step in (plan.protections[index] for index in indexes):
            request, placed = step.request, self._book.orders.get(step.order_id)
            size = self._wanted(plan, step) - (placed.request.quantity if placed else ZERO)
            # A limit for the day must not come back on another, in the place of a stop.
            if size > ZERO and (has_stop(request) or request.time_in_force == "gtc"):
                rest.append(replace(request, quantity=size))
        if rest:
            self._await(replace(plan, not_before=0), exits, rest)

    def _exits(self, plan: Plan, symbol: str, sales: Container[str]) -> tuple[str, ...]:
        """Which of the plan's `sales` still work; for a dormant plan, what has replaced its own."""
        working = self._book.working_orders(symbol)
        if not plan.awaits:
            return tuple(order.id for order in working if order.id in sales)
        since = self._book.orders[plan.awaits[0]].time
        return tuple(
            order.id
            for order in working
            if order.time >= since and order.plan_id != plan.id
            if (order.plan_id or order.replaces) and order.verdict.reduces
            if not (order.parent_id or has_stop(order.request))
        )

    def _await(
        self,
        origin: Plan,
        awaits: tuple[str, ...],
        requests: list[OrderRequest],
        entry_id: str = "",
    ) -> None:
        door = self._door
        steps = tuple(Step(door.spare_id(), request, entry_id=entry_id) for request in requests)
        fresh = {"id": door.spare_id(), "kind": "exit", "steps": (), "cancels": (), "bar": 0}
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
        asked = any(order.withdrawn_by or order.note.startswith("cancelled by") for order in family)
        return asked or any(map(self._book.plans_to_cancel, family))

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
