"""Reconciliation, and the operator's answers to what it finds. Orders go only through the desk."""

from decimal import Decimal

from tradewarden.core.authority import OPERATOR, acting_as
from tradewarden.core.errors import InputError, RunError
from tradewarden.core.events import EntriesBlocked, OrderUpdated
from tradewarden.core.money import ZERO, plain
from tradewarden.core.orders import Order, Side, clean_symbol
from tradewarden.trading.comparison import EVERYTHING, Comparison
from tradewarden.trading.desk import Desk
from tradewarden.trading.exits import in_flight
from tradewarden.trading.reading import Position, Reading
from tradewarden.trading.rebuild import family_id

_SETTLE_SECS = 2  # a broker's positions can trail its orders by a moment


class Reconciler:
    """Any thread may call it. A broker's errors pass through, and then nothing may be traded."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._book, self._clock = desk, desk.book, desk.clock
        self._comparison = Comparison(desk)

    def run(self) -> None:
        """For start-up, each wake and the timer. A difference counts only if it outlasts a wait."""
        suspects = self._compare({}, poll=False)
        if suspects and not self._clock.wait_until(lambda: not self._compare({}), _SETTLE_SECS):
            self._compare(suspects)

    def adopt(self, symbol: str, by: str = "operator") -> str:
        """Make the account's whole position in `symbol` ours to trade. Returns what was done."""
        symbol = clean_symbol(symbol)
        with self._desk.lock:
            reading, position = self._at_rest(symbol)
            extra = position.held - position.ours
            if not position.held or not extra:
                whose = "all of it is ours already" if position.held else "the account holds none"
                raise InputError(f"there is no {symbol} to adopt: {whose}")
            if extra * position.held < ZERO:
                raise InputError(f"the account holds less {symbol} than our books; use resolve")
            price = reading.account.positions[symbol].average_price
            self._comparison.adjust("adopted", symbol, extra, price)
            return self._agree(reading, symbol, position, f"{by} adopted {plain(extra):f} {symbol}")

    def resolve(self, target: str, by: str = "operator") -> str:
        """Accept the broker's word on an order, on a symbol, or for "*" on another deployment."""
        name = target.strip().upper()
        with self._desk.lock:
            if order := self._book.orders.get(target.strip()):
                return self._resolve_order(order, by)
            if name not in self._book.blocked:
                waiting = [o.id for o in self._book.working.values() if o.status == "unknown"]
                choices = ", ".join([*self._book.blocked, *waiting]) or "nothing"
                raise InputError(f"{target!r:.200} needs no resolving; what does: {choices}")
            if name == EVERYTHING:
                self._compare({})  # so that what is there now is not new next time
                self._desk.record(EntriesBlocked(self._clock.now, EVERYTHING, ""))
                return self._tell(f"{by} allowed entries again despite another deployment's orders")
            reading, position = self._at_rest(name)
            self._comparison.write_down(name, position)
            shrank = self._book.owned(name) != position.ours
            outcome = self._agree(reading, name, position, f"{by} resolved {name}")
        if shrank:
            self._shrink_exits(name, "sell" if position.ours > ZERO else "buy")
        return outcome

    def _compare(self, suspects: dict[str, Decimal], poll: bool = True) -> dict[str, Decimal]:
        with self._desk.lock:
            return self._comparison.judge(self._comparison.read(poll=poll), suspects)

    def _at_rest(self, symbol: str) -> tuple[Reading, Position]:
        """A reading for an operator, which no order of ours is about to change."""
        reading = self._comparison.read(poll=True)
        for order in self._comparison.orders_in(symbol):
            if order.status == "unknown":
                raise InputError(f"order {order.id} has an unknown outcome; resolve it first")
            if in_flight(order) and self._desk.broker.is_open(symbol):
                raise RunError(f"order {order.id} is still filling; try again in a moment")
        return reading, reading.positions.get(symbol, Position(ZERO, ZERO, ZERO))

    def _agree(self, reading: Reading, symbol: str, position: Position, deed: str) -> str:
        ours = self._book.owned(symbol)
        rest = position.held - ours
        self._comparison.mark(reading, {symbol: rest})
        if symbol in self._book.blocked:
            self._desk.record(EntriesBlocked(self._clock.now, symbol, ""))
        left = f", and leaves the other {plain(rest):f} alone" if rest else ""
        return self._tell(f"{deed}: this deployment now holds {plain(ours):f}{left}")

    def _shrink_exits(self, symbol: str, side: Side) -> None:
        """A stop for more than we now hold would sell a person's shares, or go short."""
        desk = self._desk
        with desk.lock:
            left, cuts = abs(self._book.owned(symbol)), []
            for order, size in desk.survey.counted((), symbol):
                if order.request.side == side:
                    if size > left:
                        cuts.append((order, left, order.request.quantity - size + left))
                    left = max(left - size, ZERO)
        with acting_as(OPERATOR):
            for order, kept, quantity in reversed(cuts):  # the cancels free the shares first
                reason = "cut to the resolved position"
                if not kept or desk.modify(order.id, reason, quantity=quantity).status == "denied":
                    desk.cancel(order.id)

    def _resolve_order(self, order: Order, by: str) -> str:
        desk, root_id = self._desk, family_id(order.id)
        if order.is_final or order.status == "pending_approval":
            raise InputError(f"order {order.id} is {order.status}, so it needs no resolving")
        if reports := desk.broker.lookup(root_id):
            desk.apply(*reports)
            return self._tell(f"{by} resolved {order.id}: the broker has it as {order.status}")
        note = f"the broker does not have it; resolved by {by}"
        for member in [o for o in self._book.working.values() if family_id(o.id) == root_id]:
            desk.record(OrderUpdated(self._clock.now, member.id, "canceled", note=note))
        return self._tell(f"{by} resolved {order.id}: the broker does not have it, so it is closed")

    def _tell(self, text: str) -> str:
        self._desk.ledger.note("operator", text)
        return text
