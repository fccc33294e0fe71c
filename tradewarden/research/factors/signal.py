"""Compiling a factor's tree to a Polars query, and running it on a panel."""

from collections.abc import Callable
from typing import Any

import polars as pl

from tradewarden.market.series import Floats
from tradewarden.research.factors.language import COLUMNS, Node
from tradewarden.research.factors.panel import Panel
from tradewarden.research.factors.units import PLAIN, PRICE, VOLUME, Units, units_after

# Restating a price and restating it back can change its last bit. That must not break a tie.
_DIGITS = 11
_NOISE = 10.0**-_DIGITS
_HUGE = 1e300  # beyond this, and as NaN or infinity, a value is unknown


def compute_signal(factor: Node, panel: Panel) -> Floats:
    """The factor at each close, as a grid; NaN where it is unknown."""
    query = _Query()
    result = query.add(factor)[0]
    sources: dict[str, Callable[[], Any]] = {
        "symbol": lambda: pl.Series(panel.symbol).set_sorted(),
        "day": lambda: panel.day,
        "adjustment": lambda: panel.adjustment,
        "splits": lambda: panel.splits,
    }
    used = {name for step in query.steps for name in step.meta.root_names()}
    bars = {name: panel.column(COLUMNS.index(name)) for name in factor.columns()}
    columns = {name: source() for name, source in sources.items() if name in used}
    frame = pl.DataFrame(bars | columns, nan_to_null=True).lazy()
    for step in query.steps:
        frame = frame.with_columns(step)
    return panel.grid(frame.select(result).collect().to_series().to_numpy())


class _Query:
    """One step for each distinct node, since Polars windows do not nest."""

    def __init__(self) -> None:
        self.steps: list[pl.Expr] = []
        self._known: dict[Node, tuple[pl.Expr, Units]] = {}

    def add(self, node: Node) -> tuple[pl.Expr, Units]:
        if node.name == "number":
            return pl.lit(node.value), PLAIN
        if node.name in COLUMNS:
            return pl.col(node.name), VOLUME if node.name == "volume" else PRICE
        if node not in self._known:
            self._known[node] = self._compile(node)
        return self._known[node]

    def _compile(self, node: Node) -> tuple[pl.Expr, Units]:
        name, bars = node.name, int(node.value)
        added = [self.add(part) for part in node.inputs]
        inputs, units = [pair[0] for pair in added], [pair[1] for pair in added]
        numbers = [part.value if part.name == "number" else None for part in node.inputs]
        after = units_after(name, units, numbers, bars)
        if name == "shift":
            value = self._shifted(self._step(inputs[0]), after, bars)
        elif bars:
            continuous = [self._step(_restated(*pair)) for pair in added]
            value = _restated(self._step(_rolling(name, continuous, bars)), after.times(-1))
        elif name in ("rank", "zscore"):
            value = _across_symbols(name, self._step(inputs[0].round_sig_figs(_DIGITS)))
        else:
            value = _elementwise(name, inputs)
        result = self._step(value.cast(pl.Float64))
        return self._step(pl.when(result.abs() < _HUGE).then(result)), after

    def _shifted(self, x: pl.Expr, units: Units, bars: int) -> pl.Expr:
        def earlier(column: pl.Expr) -> pl.Expr:
            same_symbol = pl.col("symbol") == pl.col("symbol").shift(bars)
            return pl.when(same_symbol).then(column.shift(bars))

        if not units:
            return earlier(x)
        scale = self._step(_scale(units))
        change = scale.shift(bars) / scale  # exactly 1 if nothing happened in between
        return earlier(x) + change.log() if units.logged else earlier(x) * change

    def _step(self, value: pl.Expr) -> pl.Expr:
        self.steps.append(value.alias(name := f"step {len(self.steps)}"))
        return pl.col(name)


def _scale(units: Units) -> pl.Expr:
    if not units.shares:
        return pl.col("adjustment") ** units.price
    return pl.col("adjustment") ** units.price * pl.col("splits") ** units.shares


def _restated(x: pl.Expr, units: Units) -> pl.Expr:
    if not units:
        return x
    return x + _scale(units).log() if units.logged else x * _scale(units)


def _rolling(name: str, inputs: list[pl.Expr], bars: int) -> pl.Expr:
    x, y = inputs[0], inputs[-1]
    match name:
        case "ema":
            value = x.ewm_mean(span=bars, adjust=False, min_samples=bars, ignore_nulls=True)
        case "rolling_rank":
            value = (x.rolling_rank(bars) - 1) / (bars - 1)
        case "rolling_zscore":
            value = pl.when(_varies(x, bars)).then((x - x.rolling_mean(bars)) / x.rolling_std(bars))
        case "rolling_corr":
            both = _varies(x, bars) & _varies(y, bars)
            value = pl.when(both).then(pl.rolling_corr(x, y, window_size=bars))
        case "rolling_std":
            value = x.rolling_std(bars) * _varies(x, bars)
        case _:
            value = getattr(x, name)(bars)
    return value.over("symbol")


def _varies(x: pl.Expr, bars: int) -> pl.Expr:
    """A running variance leaves a residue in a flat window, which a ratio would blow up."""
    return _difference(x.rolling_max(bars), x.rolling_min(bars)) > 0


def _across_symbols(name: str, x: pl.Expr) -> pl.Expr:
    if name == "rank":
        return x.rank().over("day") / x.count().over("day")
    spread = pl.when(x.max().over("day") > x.min().over("day")).then(x.std().over("day"))
    return (x - x.mean().over("day")) / spread


def _elementwise(name: str, inputs: list[pl.Expr]) -> pl.Expr:
    x, y = inputs[0], inputs[-1]
    match name:
        case "+":
            return _difference(x, -y)
        case "-":
            return _difference(x, y)
        case "*":
            return x * y
        case "/":
            return x / y
        case "**":
            return x**y
        case ">" | ">=" | "<" | "<=":
            gap = _difference(x, y) if ">" in name else _difference(y, x)
            return gap >= 0 if "=" in name else gap > 0
        case "minimum" | "maximum":
            smaller = x < y if name == "minimum" else x > y
            return pl.when(smaller).then(x).when(~smaller).then(y)
        case "where":
            return pl.when(x != 0).then(inputs[1]).when(x == 0).then(y)
    result: pl.Expr = getattr(x, name)()  # abs, sign, log or sqrt
    return result


def _difference(x: pl.Expr, y: pl.Expr) -> pl.Expr:
    return pl.when((x - y).abs() < x.abs() * _NOISE).then(0.0).otherwise(x - y)
