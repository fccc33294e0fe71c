"""Gathers what the gate needs. Whatever cannot be read is left as None, which denies."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING

from tradewarden.brokers.protocol import Broker
from tradewarden.core.account import Account, Asset
from tradewarden.core.authority import Caller
from tradewarden.core.clock import DAY, MINUTE
from tradewarden.core.errors import BrokerError, DataError, InputError
from tradewarden.core.money import ZERO, Costs, to_decimal
from tradewarden.core.orders import Order, OrderReport, OrderRequest
from tradewarden.market.calendar import Hours
from tradewarden.market.view import MarketView
from tradewarden.risk.policy import Policy
from tradewarden.risk.sizing import claim
from tradewarden.risk.snapshot import NO_CLAIM, Claim, Rate, Snapshot, Working
from tradewarden.trading.claims import Claims, Supposed

if TYPE_CHECKING:
    from tradewarden.trading.ledger import Ledger

log = logging.getLogger(__name__)

UNREADABLE = (BrokerError, DataError, InputError)


class Survey:
    def __init__(
        self,
        ledger: "Ledger",
        broker: Broker,
        view: MarketView,
        costs: Costs,
        *,
        volume_optional: bool,
    ) -> None:
        self._ledger, self._book, self._broker = ledger, ledger.book, broker
        self._view, self._clock = view, view.clock
        self._claims: Claims | None = None  # made when first needed, as it hears every event
        self.costs, self._volume_optional = costs, volume_optional
        self.policy = Policy(symbols=frozenset())  # nothing may be bought until the desk opens
        self.hours: Hours = view.calendar.stocks
        self.bar = self.bar_end = 0  # those of the latest wake
        self.foreign_orders: Sequence[OrderReport] = ()

    def current_bar(self) -> int:
        """What ids and duplicates are counted in: the wake's bar, or outside it the minute."""
        now = self._clock.now
        return self.bar if now < self.bar_end else now - now % MINUTE

    def deadline(self, caller: Caller) -> int:
        """Until when what `caller` starts now may still be sent."""
        if caller.in_wake and not caller.delay_secs:
            return self.bar_end
        # It cannot fill before the next open, so it has until the bar after that is over.
        start = self._clock.now + caller.delay_secs
        opened, close = self.hours.bounds(session := self.hours.upcoming(start))
        length = min(self._view.bar_seconds, DAY)
        start = opened if start <= opened else start + (opened - start) % length
        if start >= close:
            start, close = self.hours.bounds(session + 1)
        return min(start + length, close)

    def account(self) -> Account | None:
        try:
            return self._broker.account()
        except UNREADABLE as error:
            log.warning("the account could not be read: %s", error)
            return None

    def asset(self, symbol: str) -> Asset | None:
        try:
            return self._broker.asset(symbol)
        except UNREADABLE as error:
            log.warning("asset %s could not be read: %s", symbol, error)
            return None

    def price(self, symbol: str) -> Decimal | None:
        return self._quote(symbol)[0]

    def counted(self, ignoring: Collection[str], symbol: str) -> list[tuple[Order, Decimal]]:
        """Our orders that may fill, with how much. Held legs claim what their entry has filled."""
        working, counted = self._book.working, list[tuple[Order, Decimal]]()
        pairs: dict[str, int] = {}
        for order in self._book.working_orders(symbol):
            if order.id in ignoring or order.parent_id in ignoring:
                continue
            quantity = order.remaining
            parent = working.get(order.parent_id) if order.parent_id else None
            if parent is not None and not parent.request.oco:
                quantity = parent.filled_quantity
                if not quantity:
                    continue
            if order.request.oco:
                first = pairs.setdefault(order.parent_id or order.id, len(counted))
                if first < len(counted):
                    counted[first] = counted[first][0], counted[first][1] - order.filled_quantity
                    quantity = ZERO
            counted.append((order, quantity))
        return counted

    def working(self, ignoring: Collection[str], symbol: str) -> tuple[Working, ...]:
        """Everyone's working orders in `symbol`, with its last price."""
        if symbol not in self._book.working_in and not self.foreign_orders:
            return ()
        ours, found = self.counted(ignoring, symbol), list[Working]()
        theirs = [
            (report, report.request)
            for report in self.foreign_orders
            if report.request and report.request.symbol == symbol and report.status != "held"
        ]
        last = self.price(symbol) if ours or theirs else None
        for order, size in ours:
            status = order.status
            absent = status == "pending_approval" or (status == "unknown" and order.withdrawn_by)
            found.append(Working(order.id, order.request, size, last, True, not absent))
        for report, request in theirs:
            price = last or request.limit_price or request.stop_price
            size = request.quantity - report.filled_quantity
            found.append(Working(report.id, request, size, price, False))
        return tuple(found)

    def _elsewhere(
        self, symbol: str, account: Account, ignoring: Collection[str], supposed: Supposed | None
    ) -> Claim:
        """What working orders in the other symbols claim."""
        moment: object
        if supposed is not None:
            claims, moment = supposed.claims, "one check"
        else:
            if self._claims is None:
                self._claims = Claims(self._book)
                self._ledger.listeners.insert(0, self._claims.hear)
            claims, moment = self._claims, None if self.foreign_orders else self._view.moment
            ignoring = ()  # only a whole plan sets aside orders in other symbols

        def claim_of(name: str) -> Claim:
            held = account.positions.get(name)
            return claim(self.working(ignoring, name), held.quantity if held else ZERO, self.costs)

        theirs = (report.request.symbol for report in self.foreign_orders if report.request)
        return claims.outside(symbol, chain(self._book.working_in, theirs), claim_of, moment)

    def within_reach(self, symbol: str, owned: Decimal, held: Decimal) -> Decimal:
        """Our position less an unexplained shortfall, which a person's shares must not cover."""
        book = self._book
        if symbol not in book.blocked or book.others is None:
            return owned
        left = held - book.others.holdings.get(symbol, ZERO)
        return max(min(owned, left), ZERO) if owned > ZERO else min(max(owned, left), ZERO)

    def snapshot(
        self,
        request: OrderRequest,
        caller: Caller,
        account: Account | None,
        ignoring: Collection[str] = (),
        counts_rate: bool = True,
        counts_duplicates: bool = True,
        supposed: Supposed | None = None,
    ) -> Snapshot:
        book, symbol, now = self._book, request.symbol, self._clock.now
        policy = self.policy.for_agents(caller.agents) if caller.agents else self.policy
        ours = (supposed or book).positions.get(symbol)
        held = account.positions.get(symbol) if account is not None else None
        closing = ours is not None and (ours.quantity > ZERO) == (request.side == "sell")
        # No vendor is asked about a symbol that may not be traded anyway.
        known = ours is not None or policy.symbols is None or symbol in policy.symbols
        price, age = self._quote(symbol) if known else (None, 0)
        is_open = self._view.calendar.for_symbol(symbol).is_open(now)
        owned, whole = ours.quantity if ours else ZERO, held.quantity if held else ZERO
        elsewhere = NO_CLAIM
        if (book.working or self.foreign_orders) and account is not None and not closing:
            elsewhere = self._elsewhere(symbol, account, ignoring, supposed)
        return Snapshot(
            now,
            caller,
            policy,
            self.costs,
            account,
            self.asset(symbol) if known else Asset(),
            price,
            age,
            self.within_reach(symbol, owned, whole) if book.blocked and owned else owned,
            whole,
            self.working(ignoring, symbol),
            elsewhere,
            self._volume(symbol) if price is not None and not closing else None,
            self._volume_optional or closing,
            is_open,
            self._broker_open(symbol) if is_open else False,
            caller.deadline or (self.bar_end if caller.in_wake else 0),
            book.halt,
            book.tripped,
            book.day_start_equity,
            book.peak_equity,
            (book.blocked.get(symbol) or book.blocked.get("*", "")) if book.blocked else "",
            self._rates(caller, now) if counts_rate and not closing else (),
            self._sent_this_bar(symbol, ignoring) if counts_duplicates else (),
        )

    def _quote(self, symbol: str) -> tuple[Decimal | None, int]:
        try:
            quote = self._view.quote(symbol)
        except UNREADABLE as error:
            log.warning("no price for %s: %s", symbol, error)
            return None, 0
        if quote is None or not 0 < quote.price < 1e15:
            return None, 0
        return to_decimal(quote.price), quote.age_secs

    def _volume(self, symbol: str) -> Decimal | None:
        try:
            volume = self._view.average_daily_volume(symbol)
        except UNREADABLE:
            return None
        return None if volume is None else to_decimal(volume)

    def _broker_open(self, symbol: str) -> bool | None:
        try:
            return self._broker.is_open(symbol)
        except UNREADABLE:
            return None

    def _rates(self, caller: Caller, now: int) -> tuple[Rate, ...]:
        opened = self.hours.last_open(now)
        rates = []
        for agent in ("", *caller.agents):
            times = self._book.sent_times.get(agent, ())
            sent = len(times)
            rates.append(
                Rate(
                    agent,
                    sent - bisect_left(times, now - MINUTE + 1),
                    sent - bisect_left(times, opened),
                )
            )
        return tuple(rates)

    def _sent_this_bar(self, symbol: str, ignoring: Collection[str]) -> tuple[OrderRequest, ...]:
        book, bar, sent = self._book, self.current_bar(), []
        for order_id in reversed(book.sent_ids.get(symbol, ())):
            order = book.orders[order_id]
            if order.time < bar:
                break
            if order_id not in ignoring and (order.filled_quantity or not order.is_final):
                sent.append(order.request)
        for plan in book.plans.values():
            for step in plan.steps:
                if step.request.symbol == symbol and step.order_id not in book.orders:
                    sent.append(step.request)
        return tuple(sent)
