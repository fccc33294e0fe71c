"""How a value changes when a split or a dividend restates the bars behind it.

Prices adjusted backwards from the end of the data know of later splits, so `rank(close)` on them
looks ahead. Every value is therefore kept as of its own day, and a function of past bars restates
them into that day's shares. For that it must know whether it holds a price, a volume or a ratio.
"""

from typing import NamedTuple


class Units(NamedTuple):
    price: float = 0  # the power of the adjustment for splits and dividends
    shares: float = 0  # the power of the adjustment for splits alone
    logged: bool = False  # a logarithm: the adjustment is added, not multiplied

    def __bool__(self) -> bool:
        return bool(self.price or self.shares)

    def times(self, multiple: float) -> "Units":
        return Units(self.price * multiple, self.shares * multiple, self.logged)

    def plus(self, other: "Units") -> "Units":
        logged = (bool(self) and self.logged) or (bool(other) and other.logged)
        return Units(self.price + other.price, self.shares + other.shares, logged)


PLAIN, PRICE, VOLUME = Units(), Units(price=1), Units(shares=-1)


def units_after(name: str, inputs: list[Units], numbers: list[float | None], bars: int) -> Units:
    """The units of an operation's result. `numbers` holds each input that is a plain number."""
    first, last = inputs[0], inputs[-1]
    logged = any(units and units.logged for units in inputs)
    match name:
        case "+" | "-" if logged:
            return first.plus(last.times(1 if name == "+" else -1))
        case "*" if logged:
            return first.times(numbers[1] or 0).plus(last.times(numbers[0] or 0))
        case "/" if logged:
            return first.times(1 / numbers[1] if numbers[1] else 0)
        case "rolling_sum" if logged:
            return first.times(bars)
        case "**" | "sqrt" | "abs" | "log" | "rolling_std" if logged:
            return PLAIN
        case "+" | "-" | "minimum" | "maximum":
            return first or last
        case "where":
            return inputs[1] or last
        case "*" | "/":
            return first.plus(last.times(1 if name == "*" else -1))
        case "**":
            return first.times(numbers[1] or 0)
        case "sqrt":
            return first.times(0.5)
        case "log":
            return first._replace(logged=True)
        case "rank" | "zscore" | "sign" | ">" | ">=" | "<" | "<=":
            return PLAIN
        case "rolling_rank" | "rolling_zscore" | "rolling_corr":
            return PLAIN
    return first
