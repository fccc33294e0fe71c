"""The built-in broker. It fills orders from the as-of view, in backtests and in paper trading."""

from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from typing import cast

import msgspec
from msgspec.structs import replace

from tradewarden.brokers.paper_account import PaperAccount
from tradewarden.brokers.paper_books import PaperBooks, PaperOrder, load_books
from tradewarden.brokers.paper_exchange import GTC_LIFE, PaperExchange
from tradewarden.brokers.paper_refusals import refuse_form, refuse_funds, refuse_position
from tradewarden.brokers.protocol import Update
from tradewarden.core.account import Account, Asset
from tradewarden.core.clock import DAY
from tradewarden.core.errors import BrokerRejected, InputError
from tradewarden.core.money import SMALLEST_LOT, ZERO, Costs, to_decimal
from tradewarden.core.orders import FINAL, Order, OrderReport, OrderRequest, is_crypto
from tradewarden.market.series import Split
from tradewarden.market.tape import NEVER
from tradewarden.market.view import MarketView

_STOCK, _COIN = Asset(), Asset(shortable=False, price_step=SMALLEST_LOT)
_UNTRADABLE = Asset(tradable=False)
_KEEP_FINAL_ORDERS = 3 * DAY


class PaperBroker:
    def __init__(
        self,
        view: MarketView,
        cash: Decimal,
        costs: Costs,
        *,
        saved: bytes | None = None,
        save: Callable[[bytes], None] | None = None,
    ) -> None:
        """`save` is given the books after each change, and `saved` takes them back."""
        self._view, self._clock, self._on_save = view, view.clock, save
        self._books = books = load_books(saved) if saved else PaperBooks(cash)
        self._account = PaperAccount(books, view, costs)
        self._exchange = PaperExchange(books, self._account, view, costs)
        self._working = self._exchange.working
        self._due: dict[str, int] = {}  # by symbol, when it next has a split, dividend or end
        self._quiet_until, self._version = 0, view.version
        self._saved, self._matched_at = saved, 0
        self._reserves: dict[str, Decimal] | None = None  # by symbol, at this instant's prices

    def account(self) -> Account:
        return self._account.snapshot()

    def asset(self, symbol: str) -> Asset:
        try:
            if self._view.has_ended(symbol):
                return _UNTRADABLE
        except InputError:
            return _UNTRADABLE
        return _COIN if is_crypto(symbol) else _STOCK

    def is_open(self, symbol: str) -> bool:
        return self._view.calendar.for_symbol(symbol).is_open(self._clock.now)

    def submit(self, order: Order) -> Sequence[OrderReport]:
        books, request, now = self._books, order.request, self._clock.now
        if order.id in books.orders:
            return self.lookup(order.id)
        symbol, asset = request.symbol, self.asset(request.symbol)
        quote = self._view.quote(symbol) if asset.tradable else None
        if refusal := self._refusal(request, asset, to_decimal(quote.price) if quote else None):
            raise BrokerRejected(refusal)
        self._watch(request, now)
        placed = self._place(order, now)
        earlier, books.outbox = books.outbox, []
        self._exchange.offer(symbol, quote, placed[:1])
        news, books.outbox = books.outbox, earlier
        self._changed(symbol)
        if len(placed) > 1 or not news:
            news += [entry.report(now) for entry in placed if entry.status not in FINAL]
        return cast("list[OrderReport]", news)  # matching makes no other news

    def cancel(self, order: Order) -> None:
        if entry := self._books.orders.get(order.id):
            self._advance(self._clock.now)  # it may have filled since anyone asked
            self._exchange.match_before_cancel(entry, self._clock.now)
            self._exchange.end(entry, "canceled", self._clock.now)
            self._changed(entry.request.symbol)

    def lookup(self, order_id: str) -> Sequence[OrderReport]:
        family = (o for o in self._books.orders.values() if order_id in (o.id, o.parent_id))
        return [order.report(self._clock.now) for order in family]

    def poll(self, working: Collection[Order], deep: bool) -> Sequence[Update]:
        books, now = self._books, self._clock.now
        if deep and self._on_save is not None:
            self._forget(working)
        quiet = now < self._quiet_until and self._version == self._view.version
        if quiet and not self._working and not books.outbox:
            return ()
        if not quiet:  # a fill whose reply was lost must be booked before a split is
            lost = (order.id for order in working if order.status == "unknown")
            books.outbox += (report for key in lost for report in self.lookup(key))
        self._advance(now)
        self._save()
        news, books.outbox = books.outbox, []
        return news

    def quiet_until(self) -> int:
        """This holds until bars are loaded anew."""
        until = 0 if self._books.outbox else self._quiet_until
        for symbol in self._working:
            until = min(until, self._exchange.calm.get(symbol, 0))
        return until

    def list_orders(self, since: int | None = None) -> Sequence[OrderReport]:
        return [
            replace(order.report(order.time), request=order.request)
            for order in self._books.orders.values()
            if order.status not in FINAL or (since is not None and order.time >= since)
        ]

    def _advance(self, now: int) -> None:
        if now >= self._quiet_until or self._version != self._view.version:
            self._apply_actions(now)
        elif now == self._matched_at:
            return  # no price has changed, and newer orders met it when they came
        self._matched_at = now
        self._reserves = None
        self._exchange.advance(now)

    def _refusal(self, request: OrderRequest, asset: Asset, last: Decimal | None) -> str | None:
        holding = self._books.holdings.get(request.symbol)
        held = holding.quantity if holding else ZERO
        others = self._claims(request.symbol) if self._working else ()
        refusal = refuse_form(request, asset, last) or refuse_position(request, held, others)
        if refusal or (held < ZERO if request.side == "buy" else held > ZERO):
            return refusal
        price = request.limit_price or last
        if price is None:
            return f"there is no price for {request.symbol}"
        reserved = self._reserved() if self._working else ZERO
        return refuse_funds(request, request.quantity * price + reserved, self.account())

    def _claims(self, symbol: str) -> Iterator[tuple[OrderRequest, Decimal]]:
        """Working orders and their sizes. Two that cancel each other claim their shares once."""
        for order in self._working.get(symbol, ()):
            if order.status != "held":
                left = ZERO if order.sibling_id > order.id else self._exchange.remaining(order)
                yield order.request, left

    def _reserved(self) -> Decimal:
        """The buying power that working entries hold."""
        if self._reserves is None:
            self._reserves = {symbol: self._reserve(symbol) for symbol in self._working}
        return sum(filter(None, self._reserves.values()), ZERO)

    def _reserve(self, symbol: str) -> Decimal:
        total, holding = ZERO, self._books.holdings.get(symbol)
        for order in self._working.get(symbol, ()):
            request = order.request
            closes = holding and (holding.quantity > ZERO) == (request.side == "sell")
            if not closes and not order.parent_id:
                price = request.limit_price or to_decimal(self._view.price(symbol) or 0)
                total += self._exchange.remaining(order) * price
        return total

    def _place(self, order: Order, now: int) -> list[PaperOrder]:
        request, not_before = order.request, max(order.not_before, now)
        entry = PaperOrder(order.id, request, "open", now, not_before, cash_only=order.cash_only)
        if request.time_in_force == "gtc":
            entry.expires = now + GTC_LIFE
        else:
            opened, close = self._view.calendar.for_symbol(request.symbol).around(not_before)
            entry.expires = close if not_before <= opened else 0
        placed = [entry]
        if request.stop_loss_price or request.take_profit_price:
            for suffix, leg in request.legs():
                placed.append(PaperOrder(order.id + suffix, leg, "held", now, not_before, order.id))
            if request.oco:
                placed[1].status, placed[1].expires = "open", entry.expires
            if request.oco or len(placed) == 3:
                placed[-1].sibling_id, placed[-2].sibling_id = placed[-2].id, placed[-1].id
        for each in placed:
            self._books.orders[each.id] = each
            self._exchange.add(each)
        return placed

    def _watch(self, request: OrderRequest, now: int) -> None:
        """Follow a symbol's splits and dividends from now on, and the borrow fee if it is due."""
        books, symbol = self._books, request.symbol
        if symbol not in self._due:
            after = books.actions_after.setdefault(symbol, now)
            self._due[symbol] = due = self._view.quiet_until(symbol, after)
            self._quiet_until = min(self._quiet_until, due)
        if request.side == "sell" and symbol not in books.holdings and not books.borrowed_until:
            hours = self._view.calendar.stocks
            books.borrowed_until, self._quiet_until = hours.around(now)[0], 0

    def _apply_actions(self, now: int) -> None:
        books, view = self._books, self._view
        if self._version != view.version:
            self._due.clear()
            self._exchange.calm.clear()
        for symbol, after in tuple(books.actions_after.items()):
            if self._due.get(symbol, 0) <= now:
                self._apply_actions_of(symbol, after, now)
        self._version = view.version
        self._quiet_until = min(self._due.values(), default=NEVER)
        if books.borrowed_until:
            hours = view.calendar.stocks
            session = hours.latest(now)
            if (opened := hours.bounds(session)[0]) > books.borrowed_until:
                self._account.charge_borrow(opened)
            if self._working or any(held.quantity < ZERO for held in books.holdings.values()):
                self._quiet_until = min(self._quiet_until, hours.bounds(session + 1)[0])
            else:
                books.borrowed_until = 0

    def _apply_actions_of(self, symbol: str, after: int, now: int) -> None:
        books, exchange = self._books, self._exchange
        for action in self._view.actions(symbol, after):
            exchange.catch_up(symbol, after := action.time)
            if isinstance(action, Split):
                exchange.split(symbol, action)
                self._account.split(symbol, action)
            else:
                self._account.pay(symbol, action)
        if self._view.has_ended(symbol):
            exchange.catch_up(symbol, now)
            self._account.delist(symbol)  # first, so that its stops leave no shares unprotected
            for order in tuple(self._working.get(symbol, ())):
                exchange.end(order, "canceled", now, f"{symbol} no longer trades")
        if symbol in books.holdings or symbol in self._working:
            books.actions_after[symbol] = after
            self._due[symbol] = self._view.quiet_until(symbol, after)
        else:
            del books.actions_after[symbol]
            self._due.pop(symbol, None)

    def _forget(self, working: Collection[Order]) -> None:
        """Drop old, final orders from the stored books, unless their end is still awaited."""
        oldest, awaited = self._clock.now - _KEEP_FINAL_ORDERS, {order.id for order in working}
        for order in tuple(self._books.orders.values()):
            if order.time < oldest and order.status in FINAL and order.id not in awaited:
                del self._books.orders[order.id]

    def _changed(self, symbol: str) -> None:
        """After an order in `symbol` is placed or cancelled."""
        if self._reserves is not None:
            self._reserves[symbol] = self._reserve(symbol)
        self._save()

    def _save(self) -> None:
        if self._on_save is None:
            return
        if (content := msgspec.json.encode(self._books)) != self._saved:
            self._on_save(content)
            self._saved = content
