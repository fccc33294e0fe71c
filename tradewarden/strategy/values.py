"""Orders and positions as strategy code sees them, in plain floats."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct

from tradewarden.core.account import Holding
from tradewarden.core.orders import Order, OrderRequest, Violation
from tradewarden.market.view import MarketView


def _float(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


class Position(Struct, frozen=True, gc=False):
    symbol: str
    _holding: Holding
    _view: MarketView

    @property
    def quantity(self) -> float:
        """Negative when short."""
        return float(self._holding.quantity)

    @property
    def average_price(self) -> float:
        return float(self._holding.average_price)

    avg_fill_price = average_price

    @property
    def market_value(self) -> float:
        return self.quantity * (self._view.price(self.symbol) or self.average_price)

    def for_model(self) -> dict[str, object]:
        names = ("symbol", "quantity", "average_price", "market_value")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Position({self.symbol} {self.quantity:g} at {self.average_price:g})"


class StrategyOrder:
    """Made by `create_order`. Once submitted, it always shows the order's latest state."""

    __slots__ = ("_find", "_order", "_request")

    def __init__(self, request: OrderRequest) -> None:
        self._request = request
        self._order: Order | None = None

    def follow(self, order: Order, find: Callable[[str], Order | None]) -> "StrategyOrder":
        self._order, self._find = order, find
        return self

    @property
    def record(self) -> Order | None:
        """The desk's record, with exact decimals; None before it is submitted."""
        if self._order is not None and self._order.status == "held":
            self._order = self._find(self._order.id) or self._order
        return self._order

    @property
    def request(self) -> OrderRequest:
        return order.request if (order := self.record) else self._request

    @property
    def id(self) -> str:
        return self._order.id if self._order else ""

    identifier = id

    @property
    def status(self) -> str:
        return order.status if (order := self.record) else "unsubmitted"

    @property
    def violations(self) -> tuple[Violation, ...]:
        """Each broken rule, with its `code`, `limit` and `observed` value."""
        return order.verdict.violations if (order := self.record) else ()

    @property
    def reasons(self) -> list[str]:
        """Why the gate denied it, or the broker rejected it."""
        if (order := self.record) and order.status == "rejected":
            return [order.note]
        return [f"{violation.code}: {violation.message}" for violation in self.violations]

    @property
    def max_quantity(self) -> float | None:
        """After a denial, the largest quantity that would have passed."""
        return _float(order.verdict.max_quantity) if (order := self.record) else None

    @property
    def symbol(self) -> str:
        return self._request.symbol

    @property
    def side(self) -> str:
        return self._request.side

    @property
    def type(self) -> str:
        return self.request.type

    @property
    def time_in_force(self) -> str:
        return self.request.time_in_force

    @property
    def quantity(self) -> float:
        return float(self.request.quantity)

    @property
    def limit_price(self) -> float | None:
        return _float(self.request.limit_price)

    @property
    def stop_price(self) -> float | None:
        return _float(self.request.stop_price)

    @property
    def filled_quantity(self) -> float:
        return float(order.filled_quantity) if (order := self.record) else 0.0

    @property
    def avg_fill_price(self) -> float | None:
        return _float(order.average_price) if (order := self.record) else None

    def is_filled(self) -> bool:
        return self.status == "filled"

    def is_active(self) -> bool:
        return (order := self.record) is not None and not order.is_final

    def __repr__(self) -> str:
        why = f": {'; '.join(self.reasons)}" if self.reasons else ""
        return f"Order({self.side} {self.quantity:g} {self.symbol} {self.type}, {self.status}{why})"
