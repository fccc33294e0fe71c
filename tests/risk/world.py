"""A desk in a random market, the moves that can be made on it, and what must always hold."""

from collections import Counter
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from random import Random

from msgspec.structs import replace

from tests.risk.oracle import Resting, Scene, breaches
from tests.support.desks import Bench, Unreliable, codes
from tests.support.markets import daily, intraday
from tradewarden.brokers.paper import PaperBroker
from tradewarden.core.authority import NOBODY, OPERATOR, STRATEGY_HOOK, STRATEGY_WAKE, Caller
from tradewarden.core.errors import BrokerUnavailable, InputError, JournalError
from tradewarden.core.events import (
    BreakerChanged,
    CashMoved,
    EquityMarked,
    Fill,
    OrderUpdated,
    PlanStarted,
    PositionAdjusted,
)
from tradewarden.core.money import Costs
from tradewarden.trading.requests import make_request

SYMBOLS, BARS, SPARE_BARS, CASH = ("AAA", "BBB", "CCC"), 60, 40, 100_000
CHOICES = {
    "symbols": [["AAA", "BBB"]],
    "allow_short": [True],
    "max_position_pct": [5, 30, 150],
    "max_gross_exposure_pct": [40, 80, 160],
    "max_order_notional": [3000, 20_000],
    "max_volume_pct": [2, 60],
    "price_collar_pct": [1, 5],
    "max_orders_per_minute": [2, 6],
    "max_orders_per_day": [4, 10],
    "max_daily_loss_pct": [1, 4],
    "max_drawdown_pct": [3, 15],
    "approval_above_notional": [0, 8000],
}
# None of these may ever stand between a position and its exit.
ENTRY_CODES = {*CHOICES, "cash", "reduce_only", "max_price_age_seconds"} - {"price_collar_pct"}
MOVES = {
    "order": 30,
    "exit": 14,
    "change": 8,
    "cancel": 5,
    "rebalance": 5,
    "close": 4,
    "advance": 12,
    "pause": 4,
    "control": 4,
    "approval": 5,
    "fault": 7,
    "restart": 1,
}
_FEE = Decimal("0.005")
_DECK = [move for move, weight in MOVES.items() for _ in range(weight)]


def random_series(calendar, symbol, rng, hourly):
    price, volume = rng.choice([0.6, 20, 150, 900]), rng.choice([3e4, 3e5, 1e8])
    volume, bars, splits, dividends = volume / price, [], {}, {}
    for index in range(BARS + SPARE_BARS):
        if not hourly and 2 < index < BARS and rng.random() < 0.05:
            splits[index] = ratio = rng.choice([2, 1.5, 0.25] if price > 4 else [0.1, 0.25])
            price, volume = price / ratio, volume * ratio
        elif 2 < index < BARS and rng.random() < 0.04:
            bars.append(None)
            continue
        if not hourly and rng.random() < 0.05:
            dividends[index] = round(price / 100, 4)
        opened = price * (1 + rng.gauss(0, 0.1 if rng.random() < 0.1 else 0.01))
        price = opened * (1 + rng.gauss(0, 0.025))
        high = max(opened, price) * (1 + rng.random() / 30)
        low = min(opened, price) * (1 - rng.random() / 30)
        bars.append(tuple(round(value, 4) for value in (opened, high, low, price, volume)))
    if symbol == "CCC" and rng.random() < 0.3:
        bars[3:] = bars[3 : rng.randrange(4, 30)]
        splits = dividends = {}
    if hourly:
        return intraday(calendar, symbol, bars, seconds=3600)
    return daily(calendar, symbol, bars, splits=splits, dividends=dividends)


class Watched(Unreliable):
    """Shows the oracle every order that the desk sends."""

    def submit(self, order):
        self.world.inspect(order)
        return super().submit(order)


