"""A factor's weights at a strategy's present moment. Exported strategies are built on it."""

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.research.factors.book import Book, keep_halted
from tradewarden.research.factors.language import parse
from tradewarden.research.factors.panel import Panel
from tradewarden.research.factors.ranks import rank_rows
from tradewarden.research.factors.signal import compute_signal
from tradewarden.strategy.base import Strategy


class FactorWeights:
    """Ranks a strategy's symbols by the last close, with the code that a factor test uses."""

    def __init__(
        self, strategy: Strategy, expression: str, *, long_only: bool = False, quantiles: int = 5
    ) -> None:
        self._strategy, self._view = strategy, strategy._view
        self._factor, self._book = parse(expression), Book(long_only, quantiles)
        self._version = -1

    def now(self) -> dict[str, float] | None:
        """For `rebalance`; None unless two symbols have a signal and a price."""
        view, strategy = self._view, self._strategy
        if self._version != view.version:
            self._compute()
        tapes = [view.tape(symbol, DAY) for symbol in self._symbols]
        closed = max((tape.starts[tape.count - 1] for tape in tapes if tape.count), default=None)
        if closed is None:
            return None
        tradable = np.array(
            [bool((q := view.quote(name)) and q.tradable) for name in self._symbols]
        )
        signal = np.where(tradable, self._signal[self._days.searchsorted(closed // DAY)], np.nan)
        if (ranks := rank_rows(signal[None])).counts[0] < 2:
            return None
        weights = np.vstack([np.zeros(len(tapes)), self._book.weights(ranks)])
        for column in np.flatnonzero(~tradable):
            symbol = self._symbols[column]
            if (held := strategy.get_position(symbol)) and (price := view.price(symbol)):
                weights[0, column] = held.quantity * price / strategy.portfolio_value
        keep_halted(weights, np.vstack([~tradable, ~tradable]))
        return {name: w for name, w in zip(self._symbols, weights[1].tolist(), strict=True) if w}

    def _compute(self) -> None:
        """Once for all the bars, as with an indicator: no day's value depends on a later bar."""
        daily = (self._view.tape(symbol, DAY).series for symbol in self._strategy.symbols)
        series = [one for one in daily if len(one.starts)]
        self._symbols, self._version = [one.symbol for one in series], self._view.version
        if series:
            panel = Panel(series)
            self._days, self._signal = panel.days, compute_signal(self._factor, panel)
