"""Our orders in Alpaca's words, and Alpaca's in ours."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from tradewarden.brokers.alpaca.wire import WireOrder, our_symbol
from tradewarden.core.errors import BrokerUnavailable
from tradewarden.core.money import SMALLEST_LOT, ZERO, plain, round_to
from tradewarden.core.orders import (
    STOP_LOSS_SUFFIX,
    TAKE_PROFIT_SUFFIX,
    Order,
    OrderReport,
    OrderRequest,
    Status,
    TimeInForce,
)

# Any other status, one that Alpaca adds later included, means that the order still works.
_STATUSES: dict[str, Status] = {
    "filled": "filled",
    "canceled": "canceled",
    "expired": "expired",
    "rejected": "rejected",
    "pending_cancel": "pending_cancel",
}
_TIMES_IN_FORCE: dict[str | None, TimeInForce] = {"gtc": "gtc", "ioc": "ioc", "fok": "ioc"}

# An order and then each order that replaced it, as a corporate action does.
Chain = tuple[WireOrder, ...]


def order_body(order: Order) -> dict[str, Any]:
    """The body of POST /v2/orders. Amounts are strings, so no float ever rounds one."""
    request = order.request
    body: dict[str, Any] = {
        "client_order_id": order.id,
        "symbol": request.symbol,
        "side": request.side,
        "type": request.type,
        "time_in_force": request.time_in_force,
        "order_class": request.order_class,
        **_amounts(
            qty=request.quantity,
            limit_price=None if request.oco else request.limit_price,
            stop_price=request.stop_price,
            trail_percent=request.trail_percent,
        ),
    }
    target = request.limit_price if request.oco else request.take_profit_price
    if target is not None:
        body["take_profit"] = _amounts(limit_price=target)
    if request.stop_loss_price is not None:
        body["stop_loss"] = _amounts(stop_price=request.stop_loss_price)
    return body


def _amounts(**amounts: Decimal | None) -> dict[str, str]:
    return {name: f"{plain(value):f}" for name, value in amounts.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Family:
    """An order with its legs. All are known by the client id that the first was sent under."""

    root: Chain
    legs: tuple[Chain, ...] = ()

    @property
    def id(self) -> str:
        return self.root[0].client_order_id

    @property
    def is_closed(self) -> bool:
        return all(chain[-1].is_closed for chain in (self.root, *self.legs))

    def members(self) -> Iterator[tuple[str, Chain]]:
        yield self.id, self.root
        for leg in self.legs:
            yield self.id + _suffix(leg[-1]), leg

    def reports(self, with_requests: bool = False) -> list[OrderReport]:
        entry = self.root[-1]
        legs_wait = entry.status != "filled" and entry.order_class != "oco"
        reports = []
        for order_id, chain in self.members():
            is_root = chain is self.root
            report = _report(order_id, chain, held=legs_wait and not is_root)
            if with_requests:
                request = _request(chain)
                if is_root:
                    request = self._with_exits(request)
                else:
                    request = replace(request, oco=entry.order_class != "oto")
                report = replace(report, request=request)
            reports.append(report)
        return reports

    def _with_exits(self, request: OrderRequest) -> OrderRequest:
        exits = {_suffix(leg[-1]): leg[-1] for leg in self.legs}
        target, stop = exits.get(TAKE_PROFIT_SUFFIX), exits.get(STOP_LOSS_SUFFIX)
        return replace(
            request,
            take_profit_price=target.limit_price if target else None,
            stop_loss_price=stop.stop_price if stop else None,
            oco=self.root[-1].order_class == "oco",
        )


def _suffix(leg: WireOrder) -> str:
    return TAKE_PROFIT_SUFFIX if leg.type == "limit" else STOP_LOSS_SUFFIX


def _report(order_id: str, chain: Chain, held: bool) -> OrderReport:
    order = chain[-1]
    earlier_quantity, earlier_value = _filled_earlier(chain)
    filled = earlier_quantity + order.filled_qty
    working: Status = "partially_filled" if filled else "held" if held else "open"
    return OrderReport(
        order_id,
        _STATUSES.get(order.status, working),
        int((order.filled_at or order.changed_at).timestamp()),
        filled,
        earlier_value + _filled_value(order),
        broker_id=order.id,
        note="Alpaca rejected it after taking it" if order.status == "rejected" else "",
    )


def _filled_value(order: WireOrder) -> Decimal:
    if order.filled_qty and not order.filled_avg_price:
        raise BrokerUnavailable(f"Alpaca gave no price for the fill of {order.client_order_id}")
    return order.filled_qty * (order.filled_avg_price or ZERO)


def _filled_earlier(chain: Chain) -> tuple[Decimal, Decimal]:
    """What replaced orders filled and their successors do not show, in today's shares."""
    quantity = value = ZERO
    for old, new in pairwise(chain):
        ratio = _split_ratio(old, new)
        size = (new.qty or ZERO) / ratio
        is_remainder = size < (old.qty or ZERO) - old.filled_qty / 2
        if old.filled_qty and is_remainder:
            quantity, value = quantity + old.filled_qty, value + _filled_value(old)
        quantity = round_to(round(quantity * ratio, 12), SMALLEST_LOT)
    return quantity, value


def _split_ratio(old: WireOrder, new: WireOrder) -> Decimal:
    """New shares for each old one. Prices are rounded to ticks, so quantities give the figure."""
    before, after = old.limit_price or old.stop_price, new.limit_price or new.stop_price
    sizes = [size for size in (old.qty, (old.qty or ZERO) - old.filled_qty) if size]
    if not (before and after and new.qty and sizes):
        return Decimal(1)
    ratios = [Decimal(1), *(new.qty / size for size in sizes)]
    return min(ratios, key=lambda ratio: abs(ratio - before / after))


def _request(chain: Chain) -> OrderRequest:
    order = chain[-1]
    return OrderRequest(
        our_symbol(order.symbol or "", order.asset_class),
        "buy" if order.side == "buy" else "sell",
        _filled_earlier(chain)[0] + (order.qty or order.filled_qty),
        _TIMES_IN_FORCE.get(order.time_in_force, "day"),
        order.limit_price,
        None if order.trail_percent else order.stop_price,
        order.trail_percent,
        notional=None if order.qty else order.notional,
    )