class World(Bench):
    def __init__(self, calendar, seed, tally=None, **limits):
        rng = Random(seed)
        self.tally = Counter() if tally is None else tally
        self.limits = {k: rng.choice(v) for k, v in CHOICES.items() if rng.random() < 0.3}
        self.limits |= limits
        self.agent_limits = {"max_position_pct": 8, "max_order_notional": 5000}
        self.costs = Costs(Decimal(rng.choice(["0", "0.0005", "0.01"])), rng.choice([0, 1]) * _FEE)
        hourly, self.saved = rng.random() < 0.25, None
        self.ledger_cash, self.read, self.approved, self.started = Decimal(CASH), 0, set(), {}
        self.entries, self.first_sent, self.last_close, self.highest_close = {}, {}, 0, 0
        super().__init__(
            calendar,
            *(random_series(calendar, symbol, rng, hourly) for symbol in SYMBOLS),
            cash=CASH,
            risk={**self.limits, "agents": {"trader": self.agent_limits}},
            costs=self.costs,
            wrap=Watched,
            approval_secs=rng.choice([60, 200_000]),
            resume_after_days=3,
        )
        self.broker.world, self.bars_left = self, BARS
        if rng.random() < 0.3:
            self.saved = b""
            self.reopen_paper()

    def reopen_paper(self):
        def save(content):
            self.saved = content

        self.paper = PaperBroker(self.view, Decimal(CASH), self.costs, saved=self.saved, save=save)
        self.broker.paper = self.paper

    def play(self, move, rng):
        """Make one move, whatever goes wrong in it, then check the broker's side."""
        self.tally["steps"] += 1
        try:
            getattr(self, f"move_{move or rng.choice(_DECK)}")(rng)
        except BrokerUnavailable:
            assert self.broker.down
        except JournalError:
            if self.saved is not None and rng.random() < 0.7:
                self.move_restart(rng)
        if not self.policy.allow_short:
            account = self.paper.account()
            assert all(holding.quantity > 0 for holding in account.positions.values())
            assert account.cash >= 0 or not self.policy.cash_only

    # The oracle

    def inspect(self, order):
        self.read_journal()
        request, now = order.request, self.clock.now
        scene = self.scene(order)
        repeat, time = order.id in self.first_sent, self.started.get(order.plan_id, order.time)
        if repeat:
            assert now < order.deadline, "an order was sent again after its bar"
            if self.paper.lookup(order.id):
                return  # the broker knows the id, so this is no new order
        if not order.verdict.reduces:
            # The legs of a staged rebalance have no plan, and count once all the same.
            key = order.plan_id or (time if order.author == "proposer" else order.id)
            day = self.hours.latest(time)
            earlier = [t for other, t in self.entries.items() if other != key and t <= time]
            scene.last_minute = sum(t > time - 60 for t in earlier)
            scene.today = sum(self.hours.latest(t) == day for t in earlier)
            self.entries[key] = time
        if not (repeat or order.plan_id or scene.approved) and scene.is_open:
            since = self.desk.survey.bar
            sent = (self.book.orders[key] for key, t in self.first_sent.items() if t >= since)
            scene.same_bar = [o.request for o in sent if o.filled_quantity or not o.is_final]
        scene.is_open = scene.is_open or not order.bar or order.id in self.approved
        scene.is_open |= bool(order.plan_id) or repeat  # a later part of what was begun in time
        found = breaches(request, scene)
        # The desk cannot see an unconfirmed entry's live legs, and an exit does not wait for an
        # order that cannot be found. In both cases it is the broker that refuses a wash trade.
        lost = [o for o in self.book.working.values() if o.status == "unknown" and o is not order]
        if any(o.request.legs() or (o.withdrawn_by and order.verdict.reduces) for o in lost):
            found = [each for each in found if each != "it crosses our own order"]
        assert not found, f"{found}: {order}"
        assert order.author != "proposer" or scene.approved or order.verdict.reduces
        self.first_sent.setdefault(order.id, order.time)
        self.tally["sent"] += 1

    def scene(self, order):
        account, resting = self.paper.account(), []
        listed = [report for report in self.paper.list_orders() if report.id != order.id]
        groups = {
            r.id: r.id.split(".")[0] if r.request.oco else r.id
            for r in listed
            if r.status != "held"
        }
        for report in listed:
            if group := groups.get(report.id):
                filled = sum(r.filled_quantity for r in listed if groups.get(r.id) == group)
                left = Fraction(report.request.quantity - filled)
                resting.append(Resting(report.request, left, group))
        for lost in self.book.working.values():
            wanted = lost.status == "unknown" and lost is not order and not lost.withdrawn_by
            if wanted and not self.paper.lookup(lost.id):
                resting.append(Resting(lost.request, Fraction(lost.request.quantity), lost.id))
        prices = {symbol: self.view.price(symbol) for symbol in SYMBOLS}
        volume = self.view.average_daily_volume(order.request.symbol)
        stands_for_a_stop = order.request.type != "market" or "has been passed" in order.reason
        restores = bool(order.plan_id) and stands_for_a_stop
        return Scene(
            [self.limits, *([self.agent_limits] if order.author == "trader" else [])],
            set(self.limits.get("symbols", SYMBOLS)),
            Fraction(account.cash),
            {symbol: Fraction(held.quantity) for symbol, held in account.positions.items()},
            {symbol: Fraction(repr(price)) for symbol, price in prices.items() if price},
            {order.request.symbol: volume and Fraction(volume)},
            resting,
            price_age=self.view.quote(order.request.symbol).age_secs,
            day_start=self.last_close if self.hours.is_open(self.clock.now) else 0,
            peak=self.highest_close,
            state=self.book.state,
            is_open=self.hours.is_open(self.clock.now),
            may_trade=order.author not in ("reader", "unknown thread"),
            operator=order.author == "operator" or restores,
            late=order.author == "straggler",
            approved=order.id in self.approved,
        )

    # The books

    def read_journal(self):
        for event in self.journal.events[self.read :]:
            if type(event) is Fill:
                value = event.quantity * event.price
                self.ledger_cash += (value if event.side == "sell" else -value) - event.fee
                self.tally["fills"] += 1
            elif type(event) is CashMoved:
                self.ledger_cash += event.amount
            elif type(event) is PositionAdjusted:
                self.ledger_cash -= event.quantity * event.price
            elif type(event) is EquityMarked:
                self.last_close = Fraction(event.equity)
                self.highest_close = max(self.highest_close, self.last_close)
            elif type(event) is BreakerChanged and event.breaker == "drawdown":
                self.highest_close = 0
            elif type(event) is PlanStarted:
                self.started[event.plan.id] = event.time
        self.read = len(self.journal.events)

    def heal(self):
        self.broker.down = self.broker.blind = False
        self.broker.faults.clear()
        self.broker.land_cancels()
        self.journal.room = None

    def audit(self):
        """With no fault in force, the journal, the desk and the broker agree."""
        self.heal()
        self.desk.settle()
        self.desk.settle()  # for what the first one sent or cancelled
        self.read_journal()
        account = self.paper.account()
        assert abs(self.ledger_cash - account.cash) < Decimal("1e-12")
        held = {symbol: holding.quantity for symbol, holding in account.positions.items()}
        assert {symbol: self.held(symbol) for symbol in self.book.positions} == held
        orders = self.book.orders
        ours = {
            order.id: (order.request, order.filled_quantity)
            for order in self.book.working.values()
            if orders[order.parent_id or order.id].status not in ("unknown", "pending_approval")
        }
        assert ours == {r.id: (r.request, r.filled_quantity) for r in self.paper.list_orders()}
        self.tally["audits"] += 1

    def resolve_lost_orders(self):
        for order in tuple(self.book.working.values()):
            if order.status == "unknown" and not self.paper.lookup(order.id):
                self.desk.record(OrderUpdated(self.clock.now, order.id, "canceled"))

    def finish(self):
        """Nothing traps a position: whatever has happened, an operator can get flat."""
        self.audit()
        self.desk.controls.halt("test")
        for _ in range(SPARE_BARS - 5):
            self.resolve_lost_orders()
            orders = self.do("close_positions", None, caller=OPERATOR, cancel_entries=True)
            assert not [order for order in orders if order.status in ("denied", "rejected")]
            self.audit()
            if not (self.book.positions or self.book.working or self.book.plans):
                break
            self.next()
        else:  # a thin market takes longer than there are bars, and must be draining
            assert all(o.request.type == "market" for o in self.book.working.values())
            assert not self.book.positions or any(
                self.book.orders[o.id].filled_quantity for o in orders
            )
        self.restart()

    # The moves

    def caller(self, rng):
        end, roll = self.desk.survey.bar_end, rng.random()
        base = STRATEGY_WAKE if self.clock.now < end and roll > 0.2 else STRATEGY_HOOK
        if rng.random() < 0.7:
            return base
        agent = {"run_id": "run", "bar_end": end if base.in_wake else 0}
        return rng.choice(
            [
                base.as_agent("trader", may_trade=True, **agent),
                base.as_agent("trader", may_trade=True, delay_secs=30, **agent),
                base.as_agent("reader", may_trade=False, **agent),
                replace(base, name="straggler", deadline=self.clock.now),
                Caller("proposer", may_trade=True, staged=True),
                NOBODY,
                OPERATOR,
            ]
        )

    def terms(self, rng, symbol, side):
        last, sign = self.view.price(symbol), 1 if side == "buy" else -1

        def near(mean):
            return round(last * (1 + sign * (mean + rng.gauss(0, 0.03))), 5)

        terms = rng.choice(
            [
                *[{}] * 4,
                {"limit_price": near(-0.02)},
                {"limit_price": near(0.06)},
                {"stop_price": near(0.04)},
                {"stop_price": near(0.03), "limit_price": near(0.05)},
                {"trail_percent": rng.choice([1, 5, 20])},
            ]
        )
        legs = [{"stop_loss_price": near(-0.1)}, {"take_profit_price": near(0.07)}]
        if rng.random() < 0.3:
            oco = {"stop_loss_price": near(0.07), "take_profit_price": near(-0.07)}
            terms = terms | rng.choice([*legs, legs[0] | legs[1], legs[0] | legs[1], oco, oco])
        if rng.random() < 0.5:
            terms = terms | {"time_in_force": rng.choice(["gtc", "gtc", "gtc", "day", "ioc"])}
        return terms

    def propose(self, request, caller):
        """Submit it, and hold the gate to its dry run and to the quantity that it suggests."""
        self.desk.settle()
        dry = self.do("check", request, caller=caller)
        if dry.max_quantity:
            smaller = replace(request, quantity=dry.max_quantity, notional=None)
            assert self.do("check", smaller, caller=caller).allowed
        order = self.do("submit", request, caller=caller)
        self.tally.update(codes(order))
        if not order.plan_id and order.status != "held":
            assert codes(order) == codes(dry)
        assert "rule_error" not in codes(dry)
        assert not (dry.reduces and ENTRY_CODES.intersection(codes(dry)))
        return dry

    def move_order(self, rng):
        symbol, side = rng.choice(SYMBOLS), rng.choice(["buy", "buy", "buy", "sell"])
        value, roll = rng.choice([500, 2500, 9000, 30_000, 130_000]), rng.random()
        shares, terms = value / self.view.price(symbol), self.terms(rng, symbol, side)
        if roll < 0.04:
            size = {"quantity": rng.choice([0, -1, float("nan"), float("inf"), 1e30])}
        elif roll < 0.15:
            size = {"notional": value}
        else:
            size = {"quantity": shares if roll < 0.22 else int(shares) + 1}
        request, caller = make_request(symbol, side, **size, **terms), self.caller(rng)
        largest = self.propose(request, caller).max_quantity
        if largest and rng.random() < 0.7:
            smaller = replace(request, quantity=largest, notional=None)
            assert self.propose(smaller, caller).allowed
        elif rng.random() < 0.1:
            self.propose(request, caller)

    def move_exit(self, rng):
        symbol = rng.choice([*self.book.positions] or SYMBOLS)
        held = self.held(symbol)
        side = "sell" if held >= 0 else "buy"
        size = rng.choice([abs(held), int(abs(held)), int(abs(held) / 3), abs(held) + 1])
        self.propose(
            make_request(symbol, side, size, **self.terms(rng, symbol, side)), self.caller(rng)
        )

    def pick(self, rng):
        orders = self.book.working if rng.random() < 0.95 else self.book.orders
        return rng.choice([*orders.values()] or [None])

    def move_change(self, rng):
        if order := self.pick(rng):
            request, last = order.request, self.view.price(order.request.symbol)
            values = {
                "quantity": int(request.quantity * rng.choice([1, 4, 50]) / 2)
                if request.quantity.is_finite()
                else 1,
                **dict.fromkeys(("limit_price", "stop_price"), last * rng.uniform(0.85, 1.15)),
            }
            name = "quantity" if request.trail_percent else rng.choice([*values])
            self.do("modify", order.id, caller=self.caller(rng), **{name: values[name]})

    def move_cancel(self, rng):
        if order := self.pick(rng):
            caller = self.caller(rng)
            assert caller.may_trade or not self.do("cancel", order.id, caller=caller).allowed
            self.do("cancel", order.id, caller=caller)

    def move_rebalance(self, rng):
        sizes = [0, 0.03, 0.2, 1 / 3, 0.5, -0.1]
        weights = {symbol: rng.choice(sizes) for symbol in rng.sample(SYMBOLS, rng.randrange(4))}
        self.do("rebalance", weights, caller=self.caller(rng), whole_shares=rng.random() < 0.6)

    def move_close(self, rng):
        symbols = rng.choice([None, [rng.choice(SYMBOLS)]])
        self.do(
            "close_positions", symbols, caller=self.caller(rng), cancel_entries=rng.random() < 0.5
        )

    def move_advance(self, rng):
        if self.bars_left:
            self.bars_left -= 1
            self.broker.down, self.journal.room = False, None
            if rng.random() < 0.3 and self.clock.now < self.desk.survey.bar_end:
                self.close()
                self.enter_bar()
            else:
                self.next()
        if rng.random() < 0.7:
            self.audit()

    def move_pause(self, rng):
        if self.clock.now + 100 < self.desk.survey.bar_end:
            self.clock.now += rng.choice([3, 70])
        self.broker.land_cancels()
        self.tend()

    def move_control(self, rng):
        if rng.random() < 0.25:
            self.desk.controls.halt("test", state=rng.choice(["halted", "reduce_only"]))
        else:
            self.resolve_lost_orders()
            with suppress(InputError):
                self.desk.controls.resume("test")

    def move_approval(self, rng):
        for order in self.desk.controls.approvals()[:3]:
            with suppress(InputError):  # it has expired, or is approved already
                if rng.random() < 0.8:
                    self.approved.add(order.id)
                    self.desk.controls.approve(order.id, "test")
                else:
                    self.desk.controls.reject(order.id, "test")

    def move_fault(self, rng):
        broker, fault = self.broker, rng.randrange(8)
        broker.down = fault == 0 and rng.random() < 0.5
        broker.slow_cancels |= fault in (1, 2)
        broker.blind = fault == 3
        if fault == 4:
            self.journal.room = rng.randrange(8)
        elif fault > 2:
            broker.faults.append(rng.choice(["drop", "lose", "lose", "reject"]))

    def move_restart(self, rng):
        if self.saved is None:
            self.heal()
            self.desk.settle()
        else:
            self.broker.down, self.journal.room = False, None
            self.reopen_paper()
        self.restart()
        self.desk.apply(*self.paper.poll((), True), *self.paper.list_orders())  # as a start does
