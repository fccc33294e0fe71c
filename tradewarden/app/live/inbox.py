"""Operators' commands on their way to whoever holds the lease, and the replies."""

import time
import uuid
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tradewarden.core.errors import InputError, JournalError, RunError, TradewardenError
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.core.text import redact
from tradewarden.state.store import Conflict, Lease, Put, Record, Store

Action = Literal["halt", "resume", "flatten", "adopt", "resolve", "approve", "reject", "stage"]

_COMMANDS, _REPLIES = "commands", "replies"
_LIFE_SECS = 120  # an older command was given up by its sender, who may have been killed


class Command(Struct, frozen=True, omit_defaults=True):
    action: Action
    by: str
    target: str = ""  # a symbol or an order id
    reason: str = ""
    request: OrderRequest | None = None
    sent: float = msgspec.field(default_factory=time.time)
    taken: bool = False

    @property
    def stops_trading(self) -> bool:
        return self.action in ("halt", "flatten")

    @property
    def explained(self) -> str:
        return f"by {self.by}: {self.reason}" if self.reason else f"by {self.by}"


class Reply(Struct, frozen=True):
    message: str
    orders: tuple[Order, ...] = ()
    exit_code: int = 0

    def checked(self) -> "Reply":
        if self.exit_code == InputError.exit_code:
            raise InputError(self.message)
        if self.exit_code:
            raise RunError(self.message)
        return self


class Inbox:
    def __init__(self, store: Store) -> None:
        self._store = store

    def post(self, command: Command) -> str:
        key = uuid.uuid4().hex
        self._store.commit(Put(_COMMANDS, key, msgspec.json.encode(command)))
        return key

    def collect(self, key: str) -> Reply | None:
        if (record := self._store.get(_REPLIES, key)) is None:
            return None
        self._store.commit(Put(_REPLIES, key, None))
        return msgspec.json.decode(record.value, type=Reply)

    def withdraw(self, key: str) -> bool:
        """True if the command will now never run. A halt is never withdrawn."""
        record = self._store.get(_COMMANDS, key)
        if record is None:
            return False
        return not _command(record).taken and self._take(record, None)

    def waiting_halt(self) -> Command | None:
        """A halt binds from when it is posted, however busy the leader is."""
        waiting = map(_command, self._store.scan(_COMMANDS))
        return next((command for command in waiting if command.stops_trading), None)

    def serve(self, lease: Lease, obey: Callable[[Command], Reply]) -> None:
        """Answer what waits, oldest first. A halt runs at least once, the rest at most once."""
        for record in self._store.scan(_COMMANDS):
            command, key = _command(record), record.key
            stale = time.time() - command.sent > _LIFE_SECS
            if not self._take(record, lease) or (stale and not command.stops_trading):
                continue
            try:
                reply = obey(replace(command, action="halt") if stale else command)
            except JournalError:
                raise
            except TradewardenError as error:
                reply = Reply(redact(str(error)), exit_code=error.exit_code)
            answer = None if stale else msgspec.json.encode(reply)
            self._store.commit(Put(_COMMANDS, key, None), Put(_REPLIES, key, answer), fence=lease)

    def _take(self, record: Record, lease: Lease | None) -> bool:
        """Remove a command, unless another did. A halt, even a flatten's, stays until obeyed."""
        command = _command(record)
        halt = replace(command, action="halt", taken=True)
        left = msgspec.json.encode(halt) if command.stops_trading else None
        try:
            self._store.commit(Put(_COMMANDS, record.key, left, record.version), fence=lease)
        except Conflict:
            return False
        return True


def _command(record: Record) -> Command:
    return msgspec.json.decode(record.value, type=Command)
