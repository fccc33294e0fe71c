"""Indicators over completed bars. Each is computed once a series and then read by index."""

import numpy as np

from tradewarden.core.errors import InputError
from tradewarden.market.series import CLOSE
from tradewarden.market.view import MarketView


class Indicators:
    """Each method gives the latest value, or None while there are too few bars."""

    def __init__(self, view: MarketView) -> None:
        self._view, self._clock, self._tapes = view, view.clock, view.tapes

    def sma(self, symbol: str, length: int) -> float | None:
        """The mean of the last `length` closes."""
        try:
            tape = self._tapes[symbol]
            means = tape.derived[length]
        except KeyError:
            if length < 1:
                raise InputError(f"length must be at least 1, not {length}") from None
            tape = self._view.tape(symbol)
            closes = np.append(np.full(length, np.nan), tape.continuous()[CLOSE])
            means = np.convolve(closes, np.ones(length), "valid") / length
            means = tape.derived[length] = means.data
        if tape.time != (now := self._clock.now):
            tape.seek(now)
        mean: float = means[tape.count]
        return mean / tape.factor if mean == mean else None
