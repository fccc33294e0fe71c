"""The order desk: the one door for every order, change and cancel, whoever asks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import RLock

from tradewarden.brokers.protocol import Broker, Update
from tradewarden.core.account import Account
from tradewarden.core.authority import CALLER, Caller
from tradewarden.core.errors import InputError
from tradewarden.core.events import Event, Journal, Plan
from tradewarden.core.money import Costs, Number, to_decimal
from tradewarden.core.orders import Order, OrderReport, OrderRequest, Verdict, clean_symbol
from tradewarden.market.calendar import Hours
from tradewarden.market.view import MarketView
from tradewarden.risk.gate import Gate, Rule
from tradewarden.risk.policy import Policy
from tradewarden.trading.book import Book
from tradewarden.trading.controls import Controls
from tradewarden.trading.dealer import Dealer
from tradewarden.trading.door import NO_ANSWER, Door
from tradewarden.trading.exits import in_flight
from tradewarden.trading.ledger import Ledger
from tradewarden.trading.plans import Plans
from tradewarden.trading.survey import Survey


@dataclass(frozen=True, slots=True)
class DeskConfig:
    deployment: str
    costs: Costs = field(default_factory=Costs)
    wait_secs: float = 10  # for a market order's or a cancel's final status
    approval_secs: int | None = 3600  # None approves automatically
    resume_after_days: int | None = None  # None waits for a person after a drawdown
    volume_optional: bool = False  # pass the volume rule when there is no history


class Desk:
    """Authority comes from `CALLER`. A denial never raises; see the order's status and verdict.

    One lock makes each check and its reservation atomic. Nobody holds it while waiting.
    """

    def __init__(
        self, config: DeskConfig, view: MarketView, broker: Broker, journal: Journal, book: Book
    ) -> None:
        self.config, self.clock, self.broker, self.book = config, view.clock, broker, book
        self.lock = RLock()
        self.ledger = Ledger(journal, book, view.clock)
        self.listeners = self.ledger.listeners  # called with each event, under the lock
        self.survey = Survey(
            self.ledger, broker, view, config.costs, volume_optional=config.volume_optional
        )
        self._door = Door(
            config.deployment, self.ledger, self.survey, broker, view.clock, config.approval_secs
        )
        self._plans = Plans(self._door)
        self._dealer = Dealer(self._door, self._plans)
        self.controls = Controls(self._door, self._plans, self.lock, config.resume_after_days)
        self.before_order: Callable[[], None] | None = None

    def open(self, policy: Policy, hours: Hours, rules: Iterable[Rule] = ()) -> None:
        """Set the policy, once. Until then every order is denied."""
        if self._door.is_open:
            raise InputError("the policy cannot be changed while running")
        self.survey.policy, self.survey.hours, self._door.gate = policy, hours, Gate(rules)
        self._door.is_open = True

    @property
    def policy(self) -> Policy:
        return self.survey.policy

    @property
    def bar_end(self) -> int:
        """When a decision that the caller starts now is superseded."""
        caller = CALLER.get()
        return self.survey.bar_end if caller.in_wake else self.survey.deadline(caller)

    @property
    def foreign_orders(self) -> Sequence[OrderReport]:
        """Other people's working orders on the account, as reconciliation last saw them."""
        return self.survey.foreign_orders

    @foreign_orders.setter
    def foreign_orders(self, reports: Sequence[OrderReport]) -> None:
        self.survey.foreign_orders = reports

    def record(self, event: Event) -> None:
        with self.lock:
            self.ledger.record(event)

    def pick_up_after(self, last: Event) -> None:
        """At a start: a crash may have come between the journal's last event and what it causes."""
        with self.lock:
            self._plans.protection.hear(last)

    def apply(self, *updates: Update) -> None:
        with self.lock:
            self.ledger.apply(updates)

    def account(self) -> Account:
        with self.lock:
            return self.broker.account()

    def order(self, order_id: str) -> Order | None:
        """A journalled order, or as `held` a step that its plan has yet to send."""
        if order := self.book.orders.get(order_id):
            return order
        with self.lock:
            return self.book.orders.get(order_id) or self._plans.unsent(order_id)

    def settle(self, deep: bool = True) -> None:
        """Book the broker's news, follow up loose ends and carry plans on. May raise."""
        with self.lock:
            door = self._door
            door.poll(deep)
            loose_ends = bool(self.book.working) and door.follow_up()
            if self.book.plans and door.is_open:
                self._plans.advance_all()
            if not (loose_ends or self.book.plans):
                self.ledger.settled_until = self.broker.quiet_until()

    def check(self, request: OrderRequest) -> Verdict:
        """What `submit` would decide, with nothing journalled or sent."""
        with self.lock:
            return self._dealer.judge(request, CALLER.get())[1]

    def submit(self, request: OrderRequest, reason: str = "") -> Order:
        """For a market order, waits a bounded time for the final status."""
        caller = self._begin()
        with self.lock:
            outcome = self._dealer.submit(request, caller, reason)
        if isinstance(outcome, Order) and outcome.id not in self.book.working:
            return outcome
        return self._await([outcome])[0]

    def cancel(self, order_id: str) -> Verdict:
        """Waits a bounded time for the final status. An entry or leg takes its family with it."""
        with self.lock:
            order = self._known(order_id)
            verdict = self._dealer.cancel(order, CALLER.get())
        if verdict.allowed:
            self._wait(lambda: order.is_final)
        return verdict

    def modify(self, order_id: str, reason: str = "", **changes: Number | None) -> Order:
        """Replace an order with a new one, which is returned.

        If that is denied, or for as long as it waits for approval, the old one stays.
        """
        caller = self._begin()
        with self.lock:
            outcome = self._dealer.modify(self._known(order_id), changes, caller, reason)
        return self._await([outcome])[0]

    def close_positions(
        self,
        symbols: Iterable[str] | None = None,
        reason: str = "",
        *,
        cancel_entries: bool = False,
    ) -> list[Order]:
        """Close our positions in `symbols`, or in all. This is also an operator's `flatten`."""
        caller, book = self._begin(), self.book
        with self.lock:
            self._door.fresh_account()
            if symbols is None:
                symbols = [*book.positions, *(o.request.symbol for o in book.working.values())]
            outcomes = [
                self._dealer.close(symbol, caller, reason, cancel_entries=cancel_entries)
                for symbol in dict.fromkeys(map(clean_symbol, symbols))
            ]
        return self._await([outcome for outcome in outcomes if outcome is not None])

    def rebalance(
        self, weights: Mapping[str, Number], reason: str = "", *, whole_shares: bool = False
    ) -> list[Order]:
        """Trade to fractions of equity, closing what is not listed. One denial denies them all."""
        caller = self._begin()
        targets = {clean_symbol(symbol): to_decimal(weight) for symbol, weight in weights.items()}
        with self.lock:
            outcome = self._dealer.rebalance(targets, caller, reason, whole_shares=whole_shares)
        return self._await([outcome]) if isinstance(outcome, Plan) else outcome

    def wait_for(self, order_id: str, timeout_secs: float) -> Order:
        """The order once it is final, or as it stands at the timeout. No clock is moved."""
        self._wait(lambda: self._known(order_id).is_final, timeout_secs)
        return self._known(order_id)

    def _begin(self) -> Caller:
        caller = CALLER.get()
        if self.before_order is not None and not caller.operator:
            self.before_order()
        return caller

    def _known(self, order_id: str) -> Order:
        if (order := self.order(order_id)) is None:
            raise InputError(f"there is no order {order_id!r:.200}")
        return order

    def _await(self, outcomes: Sequence[Order | Plan]) -> list[Order]:
        """Wait for plans and market orders, and return the orders with the plans' steps."""
        book, keys = self.book, list[str]()
        for each in outcomes:
            keys += [step.order_id for step in each.steps] if isinstance(each, Plan) else [each.id]

        def done() -> bool:
            flying = any(key in book.working and in_flight(book.working[key]) for key in keys)
            return not flying and not any(each.id in book.plans for each in outcomes)

        def unsent() -> int:
            return sum(key not in book.orders for key in keys)

        before = len(keys) + 1
        while (left := unsent()) < before:  # a plan is waited for as long as it makes headway
            self._wait(done)
            before = left
        return [order for key in keys if (order := self.order(key))]

    def _wait(self, done: Callable[[], bool], timeout_secs: float | None = None) -> None:
        def settled() -> bool:
            with self.lock:
                try:
                    if not done():
                        self.settle(deep=False)
                except NO_ANSWER:
                    return False
                return done()

        self.clock.wait_until(
            settled, self.config.wait_secs if timeout_secs is None else timeout_secs
        )
