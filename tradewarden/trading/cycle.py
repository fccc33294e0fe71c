"""The cycle: settle, reconcile, update the breakers, call the strategy. One for every mode."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, Protocol, get_args

from tradewarden.core.authority import CALLER, STRATEGY_HOOK, STRATEGY_WAKE, acting_as
from tradewarden.core.clock import HOUR, LAST_MINUTES
from tradewarden.core.events import EquityMarked, FirstIterationDone, VarsSaved
from tradewarden.market.calendar import Hours
from tradewarden.trading.desk import Desk

Hook = Literal[
    "before_market_opens", "before_market_closes", "after_market_closes", "on_strategy_end"
]


class Player(Protocol):
    """The strategy, as the cycle sees it."""

    iterate: Callable[[], object]
    has_callbacks: bool
    notices: deque[Any]  # fills, cancels and denials that it has yet to hear of

    def hook(self, name: Hook) -> Callable[[], object] | None:
        """None for a hook that the user did not write."""

    def deliver(self) -> None: ...

    def encode_vars(self) -> str: ...


def hook_times(hours: Hours, session: int) -> tuple[int, int]:
    """When `before_market_opens` and `before_market_closes` run."""
    opened, close = hours.bounds(session)
    return max(opened - HOUR, hours.bounds(session - 1)[1]), close - LAST_MINUTES


class Cycle:
    """Call it from one thread. The strategy's exceptions, and the broker's, pass through."""

    def __init__(
        self, desk: Desk, player: Player, reconcile: Callable[[], object] | None = None
    ) -> None:
        self._desk, self._player, self._reconcile = desk, player, reconcile
        self._book, self._survey, self._notices = desk.book, desk.survey, player.notices
        self._watches_losses = desk.policy.watches_losses or bool(desk.book.tripped)
        self._always_tends = self._watches_losses or reconcile is not None
        self._durable, self._listens = desk.ledger.journal.durable, player.has_callbacks
        self._hooks = {name: player.hook(name) for name in get_args(Hook)}
        if self._durable:
            desk.before_order = self._save_vars

    def tend(self) -> None:
        """All but the strategy. Unlike the rest, this may be called from any thread."""
        self._desk.settle()
        if self._reconcile is not None:
            self._reconcile()
        if self._watches_losses:
            self._desk.controls.update_breakers()

    def wake(self, bar: int, bar_end: int) -> None:
        self.wake_each([(bar, bar_end)])

    def wake_each(self, bars: Iterable[tuple[int, int]]) -> None:
        """Decide each bar, given by its start and end. The clock has reached it when it comes."""
        survey, book, ledger, notices = self._survey, self._book, self._desk.ledger, self._notices
        iterate, always_tends, listens = self._player.iterate, self._always_tends, self._listens
        saves = self._durable or not book.started
        token = CALLER.set(STRATEGY_WAKE)
        try:
            for survey.bar, survey.bar_end in bars:
                if always_tends or survey.bar >= ledger.settled_until:
                    self.tend()
                if listens and notices:
                    self._player.deliver()
                try:
                    iterate()
                finally:
                    if saves:
                        self._save_vars()
                if saves and not book.started:
                    self._desk.record(FirstIterationDone(self._desk.clock.now))
                    saves = self._durable
                if listens and notices:
                    self.deliver()
        finally:
            CALLER.reset(token)

    def hook(self, name: Hook) -> None:
        if (hook := self._hooks[name]) is not None:
            self.tend()
            self._player.deliver()
            with acting_as(STRATEGY_HOOK):
                hook()
            self.deliver()

    def deliver(self) -> None:
        """Tell the strategy of fills, cancels and denials."""
        self._player.deliver()
        if self._durable:
            self._save_vars()

    def close_day(self, close: int) -> None:
        desk = self._desk
        if self._always_tends or close >= desk.ledger.settled_until:
            self.tend()
        account = desk.account()
        desk.record(EquityMarked(close, account.cash, account.equity, account.gross))
        if self._durable:
            with desk.lock:
                self._book.prune(close)
        if self._notices:
            self.deliver()
        self.hook("after_market_closes")

    def _save_vars(self) -> None:
        if (encoded := self._player.encode_vars()) != self._book.saved_vars:
            self._desk.record(VarsSaved(self._desk.clock.now, encoded))
