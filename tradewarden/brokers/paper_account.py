"""The paper broker's cash and holdings: trades, marks, splits, dividends and fees."""

from decimal import Decimal

from tradewarden.brokers.paper_books import PaperBooks
from tradewarden.core.account import Account, add_to_holding, split_holding
from tradewarden.core.clock import DAY
from tradewarden.core.events import CashMoved, PositionAdjusted, SplitApplied
from tradewarden.core.money import ZERO, Costs, to_decimal
from tradewarden.market.series import Dividend, Split
from tradewarden.market.view import MarketView

_BORROW_YEAR = 360 * DAY


class PaperAccount:
    """The ledger is exact. Marks are summed in floats, once for each instant."""

    def __init__(self, books: PaperBooks, view: MarketView, costs: Costs) -> None:
        self._books, self._view, self._costs = books, view, costs
        self._sizes = {symbol: float(held.quantity) for symbol, held in books.holdings.items()}
        self._marked_at, self._net, self._gross = -1, 0.0, 0.0
        self._account: Account | None = None

    def snapshot(self) -> Account:
        if self._marked_at != (now := self._view.clock.now):
            net = gross = 0.0
            price = self._view.price
            for symbol, size in self._sizes.items():
                value = size * (price(symbol) or self._fallback_mark(symbol))
                net += value
                gross += value if value > 0 else -value
            self._marked_at, self._net, self._gross, self._account = now, net, gross, None
        if self._account is None:
            books, net_value = self._books, Decimal(f"{self._net:.8f}")
            gross_value = net_value if self._gross == self._net else Decimal(f"{self._gross:.8f}")
            self._account = Account(books.cash, books.cash + net_value, gross_value, books.holdings)
        return self._account

    def trade(self, symbol: str, change: Decimal, price: Decimal, fee: Decimal) -> None:
        books = self._books
        books.cash -= change * price + fee
        before = self._sizes.get(symbol, 0.0)
        add_to_holding(books.holdings, symbol, change, price)
        after = self._resize(symbol)
        if self._marked_at == self._view.clock.now and (mark := self._view.price(symbol)):
            self._net += (after - before) * mark
            self._gross += (abs(after) - abs(before)) * mark
        else:
            self._marked_at = -1

    def split(self, symbol: str, split: Split) -> None:
        books = self._books
        fraction = split_holding(books.holdings, symbol, split.new, split.old)
        self._resize(symbol)
        self._marked_at = -1
        key = f"split:{symbol}:{split.time}"
        books.outbox.append(SplitApplied(split.time, key, symbol, split.new, split.old))
        if fraction:
            price = to_decimal(self._close_before(symbol, split.time)) * split.old / split.new
            self._move(
                CashMoved(split.time, f"{key}:cash", "cash_in_lieu", fraction * price, symbol)
            )

    def pay(self, symbol: str, dividend: Dividend) -> None:
        if held := self._books.holdings.get(symbol):
            key, amount = f"dividend:{symbol}:{dividend.time}", held.quantity * dividend.amount
            self._move(CashMoved(dividend.time, key, "dividend", amount, symbol))

    def delist(self, symbol: str) -> None:
        """Settle a holding at the last close that it ever had."""
        if held := self._books.holdings.get(symbol):
            now, price = self._view.clock.now, to_decimal(self._fallback_mark(symbol))
            self.trade(symbol, -held.quantity, price, ZERO)
            key = f"delisted:{symbol}:{now}"
            self._books.outbox.append(
                PositionAdjusted(now, key, "delisted", symbol, -held.quantity, price)
            )

    def charge_borrow(self, opened: int) -> None:
        """Charge each short for the nights since the last charge, up to the open at `opened`."""
        books = self._books
        nights = round((opened - books.borrowed_until) / DAY) if books.borrowed_until else 0
        books.borrowed_until = opened
        for symbol, held in books.holdings.items():
            if nights and held.quantity < ZERO and self._costs.borrow_rate:
                value = held.quantity * to_decimal(self._fallback_mark(symbol))
                fee = round(value * self._costs.borrow_rate * nights * DAY / _BORROW_YEAR, 6)
                self._move(CashMoved(opened, f"borrow:{symbol}:{opened}", "fee", fee, symbol))

    def _move(self, movement: CashMoved) -> None:
        self._books.cash += movement.amount
        self._books.outbox.append(movement)
        self._account = None

    def _resize(self, symbol: str) -> float:
        self._account = None
        if held := self._books.holdings.get(symbol):
            self._sizes[symbol] = size = float(held.quantity)
            return size
        self._sizes.pop(symbol, None)
        return 0.0

    def _fallback_mark(self, symbol: str) -> float:
        close = self._view.source_tape(symbol).last_close()
        return close or float(self._books.holdings[symbol].average_price)

    def _close_before(self, symbol: str, instant: int) -> float:
        tape = self._view.source_tape(symbol)
        close: float = tape.closes[max(int(tape.series.ends.searchsorted(instant, "right")) - 1, 0)]
        return close
