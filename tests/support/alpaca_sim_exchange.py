"""The books and the matching behind the Alpaca simulator. It shares no code with the paper broker.

Where Alpaca's behaviour is reported both ways, this takes the less convenient one: a stop leg stays
`held` after its entry fills, and crypto fees leave the position long before they are listed.
"""

import time
from dataclasses import replace
from decimal import ROUND_DOWN, Decimal

from tests.support.alpaca_sim_intake import check_account, check_form, read_order
from tests.support.alpaca_sim_orders import (
    CENT,
    CLOSED,
    NINE_PLACES,
    Refusal,
    new_id,
    number,
    stamp,
    text,
)


class Exchange:
    """One account at one venue. It is not thread-safe: `AlpacaSim` holds a lock around it."""

    def __init__(self, clock, prices, cash, hours):
        self.clock, self.hours = clock, hours
        self.price_source = prices if callable(prices) else None
        self.prices = {} if callable(prices) else {s: number(p) for s, p in prices.items()}
        self.cash = number(cash)
        self.positions = {}  # symbol -> signed quantity
        self.average_prices = {}
        self.orders, self.by_client_id, self.working = {}, {}, {}
        self.activities, self.unposted_fees = [], []
        self.assets = {}  # symbol -> fields that replace the usual ones
        self.market_open = None  # True or False overrules `hours`
        self.slippage = Decimal(0)
        self.crypto_fee = Decimal("0.0025")
        self.fill_parts, self.fill_delay_secs = 1, 0
        self.hold_fills = self.hold_cancels = False
        self._latest = 0

    def emit(self, event, order, **extra):
        """Called with each trade update."""

    def wake_in(self, secs):
        """Called when `match` has work to do later."""

    def instant(self):
        """The time, never the same twice."""
        now = self.clock.now
        self._latest = self._latest + 1e-5 if int(self._latest) == now else now + 1e-5
        return self._latest

    def price(self, symbol):
        if symbol in self.prices or not self.price_source:
            return self.prices.get(symbol)
        return number(self.price_source(symbol, self.clock.now))

    def is_open(self, symbol=""):
        if "/" in symbol:
            return True
        if self.market_open is not None:
            return self.market_open
        return self.hours is None or bool(self.hours.is_open(self.clock.now))

    def session(self):
        """The bounds of the session in progress, or else the next."""
        now = self.clock.now
        return self.hours.bounds(self.hours.upcoming(now)) if self.hours else (now, now + 86400)

    def values(self):
        return [quantity * self.price(symbol) for symbol, quantity in self.positions.items()]

    def buying_power(self):
        values = self.values()
        promised = sum(
            order.left * (order.limit_price or self.price(order.symbol))
            for order in self.working.values()
            if not order.parent and order.sign * self.positions.get(order.symbol, 0) >= 0
        )
        return 2 * (self.cash + sum(values)) - sum(map(abs, values)) - promised

    def available(self, symbol):
        """The size of the position, less what exits reserve. Sibling exits reserve once."""
        held = self.positions.get(symbol, Decimal(0))
        reserved = {
            order.group_id or order.id: order.left
            for order in self.working.values()
            if order.symbol == symbol and order.sign * held < 0 and not order.waits_for_entry
        }
        return abs(held) - sum(reserved.values())

    # Taking and cancelling orders

    def submit(self, body):
        order = read_order(self, body)
        check_form(self, order)
        check_account(self, order)  # before the id, so a repeat can be refused for another reason
        if order.client_order_id in self.by_client_id:
            raise Refusal(422, "client_order_id must be unique", 40010001)
        if not self.is_open(order.symbol):
            order.status = "accepted"
        for member in order.family:
            if member.time_in_force == "day" and self.hours:
                member.expires = self.session()[1]
            self._enter(member)
        self.emit("new", order)
        return order

    def _enter(self, order):
        self.orders[order.id] = self.working[order.id] = order
        self.by_client_id[order.client_order_id] = order

    def cancel(self, order):
        if order.status in CLOSED or order.status == "pending_cancel":
            raise Refusal(422, f'order is already in "{order.status}" state')
        self.move(order, "pending_cancel")

    def move(self, order, status, quiet=False):
        order.status, order.updated = status, self.instant()
        if status in CLOSED:
            self.working.pop(order.id, None)
        if not quiet:
            self.emit(status, order)

    def end(self, order, status):
        """End an order, and with it the rest of its group, of which the stream says nothing."""
        self.move(order, status)
        self._cancel_group(order)

    def _cancel_group(self, order):
        for other in order.family:
            if other is not order and other.status not in CLOSED:
                self.move(other, "canceled", quiet=True)

    # Matching

    def match(self, gliding=False):
        """Bring every order up to date. `gliding` says the price passed through all between."""
        for order in list(self.working.values()):
            if order.status in CLOSED:
                continue
            if order.status == "pending_cancel":
                if not self.hold_cancels:
                    self.end(order, "canceled")
            elif order.expires and self.clock.now >= order.expires:
                self.end(order, "expired")
            elif self.is_open(order.symbol) and not order.waits_for_entry:
                if order.status == "accepted":
                    self.move(order, "new")
                if not self.hold_fills:
                    self._try(order, gliding)

    def _try(self, order, gliding):
        price, sign = self.price(order.symbol), order.sign
        if order.type == "trailing_stop" and not order.triggered:
            order.hwm = (min if sign > 0 else max)(order.hwm or price, price)
            order.stop_price = order.hwm * (1 + sign * order.trail_percent / 100)
        reached = price
        if order.stop_price and not order.triggered:
            if sign * (price - order.stop_price) < 0:
                return
            order.triggered, reached = True, order.stop_price if gliding else price
        paid = reached * (1 + sign * self.slippage)
        if order.limit_price and sign * (price - order.limit_price) > 0:
            if order.time_in_force == "ioc":
                self.end(order, "canceled")
            return
        if order.limit_price:
            beyond = sign * (paid - order.limit_price) > 0
            paid = order.limit_price if beyond or (gliding and not order.stop_price) else paid
        self._fill_in_parts(order, paid)

    def _fill_in_parts(self, order, price):
        step = NINE_PLACES if order.qty % 1 or "/" in order.symbol else Decimal(1)
        part = max(step, (order.qty / self.fill_parts).quantize(step, "ROUND_UP"))
        while order.left:
            if self.fill_delay_secs:
                if order.due is None:
                    order.due = time.monotonic() + self.fill_delay_secs
                    self.wake_in(self.fill_delay_secs)
                if time.monotonic() < order.due:
                    return
                order.due = None
            self.execute(order, min(part, order.left), price)

    def execute(self, order, quantity, price):
        order.filled_qty += quantity
        order.filled_value += quantity * price
        self.cash -= order.sign * quantity * price
        self.add_position(order.symbol, order.sign * quantity - self._fee(order, quantity), price)
        partial = "pending_cancel" if order.status == "pending_cancel" else "partially_filled"
        self.move(order, partial if order.left else "filled", quiet=True)
        order.filled_at = order.updated
        self.emit(
            "partial_fill" if order.left else "fill",
            order,
            execution_id=new_id(),
            price=text(price),
            qty=text(quantity),
            position_qty=text(self.positions.get(order.symbol, Decimal(0))),
        )
        if order.role != "entry":
            if not order.left or order.role == "stop_loss":
                self._cancel_group(order)
        elif not order.left and order.legs[0].status == "held":
            self.move(order.legs[0], "new")

    def _fee(self, order, quantity):
        if "/" not in order.symbol or order.side == "sell" or not self.crypto_fee:
            return 0
        fee = (quantity * self.crypto_fee).quantize(NINE_PLACES, "ROUND_UP")
        self.unposted_fees.append((order.symbol, fee))
        return fee

    def add_position(self, symbol, change, price):
        before = self.positions.pop(symbol, 0)
        if after := before + change:
            self.positions[symbol] = after
            if before * change >= 0:
                cost = before * self.average_prices.get(symbol, 0) + change * price
                self.average_prices[symbol] = cost / after

    # What the broker does on its own

    def post(self, activity_type, net_amount=0, **fields):
        moment = stamp(self.instant())
        digits = "".join(filter(str.isdigit, moment))[:17]
        self.cash += number(net_amount)
        self.activities.append(
            {
                "id": f"{digits}::{new_id()}",
                "activity_type": activity_type,
                "date": moment[:10],
                "created_at": moment,
                "net_amount": text(number(net_amount)),
                "status": "executed",
                **fields,
            }
        )

    def apply_split(self, symbol, new, old):
        """A forward split replaces working orders, and a reverse split cancels them."""
        ratio, price = Decimal(new) / old, self.price(symbol)
        if symbol in self.prices:
            self.prices[symbol] = price / ratio
        if held := self.positions.pop(symbol, 0):
            exact = held * new / old
            kept = exact.quantize(NINE_PLACES if new > old else 1, ROUND_DOWN)
            self.post("SPLIT", symbol=symbol, qty=text(-held))
            if kept:
                self.add_position(symbol, kept, self.average_prices[symbol] / ratio)
                self.post("SPLIT", symbol=symbol, qty=text(kept))
            if kept != exact:
                self.post("CIL", (exact - kept) * price / ratio, symbol=symbol)
        for order in [o for o in self.working.values() if o.symbol == symbol]:
            if new > old:
                self._replace(order, ratio)
            elif order.status not in CLOSED:
                self.end(order, "canceled")

    def _replace(self, order, ratio):
        def scaled(price):
            return price and (price / ratio).quantize(CENT)

        successor = replace(
            order,
            id=new_id(),
            client_order_id=new_id(),
            submitted=self.instant(),
            qty=order.left * ratio // 1,
            filled_qty=Decimal(0),
            filled_value=Decimal(0),
            limit_price=scaled(order.limit_price),
            stop_price=scaled(order.stop_price),
            hwm=scaled(order.hwm),
            status="held" if order.status == "held" else "new",
            replaces=order.id,
        )
        for leg in order.legs:
            leg.parent = successor
        if order.parent:
            order.parent.legs = [successor if o is order else o for o in order.parent.legs]
        order.replaced_by = successor.id
        self._enter(successor)
        self.move(order, "replaced")
