"""One comparison of the books with the broker's account."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from tradewarden.core.account import Account
from tradewarden.core.money import ZERO
from tradewarden.core.orders import FINAL, OrderReport
from tradewarden.risk.snapshot import direction
from tradewarden.trading.desk import Desk
from tradewarden.trading.ids import parse_id
from tradewarden.trading.rebuild import book_listing, family_id


class Position(NamedTuple):
    """One symbol. The books agree with the broker when `held` is `ours` and `theirs` together."""

    held: Decimal
    ours: Decimal
    theirs: Decimal  # a person's share at the last agreement, with what they have traded since
    they_bought: Decimal = ZERO

    @property
    def difference(self) -> Decimal:
        return self.held - self.ours - self.theirs

    @property
    def safe_share(self) -> Decimal:
        """How much of `ours` the account still covers once a person's share is set aside."""
        sign = 1 if self.ours > ZERO else -1
        spare = self.held * sign - max(self.theirs * sign, ZERO)
        return min(abs(self.ours), max(spare, ZERO)) * sign + ZERO


class Reading(NamedTuple):
    time: int
    account: Account
    positions: dict[str, Position]
    foreign: list[OrderReport]  # other people's orders that are working or recent


def split_listing(
    desk: Desk, reports: Sequence[OrderReport]
) -> tuple[list[OrderReport], list[OrderReport]]:
    """Our orders, and everyone else's."""
    ours: list[OrderReport] = []
    foreign: list[OrderReport] = []
    for report in reports:
        is_ours = report.id in desk.book.orders or (
            (parsed := parse_id(report.id)) and parsed.deployment == desk.config.deployment
        )
        (ours if is_ours else foreign).append(report)
    return ours, foreign


def take_reading(desk: Desk, since: int) -> Reading:
    """Book our orders from `since` on, then read the account. The caller holds the desk's lock."""
    book, now = desk.book, desk.clock.now
    ours, foreign = split_listing(desk, desk.broker.list_orders(since))
    book_listing(desk, ours)
    desk.foreign_orders = list(_counted(desk, foreign))
    traded, bought = _traded_by_others(desk, foreign)
    account, agreed = desk.broker.account(), book.others
    before = agreed.holdings if agreed else {}
    positions = {}
    for symbol in sorted({*account.positions, *book.positions, *before, *traded}):
        holding, owned = account.positions.get(symbol), book.owned(symbol)
        held = holding.quantity if holding else ZERO
        theirs = before.get(symbol, ZERO) + traded[symbol]
        if agreed is None and (held - owned) * owned >= ZERO:
            theirs = held - owned  # the first look: what we did not buy is a person's
        positions[symbol] = Position(held, owned, theirs, bought[symbol])
    return Reading(now, account, positions, foreign)


def _traded_by_others(
    desk: Desk, listed: list[OrderReport]
) -> tuple[defaultdict[str, Decimal], defaultdict[str, Decimal]]:
    """Their net fills and their purchases by symbol, since the last agreement."""
    traded: defaultdict[str, Decimal] = defaultdict(Decimal)
    bought: defaultdict[str, Decimal] = defaultdict(Decimal)
    if (agreed := desk.book.others) is None:
        return traded, bought
    reports = {report.id: report for report in listed}
    # One that has closed since is not in the listing if it was placed long ago.
    for gone in {family_id(order_id) for order_id in agreed.fills.keys() - reports.keys()}:
        reports |= {report.id: report for report in desk.broker.lookup(gone)}
    for report in reports.values():
        filled, value = agreed.fills.get(report.id, (ZERO, ZERO))
        # A split changes the quantity that has filled, but only a trade changes its value.
        if report.filled_value > value and (request := report.request):
            quantity = report.filled_quantity - filled
            traded[request.symbol] += quantity * direction(request.side)
            bought[request.symbol] += quantity if request.side == "buy" else ZERO
    return traded, bought


def _counted(desk: Desk, foreign: list[OrderReport]) -> Iterator[OrderReport]:
    """Their working orders as the gate counts them: in shares, and one of a target and its stop."""
    seen = set()
    for report in foreign:
        request = report.request
        if request is None or report.status in FINAL or report.status == "held":
            continue
        if (group := (family_id(report.id), request.side)) in seen:
            continue
        seen.add(group)
        if request.notional and (price := desk.survey.price(request.symbol)):
            quantity = max(request.notional / price, report.filled_quantity)
            report = replace(report, request=replace(request, quantity=quantity, notional=None))
        yield report
