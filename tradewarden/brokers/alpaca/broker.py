"""Alpaca as a `Broker`."""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import Any

from tradewarden.brokers.alpaca.account import AccountReader, MarketClock
from tradewarden.brokers.alpaca.activities import Activities
from tradewarden.brokers.alpaca.families import Families
from tradewarden.brokers.alpaca.fees import fee_for
from tradewarden.brokers.alpaca.orders import Family, order_body
from tradewarden.brokers.alpaca.stream import TradeUpdates
from tradewarden.brokers.alpaca.wire import Reader, WireOrder, parse, unavailable
from tradewarden.brokers.protocol import Update
from tradewarden.core.account import Account, Asset
from tradewarden.core.clock import Clock
from tradewarden.core.errors import BrokerRejected, BrokerUnavailable
from tradewarden.core.orders import Order, OrderReport
from tradewarden.market.alpaca_http import AlpacaError, AlpacaHttp

_QUIET_SECS = 5  # for this long, a silent stream is believed about resting orders
_DUPLICATE = "client_order_id must be unique"  # its error codes are generic
_LAG_SECS = 2  # by which positions, and the shares that orders reserve, can trail the orders
_NOT_FREE = ("insufficient qty available", "potential wash trade")

OpenStream = Callable[[Callable[[], None]], TradeUpdates]


