"""Orders: what was asked for, what the gate said, and the statuses that follow."""

from decimal import ROUND_HALF_EVEN, Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tradewarden.core.account import Asset, split_quantity
from tradewarden.core.errors import InputError
from tradewarden.core.money import ZERO, round_to

Side = Literal["buy", "sell"]
TimeInForce = Literal["day", "gtc", "ioc"]
OrderType = Literal["market", "limit", "stop", "stop_limit", "trailing_stop"]
OrderClass = Literal["simple", "bracket", "oto", "oco"]
Status = Literal[
    "denied",  # our gate refused it
    "pending_approval",  # it waits for a person
    "unknown",  # journalled and perhaps sent; the broker has not confirmed it
    "held",  # a protective leg whose entry is not yet filled
    "open",
    "partially_filled",
    "pending_cancel",
    "filled",
    "canceled",
    "expired",
    "rejected",  # the broker refused it
]

FINAL: frozenset[Status] = frozenset({"denied", "filled", "canceled", "expired", "rejected"})
_ENDS: frozenset[Status] = FINAL - {"denied"}

# A report that asks for any other move is stale and changes no status. Fills are booked
# whatever the status, since one can arrive after a cancel.
TRANSITIONS: dict[Status, frozenset[Status]] = {
    "pending_approval": frozenset({"unknown", "denied", "canceled", "expired"}),
    "unknown": _ENDS | {"held", "open", "partially_filled", "pending_cancel"},
    "held": _ENDS | {"open", "partially_filled", "pending_cancel"},
    "open": _ENDS | {"partially_filled", "pending_cancel"},
    "partially_filled": _ENDS | {"pending_cancel"},
    "pending_cancel": _ENDS,
    "canceled": frozenset({"filled"}),
    "expired": frozenset({"filled"}),
    "rejected": frozenset({"filled"}),
    "filled": frozenset(),
    "denied": frozenset(),
}

_LONGEST_SYMBOL = 32
TAKE_PROFIT_SUFFIX, STOP_LOSS_SUFFIX = ".tp", ".sl"
PRICE_FIELDS = ("limit_price", "stop_price", "take_profit_price", "stop_loss_price")


def is_crypto(symbol: str) -> bool:
    """Crypto pairs are spelt with a slash, as in BTC/USD."""
    return "/" in symbol


def clean_symbol(symbol: object) -> str:
    if not isinstance(symbol, str) or not 0 < len(symbol) <= _LONGEST_SYMBOL:
        raise InputError(f'a symbol is short text such as "SPY", not {symbol!r:.60}')
    return symbol.strip().upper()


def opposite(side: Side) -> Side:
    return "sell" if side == "buy" else "buy"


class OrderRequest(Struct, frozen=True, omit_defaults=True, gc=False):
    """What to trade.

    The desk turns `notional` into a `quantity` before the gate, so brokers read only the latter.
    An OCO exit has its target in `limit_price` and its stop in `stop_loss_price`. On a leg,
    `oco` says that it has a sibling, and that the fill of one cancels the other.
    """

    symbol: str
    side: Side
    quantity: Decimal
    time_in_force: TimeInForce = "day"
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    trail_percent: Decimal | None = None
    take_profit_price: Decimal | None = None
    stop_loss_price: Decimal | None = None
    oco: bool = False
    notional: Decimal | None = None

    @property
    def type(self) -> OrderType:
        if self.trail_percent is not None:
            return "trailing_stop"
        if self.stop_price is not None:
            return "stop" if self.limit_price is None else "stop_limit"
        return "market" if self.limit_price is None else "limit"

    @property
    def has_prices(self) -> bool:
        no_legs = self.take_profit_price is None and self.stop_loss_price is None
        return not (no_legs and self.limit_price is None and self.stop_price is None)

    @property
    def order_class(self) -> OrderClass:
        if self.take_profit_price is None:
            if self.stop_loss_price is None:
                return "simple"
            return "oco" if self.oco else "oto"
        return "oto" if self.stop_loss_price is None else "bracket"

    def legs(self) -> list[tuple[str, "OrderRequest"]]:
        """The exits that travel with this order, each with the suffix of its id."""
        side = self.side if self.oco else opposite(self.side)
        shared = (self.symbol, side, self.quantity, self.time_in_force)
        paired, legs = self.order_class != "oto", []
        if (target := self.take_profit_price) is not None:
            legs.append((TAKE_PROFIT_SUFFIX, OrderRequest(*shared, target, oco=paired)))
        if (stop := self.stop_loss_price) is not None:
            legs.append((STOP_LOSS_SUFFIX, OrderRequest(*shared, stop_price=stop, oco=paired)))
        return legs

    def crosses(self, other: "OrderRequest") -> bool:
        """Whether a broker would refuse the two together as a wash trade."""
        if self.symbol != other.symbol or self.side == other.side:
            return False
        if any(r.oco or r.trail_percent or r.order_class == "bracket" for r in (self, other)):
            return False
        buy, sell = (self, other) if self.side == "buy" else (other, self)
        if buy.limit_price is None or sell.limit_price is None:
            return True
        return buy.limit_price >= sell.limit_price

    def after_split(self, new: int, old: int) -> "OrderRequest":
        """The same order in the new shares, its prices on the new ticks."""
        prices = {
            name: round_to(moved := price * old / new, Asset().tick(moved), ROUND_HALF_EVEN)
            for name in PRICE_FIELDS
            if (price := getattr(self, name)) is not None
        }
        return replace(self, quantity=split_quantity(self.quantity, new, old), **prices)


