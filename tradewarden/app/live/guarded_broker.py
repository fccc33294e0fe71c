"""The last check before a request leaves, and the count of those that fail."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from tradewarden.app.live.inbox import Inbox
from tradewarden.brokers.protocol import Broker, Update
from tradewarden.core.account import Account, Asset
from tradewarden.core.errors import BrokerError, BrokerRejected, BrokerUnavailable, LeaseLost
from tradewarden.core.orders import Order, OrderReport
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.store import StoreError


class GuardedBroker:
    """Sends nothing once the lease has run out, and no entry once a halt has been posted.

    Either can happen between an order's verdict and its sending, while the desk's lock is held.
    """

    def __init__(self, broker: Broker, heartbeat: Heartbeat, inbox: Inbox) -> None:
        self._broker, self._heartbeat, self._inbox = broker, heartbeat, inbox
        self.listeners: list[Callable[[BrokerError], None]] = []

    def submit(self, order: Order) -> Sequence[OrderReport]:
        try:
            halt = None if order.verdict.reduces else self._inbox.waiting_halt()
        except StoreError as error:
            raise BrokerUnavailable(f"it was not sent: {error}") from error
        if halt:
            raise BrokerRejected(f"it was not sent: trading was halted {halt.explained}")
        self._require_lease()
        with self._watched():
            return self._broker.submit(order)

    def cancel(self, order: Order) -> None:
        self._require_lease()
        with self._watched():
            self._broker.cancel(order)

    def account(self) -> Account:
        with self._watched():
            return self._broker.account()

    def asset(self, symbol: str) -> Asset:
        with self._watched():
            return self._broker.asset(symbol)

    def is_open(self, symbol: str) -> bool:
        with self._watched():
            return self._broker.is_open(symbol)

    def lookup(self, order_id: str) -> Sequence[OrderReport]:
        with self._watched():
            return self._broker.lookup(order_id)

    def poll(self, working: Collection[Order], deep: bool) -> Sequence[Update]:
        with self._watched():
            return self._broker.poll(working, deep)

    def quiet_until(self) -> int:
        return 0  # the daemon loads new bars, which may bring a split

    def list_orders(self, since: int | None = None) -> Sequence[OrderReport]:
        with self._watched():
            return self._broker.list_orders(since)

    def _require_lease(self) -> None:
        if not self._heartbeat.held:
            raise LeaseLost("this process no longer leads, so it sends nothing")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            for listener in self.listeners:
                listener(error)
            raise
