"""`Strategy`, the class that users subclass."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from tradewarden.core.clock import parse_interval, to_datetime
from tradewarden.core.errors import InputError
from tradewarden.core.money import Number
from tradewarden.core.orders import Order
from tradewarden.core.text import redact
from tradewarden.market.indicators import Indicators
from tradewarden.market.tape import Bars
from tradewarden.risk.gate import Rule
from tradewarden.strategy.services import Services
from tradewarden.strategy.values import Position, StrategyOrder
from tradewarden.strategy.variables import Vars
from tradewarden.trading.requests import make_request, request_with_terms

if TYPE_CHECKING:
    from tradewarden.agents.manager import Agents
    from tradewarden.backtest.results import BacktestResult

log = logging.getLogger("tradewarden.strategy")


class Strategy:
    """Override `initialize`, `on_trading_iteration` and any other hook.

    `symbols`, `risk`, `rules` and `sleeptime` may be set in `initialize`, and no later.
    """

    symbols: Sequence[str] = ()
    parameters: Mapping[str, Any] = {}
    risk: Mapping[str, Any] = {}
    rules: Sequence[Rule] = ()
    sleeptime: str | int = "1D"

    vars: Vars
    indicators: Indicators

    def _attach(self, services: Services) -> None:
        self._services, self._desk, self._view = services, services.desk, services.view
        self._holdings = services.desk.book.positions
        self.indicators, self.vars = services.indicators, Vars()

    # Hooks

    def initialize(self) -> None:
        """Runs at each start of the process. Create agents here; orders are denied.

        An argument that is named after one of the `parameters` gets its value.
        """

    def before_market_opens(self) -> None:
        """An hour before the open. Prices are the previous close."""

    def on_trading_iteration(self) -> None:
        """At the start of each bar."""

    def before_market_closes(self) -> None:
        """Five minutes before the close, on half days too."""

    def after_market_closes(self) -> None:
        """At the close, with the day's bar complete."""

    def on_filled_order(
        self,
        position: Position | None,
        order: StrategyOrder,
        price: float,
        quantity: float,
        multiplier: int,
    ) -> None:
        """An order is filled. `position` is None when flat. Declare only what you use."""

    def on_partially_filled_order(
        self,
        position: Position | None,
        order: StrategyOrder,
        price: float,
        quantity: float,
        multiplier: int,
    ) -> None:
        """A part of an order has filled; `price` and `quantity` are that part's."""

    def on_canceled_order(self, order: StrategyOrder) -> None:
        """An order was cancelled, expired, or was rejected by the broker."""

    def on_denied_order(self, order: StrategyOrder) -> None:
        """The gate denied an order, whoever proposed it."""

    def on_strategy_end(self) -> None:
        """After a backtest's last close, or when the daemon stops."""

    # Reading

    def get_datetime(self) -> datetime:
        """Now, in the exchange's zone."""
        return to_datetime(self._view.clock.now, self._desk.survey.hours.zone)

    def get_last_price(self, symbol: str) -> float | None:
        """The new bar's open in a backtest and a fresh quote when live; None if there is none."""
        return self._view.price(symbol)

    def get_last_prices(self, symbols: Iterable[str]) -> dict[str, float | None]:
        return {symbol: self.get_last_price(symbol) for symbol in symbols}

    def get_historical_prices(self, symbol: str, length: int, timestep: str | None = None) -> Bars:
        """Up to `length` completed bars, each as long as `timestep` or else `sleeptime`."""
        return self._view.history(symbol, length, parse_interval(timestep) if timestep else None)

    def get_position(self, symbol: str) -> Position | None:
        """What this deployment holds; None when flat."""
        if not symbol.isupper():
            symbol = symbol.upper()
        holding = self._holdings.get(symbol)
        return None if holding is None else Position(symbol, holding, self._view)

    def get_positions(self) -> list[Position]:
        return [
            Position(symbol, held, self._view) for symbol, held in tuple(self._holdings.items())
        ]

    def get_orders(self) -> list[StrategyOrder]:
        """The orders that are still working, protective legs included."""
        return [self._handle(order) for order in tuple(self._desk.book.working.values())]

    def get_order(self, order_id: str) -> StrategyOrder | None:
        order = self._desk.order(order_id)
        return self._handle(order) if order else None

    @property
    def cash(self) -> float:
        return float(self._desk.account().cash)

    @property
    def portfolio_value(self) -> float:
        return float(self._desk.account().equity)

    def get_parameters(self) -> Mapping[str, Any]:
        return self.parameters

    def get_cash(self) -> float:
        return self.cash

    def get_portfolio_value(self) -> float:
        return self.portfolio_value

    @property
    def first_iteration(self) -> bool:
        """True once for each journal, not once for each process."""
        return not self._desk.book.started

    @property
    def agents(self) -> "Agents":
        return self._services.agents()

    @property
    def memory(self) -> Any:
        return self._services.agents().memory

    @property
    def macro(self) -> Any:
        return self._services.evidence().macro

    @property
    def news(self) -> Any:
        return self._services.evidence().news

    @property
    def filings(self) -> Any:
        return self._services.evidence().filings

    def query(self, sql: str, tables: Any = None) -> list[dict[str, Any]]:
        """Rows of a read-only query over `bars` as of now, and any `tables` by name."""
        return self._services.evidence().sql.query(sql, tables)

    # Acting. A denial does not raise: the order has the status "denied", and `reasons`.

    def create_order(
        self, symbol: str, quantity: Number | None = None, side: str = "", **terms: Any
    ) -> StrategyOrder:
        """Describe an order; `submit_order` places it.

        Terms: `notional` in place of a quantity, `limit_price`, `stop_price`, `trail_percent`,
        `take_profit_price`, `stop_loss_price` and `time_in_force`.
        """
        if terms:
            return StrategyOrder(request_with_terms(symbol, side, quantity, terms))
        return StrategyOrder(make_request(symbol, side, quantity))

    def submit_order(self, order: StrategyOrder, reason: str = "") -> StrategyOrder:
        if not isinstance(order, StrategyOrder):
            raise InputError("submit_order takes one order from create_order; see submit_orders")
        desk = self._desk
        order.follow(desk.submit(order._request, reason), desk.order)
        self._after_acting()
        return order

    def submit_orders(self, orders: Iterable[StrategyOrder]) -> list[StrategyOrder]:
        return [self.submit_order(order) for order in orders]

    def cancel_order(self, order: StrategyOrder | str) -> bool:
        """Whether the cancel was allowed and asked for. The order's status tells the outcome."""
        allowed = self._desk.cancel(_id_of(order)).allowed
        self._after_acting()
        return allowed

    def cancel_open_orders(self) -> None:
        for order in self.get_orders():
            if order.is_active():
                self.cancel_order(order)

    def modify_order(
        self, order: StrategyOrder | str, reason: str = "", **changes: Number | None
    ) -> StrategyOrder:
        """Replace a working order's quantity or prices, and return the new order.

        If it is denied the old order stays. Otherwise `order` follows the new one from now on.
        """
        placed = self._desk.modify(_id_of(order), reason, **changes)
        if isinstance(order, StrategyOrder) and placed.status != "denied":
            order.follow(placed, self._desk.order)
        return self._handles([placed])[0]

    def close_position(self, symbol: str, reason: str = "") -> StrategyOrder | None:
        """Sell or cover all that we hold, first cancelling what reserves it. None when flat."""
        return next(iter(self._handles(self._desk.close_positions([symbol], reason))), None)

    def sell_all(self, cancel_open_orders: bool = True, reason: str = "") -> list[StrategyOrder]:
        return self._handles(
            self._desk.close_positions(None, reason, cancel_entries=cancel_open_orders)
        )

    def rebalance(
        self, weights: Mapping[str, Number], reason: str = "", *, whole_shares: bool = False
    ) -> list[StrategyOrder]:
        """Trade to fractions of the portfolio, such as 0.6, and close what is not listed."""
        if not hasattr(weights, "items"):
            raise InputError('rebalance takes weights by symbol, such as {"SPY": 0.6, "TLT": 0.4}')
        return self._handles(self._desk.rebalance(weights, reason, whole_shares=whole_shares))

    def log_message(self, text: object, color: str | None = None) -> None:
        if log.isEnabledFor(logging.INFO):
            fields = {"color": color, "market_time": self.get_datetime()}
            log.info("%s", redact(str(text)), extra=fields)

    def notify(self, text: object, title: str | None = None) -> None:
        """Send to the alert channels. A backtest only records it."""
        with self._desk.lock:
            self._desk.ledger.note("notification", f"{title}: {text}" if title else str(text))

    def research(self, question: str, **limits: Any) -> str:
        """Launch a research run without waiting for it, and return its id. A backtest holds it.

        Limits: `semi_automated`, `max_iterations` and `max_cost_usd`.
        """
        return self._services.research(question, **limits)

    # Starting from Python

    @classmethod
    def backtest(
        cls,
        datasource_class: object = None,
        backtesting_start: date | str | None = None,
        backtesting_end: date | str | None = None,
        benchmark_asset: str | None = None,
        **options: Any,
    ) -> "BacktestResult":
        """`datasource_class` is None for the configured source, `YahooDataBacktesting`, or a path.

        Other options follow the command line: `symbols`, `parameters`, `cash`, `risk`, `out`...
        """
        from tradewarden.app.launch import backtest_from_python

        chosen = {
            "data": datasource_class,
            "start": backtesting_start,
            "end": backtesting_end,
            "benchmark": benchmark_asset,
        }
        return backtest_from_python(
            cls, {k: v for k, v in chosen.items() if v is not None} | options
        )

    run_backtest = backtest

    @classmethod
    def run_live(cls, mode: str = "paper", **options: Any) -> int:
        """Run as the daemon until it is stopped. Only `mode="live"` trades real money."""
        from tradewarden.app.launch import daemon_from_python

        return daemon_from_python(cls, {"mode": mode, **options})

    def _after_acting(self) -> None:
        """Replaced by the runner when the strategy has callbacks to hear of the outcome."""

    def _handle(self, order: Order) -> StrategyOrder:
        return StrategyOrder(order.request).follow(order, self._desk.order)

    def _handles(self, orders: Iterable[Order]) -> list[StrategyOrder]:
        handles = [self._handle(order) for order in orders]
        self._after_acting()
        return handles


def _id_of(order: StrategyOrder | str) -> str:
    if order_id := order if isinstance(order, str) else order.id:
        return order_id
    raise InputError("that order has not been submitted")
