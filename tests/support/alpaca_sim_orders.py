"""An order in the Alpaca simulator, and how Alpaca spells its values."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

CLOSED = {"filled", "canceled", "expired", "rejected", "replaced"}
NINE_PLACES, CENT = Decimal("1e-9"), Decimal("0.01")


class Refusal(Exception):
    def __init__(self, status, message, code=None):
        self.status = status
        self.body = {"code": code or status * 100_000 + 10_000, "message": message}


def number(value):
    return None if value is None else Decimal(str(value))


def text(value):
    return None if value is None else f"{value.normalize():f}"


def stamp(seconds):
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%FT%T.%f}Z"


def new_id():
    return str(uuid.uuid4())


@dataclass(eq=False)
class SimOrder:
    client_order_id: str
    symbol: str
    side: str
    type: str
    time_in_force: str
    qty: Decimal
    submitted: float
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    trail_percent: Decimal | None = None
    notional: Decimal | None = None
    order_class: str = "simple"
    role: str | None = None
    group_id: str | None = None
    id: str = field(default_factory=new_id)
    status: str = "new"
    filled_qty: Decimal = Decimal(0)
    filled_value: Decimal = Decimal(0)
    updated: float | None = None
    filled_at: float | None = None
    expires: int | None = None
    hwm: Decimal | None = None
    triggered: bool = False
    due: float | None = None  # when, on the monotonic clock, its next part may fill
    parent: "SimOrder | None" = None
    legs: list = field(default_factory=list)
    replaces: str | None = None
    replaced_by: str | None = None

    @property
    def sign(self):
        return 1 if self.side == "buy" else -1

    @property
    def left(self):
        return self.qty - self.filled_qty

    @property
    def family(self):
        root = self.parent or self
        return [root, *root.legs]

    @property
    def waits_for_entry(self):
        return bool(self.parent) and self.order_class != "oco" and self.parent.status != "filled"

    def body(self, nested=False):
        average = round(self.filled_value / self.filled_qty, 9) if self.filled_qty else None
        ended = {f"{end}_at": None for end in ("canceled", "expired", "replaced", "failed")}
        if f"{self.status}_at" in ended:
            ended[f"{self.status}_at"] = stamp(self.updated)
        return {
            "id": self.id,
            "client_order_id": self.client_order_id,
            "created_at": stamp(self.submitted),
            "submitted_at": stamp(self.submitted),
            "updated_at": stamp(self.updated or self.submitted),
            "filled_at": stamp(self.filled_at),
            **ended,
            "replaces": self.replaces,
            "replaced_by": self.replaced_by,
            "asset_id": asset_id(self.symbol),
            "symbol": self.symbol,
            "asset_class": asset_class(self.symbol),
            "notional": text(self.notional),
            "qty": None if self.notional else text(self.qty),
            "filled_qty": text(self.filled_qty),
            "filled_avg_price": text(average),
            "order_class": "" if self.order_class == "simple" else self.order_class,
            "order_type": self.type,
            "type": self.type,
            "side": self.side,
            "time_in_force": self.time_in_force,
            "limit_price": text(self.limit_price),
            "stop_price": text(self.stop_price),
            "trail_percent": text(self.trail_percent),
            "trail_price": None,
            "hwm": text(self.hwm),
            "status": self.status,
            "extended_hours": False,
            "legs": [leg.body() for leg in self.legs] if nested and self.legs else None,
            **({"group_id": self.group_id, "group_role": self.role} if self.group_id else {}),
        }


def asset_id(symbol):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, symbol))


def asset_class(symbol):
    return "crypto" if "/" in symbol else "us_equity"
