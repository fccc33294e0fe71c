"""Reading a deployment and acting on it, whether or not its daemon is up."""

import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from tradewarden.agents.budget import day_period, spent_usd
from tradewarden.app.live.deployment import (
    FLAGS,
    LEADER,
    Deployment,
    Pulse,
    Space,
    broker_of,
    catch_up,
    load,
    load_book,
    mode_of,
)
from tradewarden.app.live.inbox import Command, Inbox, Reply
from tradewarden.app.live.status import Status, describe
from tradewarden.app.settings import Settings
from tradewarden.app.store import agents_folder, may_exist, open_store
from tradewarden.core.clock import Clock, WallClock
from tradewarden.core.errors import InputError, RunError
from tradewarden.core.events import Event
from tradewarden.core.orders import OrderRequest
from tradewarden.core.text import redact
from tradewarden.market.calendar import Hours, load_calendar
from tradewarden.state.heartbeat import Heartbeat, process_name
from tradewarden.state.journal import journal_length, read_events
from tradewarden.state.store import Store
from tradewarden.trading.book import Book

_STAND_IN = "operator@"  # starts the name of a holder that is a command and no daemon
_POLL_SECS = 0.02
_LONGEST_TEXT = 500
_PRUNED_EVERY = 1000  # events


class NoDeployment(InputError):
    """Nothing has run in paper or live mode here."""


def _is_wanted(space: Space, mode: str | None, broker: str | None) -> bool:
    return mode in (None, mode_of(space)) and broker in (None, broker_of(space))


class Operator:
    """Any thread may use it. An action is journalled with `by`, and a refusal raises.

    An action goes to the daemon. With none running, this process takes the lease and stands in.
    """

    patience_secs = 60.0
    halt_patience_secs = 10.0

    def __init__(self, settings: Settings, store: Store, clock: Clock | None = None) -> None:
        self._settings, self.store, self._clock = settings, store, clock or WallClock()
        self._inbox = Inbox(store)
        self._lock = threading.Lock()
        self._folded: tuple[Book, int] | None = None

    @classmethod
    def open(cls, settings: Settings, mode: str | None = None, broker: str | None = None) -> Self:
        """The one deployment that there is, or that `mode` and `broker` single out."""
        found: dict[Space, Store] = {}
        for space in FLAGS:
            if _is_wanted(space, mode, broker) and may_exist(settings, space):
                store = open_store(settings, space)
                if load(store, Deployment):
                    found[space] = store
                else:
                    store.close()
        if len(found) == 1:
            return cls(settings, found.popitem()[1])
        for store in found.values():
            store.close()
        if found:
            choices = "; or ".join(FLAGS[space] for space in found)
            raise InputError(f"there are {len(found)} deployments here; say which: {choices}")
        where = "the Redis of REDIS_URL" if settings.redis_url else settings.home
        what = f"{mode} deployment" if mode else "deployment"
        raise NoDeployment(
            f"no {what} has run in {where}; start one with "
            "--mode paper, or set TRADEWARDEN_HOME and REDIS_URL as they are for the daemon"
        )

    @classmethod
    def open_if_any(cls, settings: Settings, mode: str | None, broker: str | None) -> Self | None:
        """None when there is no deployment and none was asked for."""
        try:
            return cls.open(settings, mode, broker)
        except NoDeployment:
            if mode or broker:
                raise
            return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @property
    def deployment(self) -> Deployment:
        if (deployment := load(self.store, Deployment)) is None:
            raise RunError(f"no deployment has started on {self.store.location} yet")
        return deployment

    @cached_property
    def agents_folder(self) -> Path:
        return agents_folder(self._settings, self.deployment.space)

    @property
    def hours(self) -> Hours:
        return load_calendar(self._settings.cache_dir).for_strategy(self.deployment.symbols)

    def journal_length(self) -> int:
        return journal_length(self.store)

    def events(self, after: int = 0, limit: int | None = None) -> list[Event]:
        """The journal's events that follow the first `after`."""
        return list(read_events(self.store, after, limit))

    def status(self) -> Status:
        """From the store alone, so the account's figures are those of `account_time`."""
        store, now = self.store, self._clock.now
        halt = self._inbox.waiting_halt()  # before the book, into which it may be moving
        with self._lock:
            status = describe(
                self.deployment,
                self._book(now),
                load(store, Pulse) or Pulse(),
                self.hours,
                now,
                leader=self._daemon(),
                model_spend_usd=spent_usd(store, day_period(now)),
            )
        return replace(status, state="halted", reason=halt.explained) if halt else status

    def halt(self, by: str, reason: str = "") -> Reply:
        return self._ask(Command("halt", by, reason=reason))

    def resume(self, by: str) -> Reply:
        return self._ask(Command("resume", by))

    def flatten(self, by: str, reason: str = "") -> Reply:
        """Halt, cancel our orders and close our positions."""
        return self._ask(Command("flatten", by, reason=reason))

    def adopt(self, symbol: str, by: str) -> Reply:
        return self._ask(Command("adopt", by, symbol))

    def resolve(self, target: str, by: str) -> Reply:
        return self._ask(Command("resolve", by, target))

    def approve(self, order_id: str, by: str) -> Reply:
        return self._ask(Command("approve", by, order_id))

    def reject(self, order_id: str, by: str, reason: str = "") -> Reply:
        return self._ask(Command("reject", by, order_id, reason))

    def stage(self, request: OrderRequest, by: str, reason: str = "") -> Reply:
        """Propose an order that waits for a person, and then meets the gate again."""
        return self._ask(Command("stage", by, reason=reason, request=request))

    def _book(self, now: int) -> Book:
        folded, self._folded = self._folded, None  # a read that fails leaves it half folded
        if folded is None or self.journal_length() < folded[1]:
            folded = load_book(self.store)
        book, position = folded
        reached = catch_up(self.store, book, position)
        self._folded = book, reached
        if reached // _PRUNED_EVERY != position // _PRUNED_EVERY:
            book.prune(now)
        return book

    def _daemon(self) -> str | None:
        lease = self.store.holder(LEADER)
        return lease.holder if lease and not lease.holder.startswith(_STAND_IN) else None

    def _ask(self, command: Command) -> Reply:
        command = replace(command, reason=redact(command.reason)[:_LONGEST_TEXT])
        key = self._inbox.post(command)
        try:
            reply = self._await(key, command)
        except BaseException:
            self._inbox.withdraw(key)
            raise
        if reply is not None:
            return reply.checked()
        if command.action == "halt":
            return Reply(
                "Halted: no entry can be sent. The daemon is busy and has yet to cancel the "
                "working entries; see `tradewarden status`."
            )
        if not self._inbox.withdraw(key):
            raise RunError(f"the outcome of {command.action} is unknown; see `tradewarden status`")
        but = ", but trading is halted" if command.stops_trading else ""
        raise RunError(f"the daemon did not answer, so {command.action} was not done{but}")

    def _await(self, key: str, command: Command) -> Reply | None:
        patience = self.halt_patience_secs if command.action == "halt" else self.patience_secs
        deadline, ttl = time.monotonic() + patience, self._settings.tradewarden_lease_seconds
        while time.monotonic() < deadline:
            if lease := self.store.acquire(LEADER, f"{_STAND_IN}{process_name()}", ttl):
                from tradewarden.app.live.stand_in import stand_in

                with Heartbeat(self.store, lease, ttl) as heartbeat:
                    stand_in(self._settings, self.store, heartbeat, self.deployment, self._clock)
                return self._inbox.collect(key)
            if reply := self._inbox.collect(key):
                return reply
            time.sleep(_POLL_SECS)
        return self._inbox.collect(key)
