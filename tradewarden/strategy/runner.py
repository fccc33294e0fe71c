"""Stands between the cycle and a user's strategy: finds its hooks and calls its callbacks."""

import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tradewarden.core.authority import CALLER, NOBODY, STRATEGY_HOOK, STRATEGY_WAKE, acting_as
from tradewarden.core.events import Event, Fill, OrderProposed, OrderUpdated
from tradewarden.core.orders import Order
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.variables import encode_vars
from tradewarden.trading.desk import Desk

_CALLBACKS = (
    "on_filled_order",
    "on_partially_filled_order",
    "on_canceled_order",
    "on_denied_order",
)
_AFTER_FILL = replace(STRATEGY_HOOK, delay_secs=1)


class Notice(NamedTuple):
    callback: str
    order: Order
    time: int
    fill: tuple[float, float] | None = None  # a price and a quantity


class Runner:
    def __init__(self, strategy: Strategy, desk: Desk) -> None:
        self._strategy, self._desk = strategy, desk
        self.iterate: Callable[[], object] = strategy.on_trading_iteration
        self.notices: deque[Notice] = deque()
        self._callbacks = {
            name: _taking_what_fits(hook) for name in _CALLBACKS if (hook := self.hook(name))
        }
        self.has_callbacks = bool(self._callbacks)
        if self.has_callbacks:
            desk.listeners.append(self._hear)
            strategy._after_acting = self._deliver_at_once  # type: ignore[method-assign]

    def hook(self, name: str) -> Callable[..., object] | None:
        method: Callable[..., object] = getattr(self._strategy, name)
        return None if getattr(method, "__func__", None) is getattr(Strategy, name) else method

    def encode_vars(self) -> str:
        return encode_vars(self._strategy.vars)

    def deliver(self) -> None:
        """What these callbacks themselves cause waits for the next delivery, so none can loop."""
        strategy = self._strategy
        for _ in range(len(self.notices)):
            notice = self.notices.popleft()
            order = strategy._handle(notice.order)
            # An answer to this instant's fill cannot trade at this instant's price.
            caller = _AFTER_FILL if notice.time >= self._desk.clock.now else replace(STRATEGY_HOOK)
            with acting_as(caller):
                if notice.fill is None:
                    self._callbacks[notice.callback](order)
                else:
                    self._callbacks[notice.callback](
                        strategy.get_position(order.symbol), order, *notice.fill, 1
                    )

    def _deliver_at_once(self) -> None:
        """Not from within a callback or an agent's tool, whose callers are other objects."""
        caller = CALLER.get(NOBODY)
        if caller is STRATEGY_WAKE or caller is STRATEGY_HOOK:
            self.deliver()

    def _hear(self, event: Event) -> None:
        orders = self._desk.book.orders
        if isinstance(event, Fill) and (order := orders.get(event.order_id)):
            if order.remaining > 0:
                fill = float(event.price), float(event.quantity)
                self._queue(Notice("on_partially_filled_order", order, event.time, fill))
            else:
                fill = float(order.average_price or 0), float(order.filled_quantity)
                self._queue(Notice("on_filled_order", order, event.time, fill))
        elif isinstance(event, OrderProposed) and event.order.status == "denied":
            self._queue(Notice("on_denied_order", orders[event.order.id], event.time))
        elif isinstance(event, OrderUpdated) and (order := orders.get(event.order_id)):
            if event.status == "denied":
                self._queue(Notice("on_denied_order", order, event.time))
            elif event.status in ("canceled", "expired", "rejected"):
                self._queue(Notice("on_canceled_order", order, event.time))

    def _queue(self, notice: Notice) -> None:
        if notice.callback in self._callbacks:
            self.notices.append(notice)


def _taking_what_fits(callback: Callable[..., object]) -> Callable[..., Any]:
    """`callback`, given only as many arguments as it declares."""
    parameters = inspect.signature(callback).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return callback
    count = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    return lambda *arguments: callback(*arguments[:count])
