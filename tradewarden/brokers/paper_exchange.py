"""The paper broker's order book: working orders meet bars and quotes, oldest price first."""

from bisect import bisect_left, bisect_right
from decimal import Decimal

from tradewarden.brokers.paper_account import PaperAccount
from tradewarden.brokers.paper_books import PaperBooks, PaperOrder
from tradewarden.brokers.paper_prices import Candle, after_entry, calm_range, price_at, price_within
from tradewarden.core.clock import DAY, LAST_MINUTES
from tradewarden.core.money import ONE, SMALLEST_LOT, ZERO, Costs, round_to, to_decimal
from tradewarden.core.orders import FINAL, Status, is_crypto
from tradewarden.market.series import Split
from tradewarden.market.tape import NEVER
from tradewarden.market.view import MarketView, Quote

VOLUME_SHARE = 0.25  # of the average of the 20 bars before, the most that one bar fills
GTC_LIFE = 90 * DAY


class PaperExchange:
    def __init__(
        self, books: PaperBooks, account: PaperAccount, view: MarketView, costs: Costs
    ) -> None:
        self._books, self._account, self._view, self._costs = books, account, view, costs
        self.working: dict[str, list[PaperOrder]] = {}  # by symbol
        self._taken: dict[str, tuple[int, float]] = {}  # by symbol: a bar, and what it has filled
        self.calm: dict[str, int] = {}  # by symbol: until when its orders are sure to just rest
        for order in books.orders.values():
            if order.status not in FINAL:
                self.add(order)

    def add(self, order: PaperOrder) -> None:
        self.working.setdefault(order.request.symbol, []).append(order)
        self.calm.pop(order.request.symbol, None)

    def advance(self, now: int) -> None:
        """Match every order against the bars completed by now, and then the price of the moment."""
        for symbol in [name for name in self.working if self.calm.get(name, 0) <= now]:
            self.catch_up(symbol, now)
            if symbol in self.working:
                self.offer(symbol, self._view.quote(symbol))
            if (orders := self.working.get(symbol)) and (prices := calm_range(orders)):
                expiries = [order.expires for order in orders if order.expires]
                self.calm[symbol] = min(self._view.calm_until(symbol, *prices), *expiries, NEVER)

    def remaining(self, order: PaperOrder) -> Decimal:
        left = order.request.quantity - order.filled_quantity
        sibling = self._books.orders.get(order.sibling_id) if order.sibling_id else None
        return left - sibling.filled_quantity if sibling else left

    def catch_up(self, symbol: str, until: int) -> None:
        """Match the bars completed by `until`, and expire what has run out by then."""
        orders = self.working.get(symbol)
        if not orders:
            return
        tape = self._view.source_tape(symbol)
        if rested := bisect_right(tape.ends, min(self.calm.pop(symbol, 0), until)):
            for order in orders:
                order.not_before = max(order.not_before, tape.ends[rested - 1])
        active = (order.not_before for order in orders if order.status != "held")
        for index in range(bisect_left(tape.starts, min(active, default=until)), tape.count):
            start, end = tape.starts[index], tape.ends[index]
            if end > until or not orders:
                break
            self._expire(orders, start)
            self._match_bar(
                orders, Candle(*tape.series.values[:4, index].tolist()), start, end, index
            )
            for order in orders:
                order.not_before = max(order.not_before, end)
        self._expire(orders, until)

    def match_before_cancel(self, order: PaperOrder, now: int) -> None:
        """An order that has rested through a bar until its last minutes has met that bar.

        Otherwise a stop that is moved just before each close could never be hit.
        """
        symbol, root = order.request.symbol, order.parent_id or order.id
        tape = self._view.source_tape(symbol)
        start, end = tape.starts[index := tape.count], tape.ends[index]
        if self._view.moment is None or not start < now or now < end - LAST_MINUTES:
            return
        family = [o for o in self.working.get(symbol, ()) if (o.parent_id or o.id) == root]
        bar = Candle(*tape.series.values[:4, index].tolist())
        rested = [o for o in family if o.status != "held" and o.not_before <= start]
        self._match_range(rested, bar, now, index)
        for each in rested:
            each.not_before = end

    def offer(
        self, symbol: str, quote: Quote | None, orders: list[PaperOrder] | None = None
    ) -> None:
        """Match `orders`, by default all of the symbol's, against the price of the moment."""
        if quote is not None and quote.tradable:
            bar = self._view.source_tape(symbol).count
            for order in orders or tuple(self.working.get(symbol, ())):
                best = order.best_price
                self._match_price(order, quote.price, quote.time, bar)
                if order.best_price != best:  # earlier prices say nothing of the moved stop
                    order.not_before = quote.time

    def end(self, order: PaperOrder, status: Status, time: int, note: str = "") -> None:
        """Finish an order, and with it whatever hangs on it."""
        if order.status in FINAL:
            return
        order.status, symbol = status, order.request.symbol
        orders = self.working[symbol]
        orders.remove(order)
        self._books.outbox.append(order.report(time, note))
        for other in tuple(orders):
            if other.id == order.sibling_id:
                self.end(
                    other,
                    "expired" if status == "expired" else "canceled",
                    time,
                    "its sibling ended",
                )
            elif other.parent_id == order.id and status != "filled":
                self.end(other, "canceled", time, "its entry ended")
            elif other.parent_id == order.id:
                other.status, other.not_before, other.expires = "open", time, order.expires
                self._books.outbox.append(other.report(time))
        if not orders:
            self.working.pop(symbol, None)

    def split(self, symbol: str, split: Split) -> None:
        """Restate working orders in the new shares, or cancel those that do not come out whole."""
        for order in tuple(self.working.get(symbol, ())):
            # Rounded apart from the position, what is left of these could be more than it.
            uneven = split.old > 1 and (order.filled_quantity or order.request.quantity % ONE)
            if uneven or not order.request.after_split(split.new, split.old).quantity:
                self.end(order, "canceled", split.time, "it cannot be restated after the split")
        for order in self.working.get(symbol, ()):
            order.request = order.request.after_split(split.new, split.old)
            order.filled_quantity = order.filled_quantity * split.new / split.old
            order.best_price *= split.old / split.new

    def _match_bar(
        self, orders: list[PaperOrder], bar: Candle, start: int, end: int, index: int
    ) -> None:
        for order in tuple(orders):
            self._match_price(order, bar.open, start, index)
        live = [order for order in orders if order.status != "held" and order.not_before <= start]
        self._match_range(live, bar, end - 1, index)

    def _match_range(self, orders: list[PaperOrder], bar: Candle, time: int, index: int) -> None:
        for order in sorted(orders, key=lambda order: order.request.type == "limit"):  # stops win
            if order.status not in FINAL and (price := price_within(order, bar)) is not None:
                self._fill(order, price, time, index)
                if order.status == "filled":
                    others = self.working.get(order.request.symbol, ())
                    legs = [leg for leg in others if leg.parent_id == order.id]
                    self._match_range(
                        legs, after_entry(bar, price, order.request.side), time, index
                    )

    def _match_price(self, order: PaperOrder, price: float, time: int, bar: int) -> None:
        if order.not_before > time or order.status == "held" or order.status in FINAL:
            return
        if price_at(order, price) is not None:
            self._fill(order, price, time, bar)
        if order.request.time_in_force == "ioc":
            self.end(order, "canceled", time, "immediate or cancel")
        elif not order.expires and order.status not in FINAL:
            hours = self._view.calendar.for_symbol(order.request.symbol)
            order.expires = hours.around(time)[1]

    def _expire(self, orders: list[PaperOrder], now: int) -> None:
        for order in tuple(orders):
            if order.expires and order.expires <= now:
                self.end(order, "expired", order.expires)

    def _fill(self, order: PaperOrder, market: float, time: int, bar: int) -> None:
        request, costs, buying = order.request, self._costs, order.request.side == "buy"
        price = to_decimal(market)
        if costs.slippage:
            price *= ONE + costs.slippage if buying else ONE - costs.slippage
            if request.limit_price is not None:
                price = (
                    min(price, request.limit_price) if buying else max(price, request.limit_price)
                )
        wanted = self.remaining(order)
        quantity = self._within_volume(order, wanted, bar)
        short_of_cash = False
        if buying and order.cash_only:  # the price may have gapped since the gate saw it
            each = price + costs.commission_per_share
            if short_of_cash := quantity * each > self._books.cash:
                quantity = round_to(max(self._books.cash, ZERO) / each, _lot(order))
        if quantity:
            fee = quantity * costs.commission_per_share
            self._account.trade(request.symbol, quantity if buying else -quantity, price, fee)
            order.filled_quantity += quantity
            order.filled_value += quantity * price
            order.fee += fee
        if order.filled_quantity == request.quantity:
            self.end(order, "filled", time)
        elif short_of_cash or quantity == wanted:
            self.end(
                order,
                "canceled",
                time,
                "not enough cash" if short_of_cash else "its sibling filled the rest",
            )
        elif quantity:
            order.status = "partially_filled"
            self._books.outbox.append(order.report(time))

    def _within_volume(self, order: PaperOrder, wanted: Decimal, bar: int) -> Decimal:
        symbol = order.request.symbol
        volume = self._view.source_tape(symbol).average_volume(bar)
        if volume is None:
            return wanted
        taken_in, taken = self._taken.get(symbol, (bar, 0.0))
        taken = taken if taken_in == bar else 0.0
        # However thin the market, a bar has room for one share.
        room = volume * VOLUME_SHARE
        room = (room if room > 1 or is_crypto(symbol) else 1) - taken
        size = float(wanted)
        if size > room:
            wanted = round_to(
                to_decimal(max(room, 0.0)), SMALLEST_LOT if is_crypto(symbol) else ONE
            )
            size = float(wanted)
        self._taken[symbol] = bar, taken + size
        return wanted


def _lot(order: PaperOrder) -> Decimal:
    fractional = is_crypto(order.request.symbol) or order.request.quantity % ONE
    return SMALLEST_LOT if fractional else ONE
