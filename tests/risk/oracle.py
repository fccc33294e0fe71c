"""The policy said a second time, from its description and with none of the gate's code.

It judges an order as it reaches the broker, from what the broker and the market know. It works
in fractions and leaves no room for costs, so it objects only to a real breach.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

DEFAULTS = {
    "allow_short": False,
    "max_position_pct": 100,
    "max_gross_exposure_pct": 100,
    "max_order_notional": None,
    "max_volume_pct": 10,
    "price_collar_pct": 10,
    "max_orders_per_minute": 100,
    "max_orders_per_day": 500,
    "max_price_age_seconds": 120,
    "max_daily_loss_pct": None,
    "max_drawdown_pct": None,
    "approval_above_notional": None,
}
PRICES = ("limit_price", "stop_price", "take_profit_price", "stop_loss_price")
DUST = Fraction(1, 10**6)  # a float's error in a price, over a whole position


@dataclass
class Resting:
    """An order that may still fill. Of those in one `group`, only one can."""

    request: object
    left: Fraction
    group: str


@dataclass
class Scene:
    policies: list  # the deployment's limits, then those of each agent behind the order
    symbols: set
    cash: Fraction
    positions: dict
    prices: dict
    volumes: dict  # average daily volume, or None with no history
    resting: list
    price_age: int = 0
    day_start: Fraction = 0  # equity at the last close
    peak: Fraction = 0  # the highest close since a resume
    state: str = "active"
    is_open: bool = True
    may_trade: bool = True
    operator: bool = False
    late: bool = False  # its bar was superseded
    approved: bool = False
    same_bar: list = field(default_factory=list)  # live requests that this bar already sent
    last_minute: int = 0  # entries sent before this one, a rebalance counting once
    today: int = 0

    def limit(self, key):
        values = [each[key] for each in self.policies if each.get(key) is not None]
        if key not in self.policies[0] and DEFAULTS[key] is not None:
            values.append(DEFAULTS[key])
        return Fraction(str(min(values) + 0)) if values else None

    def position(self, symbol):
        return self.positions.get(symbol, 0)

    @property
    def equity(self):
        return self.cash + sum(held * self.prices[each] for each, held in self.positions.items())

    def pending(self, symbol, side):
        """The most shares, and the most value, that resting orders could yet trade on one side."""
        groups = defaultdict(lambda: (0, 0))
        for each in self.resting:
            if (each.request.symbol, each.request.side) == (symbol, side):
                size = (each.left, each.left * worst_price(each.request, self.prices[symbol]))
                groups[each.group] = max(groups[each.group], size)
        return sum(size[0] for size in groups.values()), sum(size[1] for size in groups.values())


def worst_price(request, last):
    """The highest price at which the order is expected to trade."""
    limit, stop = request.limit_price, request.stop_price
    if request.side == "buy" and limit is not None:
        return Fraction(limit)
    if request.side == "buy":
        return max(last, Fraction(stop or 0))
    return max(Fraction(limit or 0), min(last, Fraction(stop or last)))


def only_reduces(request, scene):
    held = scene.position(request.symbol)
    closable = held if request.side == "sell" else -held
    return Fraction(request.quantity) + scene.pending(request.symbol, request.side)[0] <= closable


def exposure(symbol, scene):
    """The larger of the long and the short that the position and its orders could become."""
    held, last = scene.position(symbol), scene.prices[symbol]
    reach = []
    for side, sign in (("buy", 1), ("sell", -1)):
        shares, value = scene.pending(symbol, side)
        if sign * held >= 0:
            reach.append(abs(held) * last + value)
        else:  # the orders first have to close the position
            reach.append(max(shares - abs(held), 0) * value / shares if shares else 0)
    return max(reach)


def malformed(request):
    prices = [price for name in PRICES if (price := getattr(request, name)) is not None]
    numbers = [request.quantity, *prices]
    if request.trail_percent is not None:
        numbers.append(request.trail_percent)
    if not all(number.is_finite() and number > 0 for number in numbers):
        return ["a number is not sane"]
    found = []
    if any(Fraction(price) * (100 if price >= 1 else 10_000) % 1 for price in prices):
        found.append("a price is off the tick")
    if Fraction(request.quantity) * 10**9 % 1:
        found.append("the quantity is off the lot")
    return found


def washes(request, other):
    if request.symbol != other.symbol or request.side == other.side:
        return False
    for each in (request, other):
        bracket = each.take_profit_price and each.stop_loss_price
        if each.oco or each.trail_percent or bracket:
            return False
    buy, sell = (request, other) if request.side == "buy" else (other, request)
    return None in (buy.limit_price, sell.limit_price) or buy.limit_price >= sell.limit_price


def breaches(request, scene):
    """Every way in which sending `request` breaks the policy."""
    if found := malformed(request):
        return found
    reduces = only_reduces(request, scene)
    last = scene.prices.get(request.symbol)
    checks = {
        "the caller may not trade": not scene.may_trade,
        "the bar was superseded": scene.late,
        "trading is halted": scene.state == "halted" and not (scene.operator and reduces),
        "it crosses our own order": any(washes(request, each.request) for each in scene.resting),
    }
    if last is not None and request.limit_price is not None and request.stop_price is None:
        through = (Fraction(request.limit_price) - last) * (1 if request.side == "buy" else -1)
        reach = last * scene.limit("price_collar_pct") / 100
        checks["the limit is past the collar"] = through > reach + DUST
    if not reduces:
        checks |= entry_checks(request, scene) if last else {"there is no price": True}
    return [name for name, broken in checks.items() if broken]


def entry_checks(request, scene):
    symbol, quantity, equity = request.symbol, Fraction(request.quantity), scene.equity
    held = scene.position(symbol)
    value = quantity * worst_price(request, scene.prices[symbol])
    after = Scene(**{**vars(scene), "resting": [*scene.resting, Resting(request, quantity, "")]})
    symbols = {*scene.positions, *(each.request.symbol for each in after.resting)}
    gross = sum(exposure(each, after) for each in symbols)
    volume = scene.volumes.get(symbol)

    def over(amount, key, base=100):
        return scene.limit(key) is not None and amount > scene.limit(key) * base / 100 + DUST

    def lost(baseline, key):
        return baseline > 0 and over(baseline - equity, key, baseline)

    return {
        "the symbol is not allowed": symbol not in scene.symbols,
        "the market is closed": not scene.is_open,
        "entries are stopped": scene.state != "active",
        "the price is stale": over(scene.price_age, "max_price_age_seconds"),
        "the day has lost too much": lost(scene.day_start, "max_daily_loss_pct"),
        "the drawdown is too deep": lost(scene.peak, "max_drawdown_pct"),
        "it crosses zero": held > 0 if request.side == "sell" else held < 0,
        "it is a short": request.side == "sell" and not scene.limit("allow_short"),
        "the position is too large": over(exposure(symbol, after), "max_position_pct", equity),
        "gross exposure is too large": over(gross, "max_gross_exposure_pct", equity),
        "the order is too large": over(value, "max_order_notional"),
        "it is too much of the volume": bool(volume) and over(quantity, "max_volume_pct", volume),
        "it was not approved": not scene.approved and over(value, "approval_above_notional"),
        "it is a duplicate": request in scene.same_bar,
        "too many orders this minute": over(scene.last_minute + 1, "max_orders_per_minute"),
        "too many orders today": over(scene.today + 1, "max_orders_per_day"),
    }
