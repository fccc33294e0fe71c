"""Turnover, costs and closed trades, from a journal's fills."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

from tradewarden.core import events
from tradewarden.core.account import Holdings, add_to_holding, split_holding
from tradewarden.core.money import ZERO


@dataclass(slots=True)
class Trading:
    """A closed trade is an order that reduced a position. Its gain is taken against the average
    cost, after the commissions on both sides and without dividends."""

    fills: int = 0
    traded: Decimal = ZERO  # the value of all buys and sells
    fees: Decimal = ZERO  # commissions and borrowing
    dividends: Decimal = ZERO
    gains: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))  # by order

    @property
    def win_rate(self) -> float | None:
        wins = sum(gain > 0 for gain in self.gains.values())
        return wins / len(self.gains) if self.gains else None

    def average(self, *, winning: bool) -> Decimal | None:
        """The mean gain of the trades that won, or of the rest."""
        gains = [gain for gain in self.gains.values() if (gain > 0) == winning]
        return sum(gains, ZERO) / len(gains) if gains else None

    def turnover(self, average_equity: float, years: float) -> float | None:
        """Times a year that the account was turned over; a buy and its sale count once."""
        return float(self.traded) / 2 / average_equity / years if average_equity > 0 else None


def trading_of(journal: Iterable[events.Event]) -> Trading:
    trading = Trading()
    holdings: Holdings = {}

    def book(trade_id: str, symbol: str, change: Decimal, price: Decimal) -> None:
        held = holdings.get(symbol)
        if held and held.quantity * change < 0:
            closed = min(abs(change), abs(held.quantity)).copy_sign(held.quantity)
            trading.gains[trade_id] += closed * (price - held.average_price)
        add_to_holding(holdings, symbol, change, price)

    for event in journal:
        if type(event) is events.Fill and event.quantity:
            change = event.quantity if event.side == "buy" else -event.quantity
            book(event.order_id, event.symbol, change, event.price + event.fee / change)
            trading.fills += 1
            trading.traded += event.quantity * event.price
            trading.fees += event.fee
        elif type(event) is events.SplitApplied:
            split_holding(holdings, event.symbol, event.new, event.old)
        elif type(event) is events.PositionAdjusted and event.quantity:
            book(event.id, event.symbol, event.quantity, event.price)
        elif type(event) is events.CashMoved:
            if event.kind == "dividend":
                trading.dividends += event.amount
            elif event.kind == "fee":
                trading.fees -= event.amount
    return trading
