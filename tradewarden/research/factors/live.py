"""A factor's weights at a strategy's present moment. Exported strategies are built on it."""

import numpy as np

from tradewarden.core.clock import DAY
from tradewarden.research.factors.book import Book, beside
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
        """For `rebalance`; None, for no trade, while warming up or while prices are missing."""
        view, strategy = self._view, self._strategy
        if self._version != view.version:
            self._compute()
        tapes = [view.tape(symbol, DAY) for symbol in self._symbols]
        latest = np.array([tape.starts[tape.count - 1] if tape.count else 0 for tape in tapes])
        quotes = map(view.quote, self._symbols)
        tradable = np.array([bool(quote and quote.tradable) for quote in quotes], dtype=bool)
        if not latest.any() or np.count_nonzero(tradable & (latest == latest.max())) < 2:
            return None
        row = self._days.searchsorted(latest.max() // DAY)
        ranks = rank_rows(np.where(tradable, self._signal[row], np.nan)[None])
        if ranks.counts[0] < 2 and not strategy.get_positions():
            return None
        stuck = np.zeros(len(tapes))
        for column in np.flatnonzero(~tradable):
            if held := strategy.get_position(symbol := self._symbols[column]):
                if not (price := view.price(symbol)):
                    return None
                stuck[column] = held.quantity * price / strategy.portfolio_value
        weights = beside(self._book.weights(ranks)[0], stuck).tolist()
        return {name: w for name, w in zip(self._symbols, weights, strict=True) if w}

    def _compute(self) -> None:
        """Once for all the bars, as with an indicator: no day's value depends on a later bar."""
        daily = (self._view.tape(symbol, DAY).series for symbol in self._strategy.symbols)
        series = [one for one in daily if len(one.starts)]
        self._symbols, self._version = [one.symbol for one in series], self._view.version
        if series:
            panel = Panel(series)
            self._days, self._signal = panel.days, compute_signal(self._factor, panel)