class AlpacaBroker:
    """Activities from before `since`, the start of the deployment's journal, are not delivered."""

    def __init__(
        self, http: AlpacaHttp, clock: Clock, since: int, open_stream: OpenStream | None = None
    ) -> None:
        reader = Reader(http)
        self._http, self._clock, self._open_stream = http, clock, open_stream
        self._accounts = AccountReader(reader, clock)
        self._families = Families(reader, clock)
        self._activities = Activities(reader, clock, since)
        self._stream: TradeUpdates | None = None
        self._events = self._events_read = self._quiet_until = 0
        self._may_have_arrived: dict[str, bool] = {}  # by client id, while Alpaca shows no order
        self.is_behind: Callable[[Account], bool] = lambda account: False

    def listen(self, on_news: Callable[[], None]) -> None:
        """Start the stream. It calls `on_news`, on its own thread, when a poll would bring news."""

        def on_change() -> None:
            self._events += 1
            self._accounts.changed()
            on_news()

        self.stop_listening()
        self._stream = self._open_stream(on_change) if self._open_stream else None

    def stop_listening(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def close(self) -> None:
        self.stop_listening()
        self._http.close()

    def account(self) -> Account:
        """One that `is_behind` is read again, for a bounded time."""

        def caught_up() -> bool:
            if behind := self.is_behind(self._accounts.account()):
                self._accounts.changed()
            return not behind

        self._clock.wait_until(caught_up, _LAG_SECS)
        return self._accounts.account()

    def account_id(self) -> str:
        return self._accounts.account_id()

    def asset(self, symbol: str) -> Asset:
        return self._accounts.asset(symbol)

    def is_open(self, symbol: str) -> bool:
        return self._accounts.is_open(symbol)

    def market_clock(self) -> MarketClock:
        return self._accounts.market_clock()

    def calendar(self, first: date, last: date) -> list[tuple[int, int]]:
        return self._accounts.calendar(first, last)

    def submit(self, order: Order) -> Sequence[OrderReport]:
        self._accounts.changed()
        tried_before = self._may_have_arrived.get(order.id, False)
        self._may_have_arrived[order.id] = True
        try:
            reply = self._post(order)
        except AlpacaError as error:
            if error.status == 429:
                self._may_have_arrived[order.id] = tried_before
            if error.transient:
                raise unavailable(error) from None
            family = self._after_refusal(order, error, tried_before)
        else:
            family = self._families.complete(parse(reply, WireOrder))
        del self._may_have_arrived[order.id]
        return family.reports()

    def _post(self, order: Order) -> Any:
        """An exit whose shares a cancel has only just freed is refused at first, for certain."""
        replies, refusals = [], list[AlpacaError]()

        def taken() -> bool:
            try:
                replies.append(self._http.post("/v2/orders", order_body(order)))
            except AlpacaError as error:
                not_free = error.status == 403 and error.message.startswith(_NOT_FREE)
                if not (not_free and order.verdict.reduces):
                    raise
                refusals.append(error)
            return bool(replies)

        if self._clock.wait_until(taken, _LAG_SECS):
            return replies[0]
        raise refusals[-1]

    def _after_refusal(self, order: Order, error: AlpacaError, tried_before: bool) -> Family:
        """A repeat can be refused for any reason, such as the cash that the first copy spent."""
        if error.status == 401 and not tried_before:
            del self._may_have_arrived[order.id]
            raise BrokerRejected(str(unavailable(error)))
        family = self._families.fetch(order.id)
        if family is None and (tried_before or _DUPLICATE in error.message):
            raise BrokerUnavailable(f"{error}; an earlier copy may exist, though none shows yet")
        if family and _is_same_order(family, order):
            return family
        del self._may_have_arrived[order.id]
        raise BrokerRejected(f"another order has the id {order.id}" if family else error.message)

    def cancel(self, order: Order) -> None:
        self._accounts.changed()
        self._quiet_until = 0
        root_id = order.parent_id or order.id
        target = _member(self._families.known(root_id), order.id)
        if target and target.status == "pending_cancel":
            return  # asking again would only use up the rate limit
        broker_id = target.id if target else order.broker_id
        if broker_id and self._delete(broker_id):
            return
        # It has ended, is ending, was replaced, or never had its id confirmed.
        target = _member(self._families.fetch(root_id), order.id)
        if target is None or target.is_closed or target.status == "pending_cancel":
            return
        if not self._delete(target.id):
            raise BrokerUnavailable(f"Alpaca cannot cancel {order.id} while it is {target.status}")

    def _delete(self, broker_id: str) -> bool:
        try:
            self._http.delete(f"/v2/orders/{broker_id}")
        except AlpacaError as error:
            if error.status in (404, 422):
                return False
            raise unavailable(error) from None
        return True

    def lookup(self, order_id: str) -> Sequence[OrderReport]:
        self._accounts.changed()
        if family := self._families.fetch(order_id):
            self._may_have_arrived.pop(order_id, None)
            return family.reports(with_requests=True)
        self._may_have_arrived.setdefault(order_id, True)
        return ()

    def poll(self, working: Collection[Order], deep: bool) -> Sequence[Update]:
        """Shallow, it costs nothing with no working order, and as a rule one request otherwise."""
        events = self._events
        if not deep and (not working or self._is_quiet(working)):
            return ()
        families = self._read({order.parent_id or order.id for order in working})
        before = {order.id: order for order in working}
        reports = [r for family in families for r in family.reports() if r.id in before]
        news = [report for report in reports if _differs(before[report.id], report)]
        if deep or news:
            self._accounts.changed()
        fees = (fee_for(before[report.id], report) for report in news)
        updates: list[Update] = [*reports, *filter(None, fees)]
        # A split must be booked before any fill of the order that it replaced.
        if deep or any(_was_replaced(before[report.id], report) for report in news):
            updates = [*self._activities.read(self.account), *updates]
        self._events_read, self._quiet_until = events, self._clock.now + _QUIET_SECS
        return sorted(updates, key=lambda update: (_side_of_split(before, update), update.time))

    def _is_quiet(self, working: Collection[Order]) -> bool:
        if not (self._stream and self._stream.connected) or self._events != self._events_read:
            return False
        return self._clock.now < self._quiet_until and not any(map(_is_awaited, working))

    def _read(self, root_ids: set[str]) -> list[Family]:
        listed = self._families.working() if len(root_ids) > 1 else {}
        found = (listed.get(id) or self._families.fetch(id) for id in sorted(root_ids))
        families = [family for family in found if family]
        for family in families:
            self._may_have_arrived.pop(family.id, None)
        return families

    def quiet_until(self) -> int:
        return 0

    def list_orders(self, since: int | None = None) -> Sequence[OrderReport]:
        self._accounts.changed()
        # Working orders first: one that fills between the two reads is then in the second.
        families = self._families.working()
        if since is not None:
            families |= self._families.submitted_since(since)
        oldest_first = sorted(families.values(), key=lambda family: family.root[0].created_at)
        return [report for family in oldest_first for report in family.reports(with_requests=True)]


def _member(family: Family | None, order_id: str) -> WireOrder | None:
    chain = dict(family.members()).get(order_id) if family else None
    return chain[-1] if chain else None


def _is_same_order(family: Family, order: Order) -> bool:
    first, request = family.root[0], order.request
    return (first.symbol, first.side) == (request.symbol, request.side)


def _is_awaited(order: Order) -> bool:
    """Whether its outcome is due at once, so that a missing event would hold up the desk."""
    if order.status in ("unknown", "pending_cancel"):
        return True
    return order.request.type == "market" or order.request.time_in_force == "ioc"


def _differs(order: Order, report: OrderReport) -> bool:
    seen = (order.status, order.filled_quantity, order.broker_id)
    return seen != (report.status, report.filled_quantity, report.broker_id)


def _was_replaced(order: Order, report: OrderReport) -> bool:
    return bool(order.broker_id) and order.broker_id != report.broker_id


def _side_of_split(before: dict[str, Order], update: Update) -> int:
    """Whatever their times, reports in old shares precede a split and those in new follow it."""
    if not isinstance(update, OrderReport):
        return 0
    if _was_replaced(before[update.id], update):
        return 1
    return -1 if update.status == "canceled" and update.filled_quantity else 0