class Violation(Struct, frozen=True, omit_defaults=True, gc=False):
    """One broken rule. `max_quantity` is what this rule alone would let through."""

    code: str
    message: str
    limit: float | str | None = None
    observed: float | str | None = None
    max_quantity: Decimal | None = None


class Verdict(Struct, frozen=True, omit_defaults=True, gc=False):
    violations: tuple[Violation, ...] = ()
    max_quantity: Decimal | None = None  # on a denial, the largest quantity that would pass
    reduces: bool = False  # the order only reduces a position
    needs_approval: bool = False
    not_applied: tuple[str, ...] = ()  # rules that had no data and were allowed to pass
    value: Decimal | None = None  # at its worst price; set when it needs approval

    @property
    def allowed(self) -> bool:
        return not self.violations


class Order(Struct, omit_defaults=True, gc=False):
    """A proposal and all that became of it. Only the book changes one."""

    id: str  # the client id: deployment, bar and sequence number
    request: OrderRequest
    status: Status
    time: int
    author: str = ""  # "strategy", "operator" or an agent's name
    reason: str = ""
    verdict: Verdict = Verdict()
    run_id: str = ""  # the agent run that proposed it
    agents: tuple[str, ...] = ()  # the agents whose limits bind it
    bar: int = 0  # the bar whose wake proposed it; 0 from a hook or an operator
    cash_only: bool = False  # the policy allows no borrowing to fill it
    not_before: int = 0  # no fill may use a price from before this
    deadline: int = 0  # from this instant on it may not be approved, or sent again
    parent_id: str = ""  # set on a protective leg
    plan_id: str = ""  # set on a step of a rebalance or an exit
    broker_id: str = ""
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO  # the sum of quantity times price
    fee: Decimal = ZERO
    note: str = ""  # why the broker rejected it, or who cancelled it
    operator: bool = False  # it has an operator's authority, so as an exit it passes a halt
    replaces: str = ""  # on a change that awaits approval: the order that works until then
    resent: bool = False  # an earlier attempt to send it may have landed
    withdrawn_by: str = ""  # who cancelled it while its outcome was unknown

    @property
    def is_final(self) -> bool:
        return self.status in FINAL

    @property
    def remaining(self) -> Decimal:
        return self.request.quantity - self.filled_quantity

    @property
    def average_price(self) -> Decimal | None:
        return self.filled_value / self.filled_quantity if self.filled_quantity else None


class OrderReport(Struct, frozen=True, tag=True, omit_defaults=True, gc=False):
    """A broker's word on one order. Totals are cumulative, so a repeat books nothing twice."""

    id: str  # the client id; a leg's is its parent's with a suffix
    status: Status
    time: int
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    fee: Decimal = ZERO
    broker_id: str = ""
    note: str = ""
    request: OrderRequest | None = None  # set in listings, for orders that we may not know
