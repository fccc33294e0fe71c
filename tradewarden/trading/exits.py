"""Which of our orders stand in the way of an exit, and how to protect what it leaves."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.money import ZERO
from tradewarden.core.orders import STOP_LOSS_SUFFIX, TAKE_PROFIT_SUFFIX, Order, OrderRequest
from tradewarden.risk.snapshot import direction
from tradewarden.trading.book import Book
from tradewarden.trading.survey import Survey


def in_flight(order: Order) -> bool:
    """A market order that has been sent: it needs time, not a cancel."""
    return order.request.type == "market" and order.status != "pending_approval"


def guards_a_part(order: Order) -> bool:
    """An entry that has filled in part, whose legs a broker would cancel together with it."""
    return bool(order.filled_quantity) and order.request.order_class in ("bracket", "oto")


def has_stop(request: OrderRequest) -> bool:
    return bool(request.stop_price or request.stop_loss_price or request.trail_percent)


def in_the_way(request: OrderRequest, book: Book, survey: Survey, own_id: str = "") -> list[Order]:
    """What must be cancelled before `request` can go, if it is an exit that trades at once."""
    free = -book.owned(request.symbol) * direction(request.side)
    if not (request.quantity.is_finite() and ZERO < request.quantity <= free):
        return []
    if not _immediate(request, survey):
        return []
    counted = survey.counted([own_id] if own_id else (), request.symbol)
    blockers = [order for order, _ in counted if request.crosses(order.request)]
    claims = [(order, size) for order, size in counted if order.request.side == request.side]
    free -= sum((size for _, size in claims), ZERO)
    for order, size in reversed(claims):
        if free < request.quantity and size and not in_flight(order):
            blockers.append(order)
            free += size
    return with_family(blockers, book)


def with_family(orders: Iterable[Order], book: Book) -> list[Order]:
    """`orders` with the entries and legs that a broker cancels together with them."""
    roots = {order.parent_id or order.id: order.request.symbol for order in orders}
    return [
        order
        for symbol in dict.fromkeys(roots.values())
        for order in book.working_orders(symbol)
        if (order.parent_id or order.id) in roots
    ]


def family_of(order: Order, book: Book) -> list[Order]:
    """The order that `order` belongs to, then its target and its stop, working or not."""
    root = order.parent_id or order.id
    ids = (root, root + TAKE_PROFIT_SUFFIX, root + STOP_LOSS_SUFFIX)
    return [book.orders[key] for key in ids if key in book.orders]


def protections(cancelled: list[Order], book: Book) -> list[tuple[OrderRequest, str]]:
    """The resting exits among `cancelled` as fresh orders, each with its cancelled entry's id."""
    families: dict[str, list[Order]] = {}
    for order in cancelled:
        parent = book.orders.get(order.parent_id, order)
        statuses = (order.status, parent.status)
        leaving = "pending_cancel" in statuses or parent.withdrawn_by
        dropped = leaving and not book.plans_to_cancel(order)
        wanted = not dropped and "pending_approval" not in statuses
        if wanted and not is_entry(order, book) and order.request.type != "market":
            families.setdefault(order.parent_id or order.id, []).append(order)
    entries = {order.id for order in cancelled if is_entry(order, book)}
    found = [(as_one_order(each), key if key in entries else "") for key, each in families.items()]
    return sorted(found, key=lambda each: not has_stop(each[0]))  # stops have first claim


def as_one_order(family: list[Order]) -> OrderRequest:
    """A lone exit as it is, or a target and its stop as one OCO order."""
    first = family[0].request
    size: Decimal = first.quantity - sum((order.filled_quantity for order in family), ZERO)
    if first.stop_loss_price is None and len(family) == 1:
        return replace(first, quantity=size, oco=False, notional=None)
    return replace(
        first,
        quantity=size,
        stop_loss_price=family[-1].request.stop_price or first.stop_loss_price,
        notional=None,
    )


def is_entry(order: Order, book: Book) -> bool:
    return not order.parent_id and not closes(order.request, book)


def unaccounted(symbol: str, account: Account, book: Book) -> Decimal:
    """What the account holds beyond our shares and a person's; below zero, what it lacks."""
    holding = account.positions.get(symbol)
    theirs = book.others.holdings.get(symbol, ZERO) if book.others else ZERO
    return (holding.quantity if holding else ZERO) - book.owned(symbol) - theirs


def closes(request: OrderRequest, book: Book) -> bool:
    return book.owned(request.symbol) * direction(request.side) < ZERO


def _immediate(request: OrderRequest, survey: Survey) -> bool:
    if request.type != "limit" or request.oco:
        return request.type == "market"
    limit, last = request.limit_price, survey.price(request.symbol)
    if limit is None or last is None or not limit.is_finite():
        return False
    return (limit - last) * direction(request.side) >= ZERO
