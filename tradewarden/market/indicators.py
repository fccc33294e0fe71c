"""Indicators over completed bars. Each is computed once a series and then read by index."""

import math
from typing import Any, NamedTuple

import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.market.series import CLOSE, VOLUME, Floats, session_seconds
from tradewarden.market.tape import Tape
from tradewarden.market.technical import MAX_LENGTH, Spec, catalogue, compute, spec_of
from tradewarden.market.view import MarketView

_KEPT_VALUES = 20_000_000  # a symbol's results, should an agent try one length after another


class Macd(NamedTuple):
    macd: float
    signal: float
    histogram: float


class Bands(NamedTuple):
    upper: float
    middle: float
    lower: float


class Stochastic(NamedTuple):
    k: float
    d: float


class Indicators:
    """Each method gives the latest value, or None while there are too few bars."""

    def __init__(self, view: MarketView) -> None:
        self._view, self._clock, self._tapes = view, view.clock, view.tapes

    def sma(self, symbol: str, length: int) -> float | None:
        """The mean of the last `length` closes."""
        try:
            tape = self._tapes[symbol]
            if tape.time is not (now := self._clock.now):
                tape.seek(now)
            mean: float = tape.in_todays_shares[length][tape.count]
        except KeyError:
            tape = self._view.tape(symbol)
            means = tape.in_todays_shares[length] = _means(tape, length).data
            mean = means[tape.count]
        return mean if mean == mean else None

    def ema(self, symbol: str, length: int) -> float | None:
        """The exponential average of closes."""
        return self._one(symbol, "ema", length)

    def wma(self, symbol: str, length: int) -> float | None:
        """The average of the last `length` closes, the later weighing more."""
        return self._one(symbol, "wma", length)

    def rsi(self, symbol: str, length: int = 14) -> float | None:
        """Wilder's relative strength index, from 0 to 100."""
        return self._one(symbol, "rsi", length)

    def atr(self, symbol: str, length: int = 14) -> float | None:
        """The average true range, in price."""
        return self._one(symbol, "atr", length)

    def adx(self, symbol: str, length: int = 14) -> float | None:
        """The strength of a trend in either direction, from 0 to 100."""
        return self._one(symbol, "adx", length)

    def roc(self, symbol: str, length: int = 10) -> float | None:
        """The change in the close over `length` bars, in percent."""
        return self._one(symbol, "roc", length)

    def stddev(self, symbol: str, length: int = 20) -> float | None:
        """The population standard deviation of closes, in price."""
        return self._one(symbol, "stddev", length)

    def volatility(self, symbol: str, length: int = 20) -> float | None:
        """The sample standard deviation of log returns, a year: 0.2 is 20%."""
        return self._one(symbol, "volatility", length)

    def macd(self, symbol: str, fast: int = 12, slow: int = 26, signal: int = 9) -> Macd | None:
        periods = ("fastperiod", fast), ("slowperiod", slow), ("signalperiod", signal)
        values = self._latest(self._view.tape(symbol), "macd", periods)
        return Macd(*values) if values else None

    def bbands(self, symbol: str, length: int = 20, deviations: float = 2) -> Bands | None:
        """Bollinger bands round the simple average."""
        settings = ("timeperiod", length), ("nbdevup", deviations), ("nbdevdn", deviations)
        values = self._latest(self._view.tape(symbol), "bbands", settings)
        return Bands(*values) if values else None

    def stoch(self, symbol: str, length: int = 14, k: int = 3, d: int = 3) -> Stochastic | None:
        """The slow stochastic, each line from 0 to 100."""
        periods = ("fastk_period", length), ("slowk_period", k), ("slowd_period", d)
        values = self._latest(self._view.tape(symbol), "stoch", periods)
        return Stochastic(*values) if values else None

    def get(
        self,
        symbol: str,
        name: str,
        length: int | None = None,
        *,
        seconds: int | None = None,
        **parameters: float,
    ) -> float | dict[str, float] | None:
        """Any of `names()`, with TA-Lib's parameters; a dict if it has several outputs.

        `length` is short for `timeperiod`. Bars are `seconds` long, by default the strategy's.
        """
        outputs = spec_of(name := name.strip().lower()).outputs
        if length is not None:
            parameters["timeperiod"] = length
        values = self._latest(self._view.tape(symbol, seconds), name, tuple(parameters.items()))
        if values is None:
            return None
        return values[0] if len(values) == 1 else dict(zip(outputs, values, strict=True))

    @staticmethod
    def names() -> list[str]:
        return list(catalogue())

    @staticmethod
    def describe(name: str) -> Spec:
        """An indicator's title, its parameters with their defaults, and its outputs."""
        return spec_of(name.strip().lower())

    def _one(self, symbol: str, name: str, length: int) -> float | None:
        values = self._latest(self._view.tape(symbol), name, (("timeperiod", length),))
        return values[0] if values else None

    @staticmethod
    def _latest(
        tape: Tape, name: str, parameters: tuple[tuple[str, Any], ...]
    ) -> list[float] | None:
        try:
            rows = tape.in_todays_shares["talib"][name, parameters]
        except (KeyError, TypeError):
            rows = _derive(tape, name, parameters)
        values: list[float] = rows[tape.count].tolist()
        return values if values[0] == values[0] else None


def _means(tape: Tape, length: int) -> Floats:
    """Item `n` is the mean after `n` bars. A running sum would hang on where the history starts."""
    if not (isinstance(length, int | np.integer) and 1 <= length <= MAX_LENGTH):
        raise InputError(f"length must be a whole number from 1 to {MAX_LENGTH}, not {length!r}")
    closes = tape.continuous()[CLOSE]
    means = np.full(len(closes) + 1, np.nan)
    if length <= len(closes):
        means[length:] = np.convolve(closes, np.ones(length), "valid") / length / tape.factor
    return means


def _derive(tape: Tape, name: str, parameters: tuple[tuple[str, Any], ...]) -> Any:
    """Row `n` holds the outputs after `n` bars."""
    values, hours = tape.continuous(), tape.hours
    if tape.factor != 1:
        values = np.vstack([values[:VOLUME] / tape.factor, values[VOLUME] * tape.factor])
    bars_per_year = hours.days_per_year * math.ceil(session_seconds(hours) / tape.series.seconds)
    outputs = compute(name, dict(parameters), values, bars_per_year)
    rows = np.vstack([np.full(len(outputs), np.nan), outputs.T])
    rows[np.isnan(rows).any(axis=1)] = np.nan
    kept = tape.in_todays_shares.setdefault("talib", {})
    if len(kept) > 32 and len(kept) * len(rows) > _KEPT_VALUES:
        del kept[next(iter(kept))]
    kept[name, parameters] = rows
    return rows
