"""Wires the desk of a deployment for whoever holds its lease: the daemon, or a command."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tradewarden.app.data import VENDORS, open_quotes, open_source, source_spec
from tradewarden.app.live.alpaca import open_alpaca
from tradewarden.app.live.deployment import (
    SNAPSHOT,
    Deployment,
    PinnedAccount,
    is_pinned,
    load_book,
    saving,
)
from tradewarden.app.live.guarded_broker import GuardedBroker
from tradewarden.app.live.inbox import Inbox
from tradewarden.app.live.recent_fills import RecentFills
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.brokers.paper import PaperBroker
from tradewarden.brokers.protocol import Broker
from tradewarden.core.clock import DAY, Clock
from tradewarden.core.errors import InputError
from tradewarden.market.calendar import load_calendar
from tradewarden.market.series import BarSeries
from tradewarden.market.view import MarketView
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.journal import StoredJournal, read_events
from tradewarden.state.store import Put, Store
from tradewarden.trading.desk import Desk, DeskConfig
from tradewarden.trading.reconcile import Reconciler

if TYPE_CHECKING:
    from tradewarden.brokers.alpaca.broker import AlpacaBroker

_PAPER_BOOKS = ("paper", "books")


def live_data(options: RunOptions, settings: Settings) -> str:
    """`--data`, or else a configured vendor, or else the broker's own prices."""
    spec = source_spec(options.data, settings)
    if spec in VENDORS:
        return spec
    if options.data is None:
        return "yahoo" if options.broker == "paper" and not settings.alpaca_api_key else "alpaca"
    if options.mode == "live":
        raise InputError(f"{spec} has no fresh prices; live mode needs --data alpaca or yahoo")
    return spec if spec == "sample" else str(Path(spec).expanduser().resolve())


class LiveDesk:
    """Building it uses the store and asks nothing of a broker or a vendor."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        heartbeat: Heartbeat,
        deployment: Deployment,
        clock: Clock,
    ) -> None:
        self._store, self._clock = store, clock
        self._fetched: Mapping[str, BarSeries] | None = None
        self._alpaca: AlpacaBroker | None = None
        self._account_checked = False
        self.has_feed = deployment.data in VENDORS
        book, position = load_book(store)
        self.journal = StoredJournal(store, heartbeat.lease, position)
        self.snapshot_position = 0  # so that a process that keeps crashing still takes one
        self.view = self._open_view(settings, deployment)
        self.inbox = Inbox(store)
        self.broker = GuardedBroker(self._open_broker(settings, deployment), heartbeat, self.inbox)
        config = DeskConfig(
            deployment.name, deployment.costs, approval_secs=settings.tradewarden_approval_seconds
        )
        if self._alpaca is None and not self.has_feed:  # no price will come before the next bar
            config = replace(config, wait_secs=0)
        self.desk = Desk(config, self.view, self.broker, self.journal, book)
        for last in read_events(store, max(position - 1, 0), 1):
            self.desk.pick_up_after(last)
        self.reconciler = Reconciler(self.desk)
        if self._alpaca is not None:
            fills = RecentFills(book, clock)
            self.desk.listeners.append(fills.hear)
            self._alpaca.is_behind = fills.missing_from

    def reconcile(self) -> None:
        """Compare the books with the broker's, once it is known to be the right account."""
        self.check_account()
        self.reconciler.run()

    def check_account(self) -> None:
        if self._alpaca is None or self._account_checked:
            return
        with self.desk.lock:
            found = self._alpaca.account_id()
            if not is_pinned(self._store, found):
                self.journal.commit(saving(PinnedAccount(found)))
            self._account_checked = True

    def refresh(self, symbols: Iterable[str]) -> None:
        """Load the newest bars. The desk is held only to swap them in, not while they travel."""
        view, symbols = self.view, list(symbols)
        fetched = self._load(symbols, view.bar_seconds)
        with self.desk.lock:
            self._fetched = fetched
            view.reload(symbols)

    def listen(self, on_news: Callable[[], None]) -> None:
        if self._alpaca is not None:
            self._alpaca.listen(on_news)

    def save_snapshot(self) -> None:
        with self.desk.lock:
            self.desk.book.prune(self._clock.now)
            self.journal.save_snapshot(SNAPSHOT, self.desk.book)
            self.snapshot_position = self.journal.position

    def close(self) -> None:
        self.journal.close()
        if self._alpaca is not None:
            self._alpaca.close()

    def _open_view(self, settings: Settings, deployment: Deployment) -> MarketView:
        clock, spec, symbols = self._clock, deployment.data, deployment.symbols
        calendar = load_calendar(settings.cache_dir)
        self._source = open_source(spec, settings, calendar, symbols, clock=clock)
        return MarketView(
            clock,
            calendar,
            self._load_unless_fetched,
            bar_seconds=min(deployment.bar_seconds or DAY, DAY),
            feed=open_quotes(spec, settings, clock, symbols) if self.has_feed else None,
            load_daily=self._load if self.has_feed else None,
            growing=True,
        )

    def _open_broker(self, settings: Settings, deployment: Deployment) -> Broker:
        if deployment.space != "paper-builtin":
            live = deployment.space == "live"
            self._alpaca = open_alpaca(
                settings, live=live, clock=self._clock, since=deployment.since
            )
            return self._alpaca
        saved = self._store.get(*_PAPER_BOOKS)
        return PaperBroker(
            self.view,
            deployment.cash,
            deployment.costs,
            saved=saved.value if saved else None,
            save=lambda books: self.journal.commit(Put(*_PAPER_BOOKS, books)),
        )

    def _load(self, symbols: Sequence[str], seconds: int) -> Mapping[str, BarSeries]:
        return self._source.load(symbols, seconds, None, None)

    def _load_unless_fetched(self, symbols: Sequence[str], seconds: int) -> Mapping[str, BarSeries]:
        with self.desk.lock:
            fetched, self._fetched = self._fetched, None
        return self._load(symbols, seconds) if fetched is None else fetched
