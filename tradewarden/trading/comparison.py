"""Comparing the books with the broker, and recording what differs.

The account's position in a symbol is ours plus a person's. Ours changes through our fills and
theirs through their orders, so any other change is an unexplained difference.
"""

from decimal import Decimal
from typing import Literal

from tradewarden.brokers.alpaca.fees import crypto_fee
from tradewarden.core.clock import HOUR, MINUTE
from tradewarden.core.events import EntriesBlocked, OthersMarked, PositionAdjusted
from tradewarden.core.money import ZERO, plain
from tradewarden.core.orders import Order, is_crypto
from tradewarden.risk.snapshot import direction
from tradewarden.trading.desk import Desk
from tradewarden.trading.exits import in_flight
from tradewarden.trading.ids import parse_id
from tradewarden.trading.reading import Position, Reading, split_listing, take_reading
from tradewarden.trading.rebuild import book_listing

EVERYTHING = "*"

_CLOCK_SLACK_SECS = 5 * MINUTE  # listings overlap by this much, for drift and late arrivals
_MARK_EVERY_SECS = 6 * HOUR
_LONG_GAP_SECS = HOUR


class Comparison:
    """Callers hold the desk's lock."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._book, self._clock = desk, desk.book, desk.clock
        self._marked_at = 0

    def read(self, *, poll: bool) -> Reading:
        desk, agreed = self._desk, self._book.others
        if agreed is None:  # an empty journal: any order in the account's history may be ours
            book_listing(desk, split_listing(desk, desk.broker.list_orders(0))[0])
        # After a gap, a split must be booked before the listing's fills in the new shares.
        if poll or self._clock.now - self._marked_at > _LONG_GAP_SECS:
            desk.apply(*desk.broker.poll(self._book.working.values(), True))
        since = max(agreed.time, self._marked_at) if agreed else self._clock.now
        reading = take_reading(desk, since - _CLOCK_SLACK_SECS)
        self._watch_for_deployments(reading)
        positions = {name: self._explain(name, p) for name, p in reading.positions.items()}
        return reading._replace(positions=positions)

    def judge(self, reading: Reading, suspects: dict[str, Decimal]) -> dict[str, Decimal]:
        """Return the new differences. One that is the same as in `suspects` blocks its symbol."""
        found, changed = {}, {}
        for symbol, position in reading.positions.items():
            if symbol in self._book.blocked or self._is_in_flight(symbol, position):
                continue
            if position.difference == suspects.get(symbol):
                self._block(symbol, _describe(symbol, position), "unexplained_difference")
            elif position.difference:
                found[symbol] = position.difference
            elif position.ours * position.theirs < ZERO:
                reason = f"orders from elsewhere closed some or all of our {symbol}"
                self._block(symbol, reason, "closed_by_hand")
                self.write_down(symbol, position)
                changed[symbol] = position.held - self._book.owned(symbol)
        self.mark(reading, changed)
        return found

    def mark(self, reading: Reading, changed: dict[str, Decimal]) -> None:
        """Record a person's shares as `reading` has them, or as `changed` does, to go on from."""
        theirs = {name: position.theirs for name, position in reading.positions.items()} | changed
        holdings = {symbol: quantity for symbol, quantity in theirs.items() if quantity}
        fills = {r.id: (r.filled_quantity, r.filled_value) for r in reading.foreign}
        agreed = self._book.others
        if (
            agreed is None
            or (agreed.holdings, agreed.fills) != (holdings, fills)
            or reading.time - agreed.time >= _MARK_EVERY_SECS
        ):
            self._desk.record(OthersMarked(reading.time, holdings, fills))
        self._marked_at = reading.time

    def write_down(self, symbol: str, position: Position) -> None:
        """A shortfall comes out of our share, so that a person's is never sold."""
        if change := position.safe_share - position.ours:
            self.adjust("resolved", symbol, change, self._book.positions[symbol].average_price)

    def adjust(
        self, kind: Literal["adopted", "resolved", "fee"], symbol: str, by: Decimal, price: Decimal
    ) -> None:
        now = self._clock.now
        self._desk.record(PositionAdjusted(now, f"{kind}:{symbol}:{now}", kind, symbol, by, price))

    def orders_in(self, symbol: str) -> list[Order]:
        return [order for order in self._book.working.values() if order.request.symbol == symbol]

    def _explain(self, symbol: str, position: Position) -> Position:
        """The position once the harmless causes of a difference are booked."""
        if not position.difference or self._is_in_flight(symbol, position):
            return position
        if is_crypto(symbol):
            position = self._book_crypto_fees(symbol, position)
        book, tradable = self._book, self._desk.policy.symbols or ()
        if (
            position.ours
            or symbol in tradable
            or symbol in book.blocked
            or book.sent_ids.get(symbol)
        ):
            return position
        return position._replace(theirs=position.held)  # in a symbol that is no concern of ours

    def _book_crypto_fees(self, symbol: str, position: Position) -> Position:
        """A purchase's fee comes out of the coins, at a rate that only the position shows."""
        if position.they_bought and position.difference < ZERO:
            fee = min(-position.difference, crypto_fee(position.they_bought))
            position = position._replace(theirs=position.theirs - fee)
        buys = [
            order
            for order in self._book.orders.values()
            if order.filled_quantity
            and (order.request.symbol, order.request.side) == (symbol, "buy")
        ]
        most = sum(crypto_fee(order.filled_quantity) for order in buys)
        if ZERO < abs(position.difference) <= most:
            self.adjust("fee", symbol, position.difference, buys[-1].average_price or ZERO)
        return position._replace(ours=self._book.owned(symbol))

    def _is_in_flight(self, symbol: str, position: Position) -> bool:
        """Whether fills that we have yet to hear of could be the whole difference."""
        due = [
            order.remaining
            for order in self.orders_in(symbol)
            if (order.status == "unknown" or in_flight(order))
            and position.difference * direction(order.request.side) > ZERO
        ]
        return bool(due) and abs(position.difference) <= sum(due)

    def _watch_for_deployments(self, reading: Reading) -> None:
        if (agreed := self._book.others) is None:
            return  # what was there before we came is not new
        for report in reading.foreign:
            parsed, is_new = parse_id(report.id), report.id not in agreed.fills
            if parsed and is_new and EVERYTHING not in self._book.blocked:
                reason = f"the deployment {parsed.deployment} also trades this account; stop it"
                self._block(EVERYTHING, reason, "other_deployment")

    def _block(self, symbol: str, reason: str, code: str) -> None:
        text = f"{reason}; then, to allow entries again, run: tradewarden resolve '{symbol}'"
        self._desk.record(EntriesBlocked(self._clock.now, symbol, text))
        self._desk.ledger.note("alert", text, code=code, symbol=symbol)


def _describe(symbol: str, position: Position) -> str:
    held, ours, theirs = (f"{plain(n):f}" for n in (position.held, position.ours, position.theirs))
    return (
        f"the broker holds {held} {symbol}, but orders explain only {ours} of ours and {theirs} "
        "of a person's; find out why"
    )
