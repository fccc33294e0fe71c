"""What the desk needs of a broker. Vendor statuses and errors stay inside the adapters."""

from collections.abc import Collection, Sequence
from typing import Protocol

from tradewarden.core.account import Account, Asset
from tradewarden.core.events import AccountActivity
from tradewarden.core.orders import Order, OrderReport

Update = OrderReport | AccountActivity


class Broker(Protocol):
    """Any method may raise `BrokerUnavailable`. The desk calls them one at a time.

    Orders are known by client id. The legs of a bracket, OTO or OCO order are reported as orders
    of their own, under the ids that `OrderRequest.legs` gives.
    """

    def account(self) -> Account: ...

    def asset(self, symbol: str) -> Asset:
        """An unknown symbol is an asset that is not tradable."""

    def is_open(self, symbol: str) -> bool:
        """Whether, by the broker's own clock, `symbol` trades now."""

    def submit(self, order: Order) -> Sequence[OrderReport]:
        """Send it once, and report on it and its legs. An id that exists is looked up instead.

        Raises `BrokerRejected` only when the broker certainly does not have the order.
        """

    def cancel(self, order: Order) -> None:
        """Ask for a cancel; `poll` brings the outcome. One that is already final is no error."""

    def lookup(self, order_id: str) -> Sequence[OrderReport]:
        """The order and its legs, or nothing. Nothing does not prove that it never arrived."""

    def poll(self, working: Collection[Order], deep: bool) -> Sequence[Update]:
        """News of the `working` orders, oldest first; repeats are harmless.

        A deep poll also brings splits, dividends, fees and transfers, and relies on no stream.
        """

    def quiet_until(self) -> int:
        """Until when `poll` has no news unless an order is sent; 0 if news may come at any time."""

    def list_orders(self, since: int | None = None) -> Sequence[OrderReport]:
        """Everyone's open orders with held legs, oldest first, each with its `request`.

        With `since`, also the closed ones that were submitted from then on.
        """
