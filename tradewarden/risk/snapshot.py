"""All that a rule may look at: the proposed order, and the world at that moment."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from tradewarden.core.account import Account, Asset
from tradewarden.core.authority import Caller
from tradewarden.core.events import Breaker, TradingState
from tradewarden.core.money import HUNDRED, ONE, ZERO, Costs
from tradewarden.core.orders import OrderRequest, Side, Violation
from tradewarden.risk.policy import Policy

_MINUS_ONE = -ONE


class Proposal(OrderRequest, frozen=True):
    """An order as the rules see it. `price` and `value` are 0 when there is no price."""

    price: Decimal = ZERO  # the worst price at which it may fill
    value: Decimal = ZERO
    reduces: bool = False  # it only reduces a position of ours


class Working(Struct, frozen=True, gc=False):
    """An order that may yet fill: resting, unconfirmed or awaiting approval, ours or not."""

    id: str
    request: OrderRequest
    quantity: Decimal  # what may yet fill; 0 for the second of two that cancel each other
    last_price: Decimal | None
    ours: bool = True
    at_broker: bool = True  # false while it awaits approval, or is lost and withdrawn


class Claim(Struct, frozen=True, gc=False):
    """What working orders would use up if they all filled at their worst prices."""

    cash: Decimal = ZERO
    exposure: Decimal = ZERO  # how far gross exposure may rise
    unpriced: frozenset[str] = frozenset()  # symbols left out of both for want of a price

    def plus(self, other: "Claim") -> "Claim":
        return Claim(
            self.cash + other.cash, self.exposure + other.exposure, self.unpriced | other.unpriced
        )

    def less(self, other: "Claim") -> "Claim":
        return Claim(
            self.cash - other.cash, self.exposure - other.exposure, self.unpriced - other.unpriced
        )


NO_CLAIM = Claim()


class Rate(Struct, frozen=True, gc=False):
    """Orders sent lately by one agent, or by everyone when `agent` is empty."""

    agent: str
    last_minute: int
    today: int


class Snapshot(Struct, frozen=True, gc=False):
    """`price`, `asset`, `owned` and `working` are the order's symbol's. None is unavailable."""

    now: int
    caller: Caller
    policy: Policy
    costs: Costs
    account: Account | None
    asset: Asset | None
    price: Decimal | None
    price_age_secs: int = 0
    owned: Decimal = ZERO  # the deployment's share of the account's position
    held: Decimal = ZERO  # the account's whole position
    working: tuple[Working, ...] = ()
    elsewhere: Claim = NO_CLAIM  # of working orders in other symbols; not gathered for an exit
    average_volume: Decimal | None = None
    volume_optional: bool = False
    calendar_open: bool = True
    broker_open: bool | None = True
    deadline: int = 0  # when the caller's decision is superseded; 0 for never
    state: TradingState = "active"
    tripped: Mapping[Breaker, int] = {}
    day_start_equity: Decimal = ZERO  # 0 while no loss is being measured
    peak_equity: Decimal = ZERO
    blocked: str = ""  # why reconciliation allows no entry in this symbol
    rates: tuple[Rate, ...] = ()
    sent_this_bar: tuple[OrderRequest, ...] = ()


def broken(
    code: str,
    message: str,
    limit: Decimal | str | None,
    observed: Decimal | str,
    max_quantity: Decimal | None = None,
) -> Violation:
    shown = (float(value) if isinstance(value, Decimal) else value for value in (limit, observed))
    return Violation(code, message, next(shown), next(shown), max_quantity)


def direction(side: Side) -> Decimal:
    return ONE if side == "buy" else _MINUS_ONE


def on_short_side(side: Side, owned: Decimal) -> bool:
    """Whether an order opens, adds to or covers a short, all of which take whole shares."""
    return owned < ZERO or (side == "sell" and not owned)


def worst_price(request: OrderRequest, last: Decimal, costs: Costs) -> Decimal:
    """The highest price at which it may fill, which is where its size is greatest."""
    if request.limit_price is not None:
        return request.limit_price if request.side == "buy" else max(request.limit_price, last)
    if request.side == "sell":
        return last
    if request.stop_price is not None:
        last = max(request.stop_price, last)
    elif request.trail_percent is not None:
        last *= ONE + request.trail_percent / HUNDRED
    return last * (ONE + costs.slippage)


def reducible(side: Side, owned: Decimal, held: Decimal, working: Sequence[Working]) -> Decimal:
    """How much of our position `side` could close, beyond what working orders already claim."""
    free = min(owned, held) if side == "sell" else -max(owned, held)
    if free <= ZERO:
        return ZERO
    if not working:
        return free
    others = abs(held) - free
    for order in working:
        if order.request.side == side:
            # A person's order draws on the person's shares first.
            theirs = ZERO if order.ours else min(others, order.quantity)
            others -= theirs
            free -= order.quantity - theirs
    return max(free, ZERO)
