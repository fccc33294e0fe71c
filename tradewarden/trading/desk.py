"""The order desk: the one door for every order, change and cancel, whoever asks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import RLock

from msgspec.structs import replace

from tradewarden.brokers.protocol import Broker, Update
from tradewarden.core.account import Account
from tradewarden.core.authority import CALLER, Caller
from tradewarden.core.errors import InputError
from tradewarden.core.events import Event, Journal, Plan, Step
from tradewarden.core.money import ZERO, Costs, Number, to_decimal
from tradewarden.core.orders import Order, OrderReport, OrderRequest, Verdict
from tradewarden.market.calendar import Hours
from tradewarden.market.view import MarketView
from tradewarden.risk.form import sane_numbers
from tradewarden.risk.gate import Gate, Rule
from tradewarden.risk.policy import Policy
from tradewarden.risk.snapshot import worst_price
from tradewarden.trading.book import Book
from tradewarden.trading.changes import changed_request
from tradewarden.trading.controls import Controls
from tradewarden.trading.door import NO_ANSWER, Door, denial
from tradewarden.trading.exits import in_flight, in_the_way, with_family
from tradewarden.trading.ledger import Ledger
from tradewarden.trading.plans import Plans
from tradewarden.trading.rebalance import check_legs, plan_legs
from tradewarden.trading.requests import clean_symbol, market_order, on_ticks, with_quantity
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
            book, broker, view, config.costs, volume_optional=config.volume_optional
        )
        self._door = Door(
            config.deployment, self.ledger, self.survey, broker, view.clock, config.approval_secs
        )
        self._plans = Plans(self._door)
        self.controls = Controls(self._door, self._plans, self.lock, config.resume_after_days)
        self.before_order: Callable[[], None] | None = None
        self._opened = False

    def open(self, policy: Policy, hours: Hours, rules: Iterable[Rule] = ()) -> None:
        """Set the policy, once. Until then every order is denied."""
        if self._opened:
            raise InputError("the policy cannot be changed while running")
        self.survey.policy, self.survey.hours, self._door.gate = policy, hours, Gate(rules)
        self._opened = True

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
        for plan in tuple(self.book.plans.values()):
            for step in plan.steps:
                if step.order_id == order_id:
                    note = "waits for an earlier sale or cancel"
                    return Order(
                        order_id,
                        step.request,
                        "held",
                        self.clock.now,
                        plan.author,
                        plan.reason,
                        note=note,
                    )
        return None

    def settle(self, deep: bool = True) -> None:
        """Book the broker's news, follow up loose ends and carry plans on. May raise."""
        with self.lock:
            self._door.poll(deep)
            if self.book.working:
                self._door.follow_up()
            if self.book.plans:
                for plan in tuple(self.book.plans.values()):
                    self._plans.advance(plan)

    def check(self, request: OrderRequest) -> Verdict:
        """What `submit` would decide, with nothing journalled or sent."""
        with self.lock:
            return self._judge(request, CALLER.get())[1]

    def submit(self, request: OrderRequest, reason: str = "") -> Order:
        """For a market order, waits a bounded time for the final status."""
        caller = self._begin()
        with self.lock:
            request, verdict, blockers = self._judge(request, caller)
            if blockers and verdict.allowed and not verdict.needs_approval:
                step = Step(self._door.next_id(), request, "reduce")
                plan = self._plans.start("exit", [step], blockers, caller, reason)
            else:
                plan, order = None, self._door.place(request, verdict, caller, reason)
        if plan is not None:
            return self._await([plan])[0]
        if order.id in self.book.working and in_flight(order):
            self._wait(lambda: order.is_final)
        return order

    def cancel(self, order_id: str) -> Verdict:
        """Waits a bounded time for the final status. An entry or leg takes its family with it."""
        caller = CALLER.get()
        with self.lock:
            order = self._known(order_id)
            verdict = self._check_cancel(order, caller)
            if verdict.allowed:
                self._door.cancel(order, caller.name)
        if verdict.allowed:
            self._wait(lambda: order.is_final)
        return verdict

    def modify(self, order_id: str, reason: str = "", **changes: Number | None) -> Order:
        """Replace an order with a new one, which is returned. If that is denied, the old stays."""
        caller, door = self._begin(), self._door
        with self.lock:
            account, order = door.fresh_account(), self._known(order_id)
            family = with_family([order], self.book) if not order.is_final else [order]
            whole = self._prepare(changed_request(order, family, changes))
            filled = sum(member.filled_quantity for member in family)
            rest = replace(whole, quantity=whole.quantity - filled) if filled else whole
            if order.is_final or order.status == "unknown":
                verdict = denial(
                    "not_working", f"{order.id} is {order.status} and cannot be changed"
                )
            else:
                verdict = door.verdict(rest, caller, account, [member.id for member in family])
            if not verdict.allowed or caller.staged:
                return door.place(rest, verdict, caller, reason)
            step = Step(door.next_id(), whole, "reduce" if verdict.reduces else "fixed")
            plan = self._plans.start(
                "change", [step], family, caller, reason or f"replaces {order.id}"
            )
        return self._await([plan])[0]

    def close_positions(
        self,
        symbols: Iterable[str] | None = None,
        reason: str = "",
        *,
        cancel_entries: bool = False,
    ) -> list[Order]:
        """Close our positions in `symbols`, or in all. This is also an operator's `flatten`."""
        caller, book, plans, orders = self._begin(), self.book, [], []
        with self.lock:
            self._door.fresh_account()
            if symbols is None:
                symbols = {
                    **book.positions,
                    **{o.request.symbol: None for o in book.working.values()},
                }
            for symbol in [clean_symbol(symbol) for symbol in symbols]:
                outcome = self._close(symbol, caller, reason, cancel_entries)
                if isinstance(outcome, Plan):
                    plans.append(outcome)
                elif outcome is not None:
                    orders.append(outcome)
        return orders + self._await(plans, orders)

    def rebalance(
        self, weights: Mapping[str, Number], reason: str = "", *, whole_shares: bool = False
    ) -> list[Order]:
        """Trade to fractions of equity, closing what is not listed. One denial denies them all."""
        caller, door = self._begin(), self._door
        targets = {clean_symbol(symbol): to_decimal(weight) for symbol, weight in weights.items()}
        with self.lock:
            account = door.fresh_account()
            legs = plan_legs(door, targets, account, whole_shares=whole_shares)
            verdicts, cancels = check_legs(door, legs, caller, account)
            if self.book.plans or any(in_flight(order) for order in self.book.working.values()):
                verdicts = [
                    denial("orders_in_flight", "earlier market orders have yet to finish")
                ] * len(legs)
            if caller.staged or not all(verdict.allowed for verdict in verdicts):
                other = denial("plan_denied", "another order of this rebalance was denied")
                return [
                    door.place(leg.request, other if verdict.allowed else verdict, caller, reason)
                    for leg, verdict in zip(legs, verdicts, strict=True)
                ]
            if not legs:
                return []
            steps = [
                Step(door.next_id(), leg.request, "reduce" if leg.reduces else "fixed")
                for leg in legs
            ]
            plan = self._plans.start("rebalance", steps, cancels, caller, reason)
        return self._await([plan])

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

    def _prepare(self, request: OrderRequest) -> OrderRequest:
        priced = (
            request.limit_price
            or request.stop_price
            or request.stop_loss_price
            or request.take_profit_price
        )
        if (priced is None and request.notional is None) or sane_numbers(request):
            return request
        if (asset := self.survey.asset(request.symbol)) is None:
            return request
        request = on_ticks(request, asset)
        if request.notional is not None and (last := self.survey.price(request.symbol)):
            price = worst_price(request, last, self.config.costs)
            return with_quantity(request, asset, price, self.book.owned(request.symbol))
        return request

    def _judge(
        self, request: OrderRequest, caller: Caller
    ) -> tuple[OrderRequest, Verdict, list[Order]]:
        """The exact request, its verdict, and what an exit would cancel first."""
        if not self._opened:
            return request, denial("not_started", "orders cannot be placed from initialize"), []
        account, request = self._door.fresh_account(), self._prepare(request)
        if not self.book.working:
            return request, self._door.verdict(request, caller, account), []
        blockers = in_the_way(request, self.book, self.survey)
        return (
            request,
            self._door.verdict(request, caller, account, [o.id for o in blockers]),
            blockers,
        )

    def _check_cancel(self, order: Order, caller: Caller) -> Verdict:
        if order.id not in self.book.working:
            return denial("not_working", f"{order.id} is {order.status} and cannot be cancelled")
        verdict = self._door.gate.check_cancel(
            order.request, self.survey.snapshot(order.request, caller, None)
        )
        if not verdict.allowed:
            text = f"{caller.name} may not cancel {order.id}: {verdict.violations[0].message}"
            self.ledger.note("cancel_denied", text, order_id=order.id, run_id=caller.run_id)
        return verdict

    def _close(
        self, symbol: str, caller: Caller, reason: str, cancel_entries: bool
    ) -> Plan | Order | None:
        door, book, owned = self._door, self.book, self.book.owned(symbol)
        request = market_order(symbol, "sell" if owned >= ZERO else "buy", abs(owned))
        mine = [order for order in book.working.values() if order.request.symbol == symbol]
        leaving = [o for o in mine if owned and in_flight(o) and o.request.side == request.side]
        request = replace(request, quantity=request.quantity - sum(o.remaining for o in leaving))
        if cancel_entries:
            cancels = [order for order in mine if order not in leaving]
        else:
            cancels = in_the_way(request, book, self.survey) if mine else []
        if request.quantity > ZERO:
            account, ids = self.survey.account(), [order.id for order in cancels]
            request = replace(
                request, quantity=self._plans.free_shares(request, account, ids) or request.quantity
            )
            verdict = door.verdict(request, caller, account, ids, counts_duplicates=False)
            if not (cancels and verdict.allowed) or verdict.needs_approval:
                return door.place(request, verdict, caller, reason)
        elif not cancels or not self._check_cancel(cancels[0], caller).allowed:
            return leaving[-1] if leaving else None
        elif not owned:  # whatever the entries fill before their cancels land is closed too
            request = market_order(
                symbol, "sell" if cancels[0].request.side == "buy" else "buy", ZERO
            )
        return self._plans.start(
            "exit", [Step(door.next_id(), request, "close")], cancels, caller, reason
        )

    def _await(self, plans: list[Plan], orders: Sequence[Order] = ()) -> list[Order]:
        """Wait for plans and market orders, and return the plans' steps."""
        book, keys = self.book, [step.order_id for plan in plans for step in plan.steps]
        watched = [*keys, *(order.id for order in orders)]

        def done() -> bool:
            flying = any(key in book.working and in_flight(book.working[key]) for key in watched)
            return not flying and not any(plan.id in book.plans for plan in plans)

        self._wait(done)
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
