"""What a store says about the one deployment that it belongs to."""

from decimal import Decimal
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from tradewarden.app.settings import Settings
from tradewarden.core.account import Account
from tradewarden.core.errors import InputError
from tradewarden.core.money import ZERO, Costs
from tradewarden.risk.policy import Policy, parse_limits
from tradewarden.state.journal import load_snapshot, read_events
from tradewarden.state.store import Put, Store
from tradewarden.trading.book import Book

Space = Literal["live", "paper", "paper-builtin"]  # one for each kind of account
FLAGS: dict[Space, str] = {
    "live": "--mode live",
    "paper": "--mode paper --broker alpaca",
    "paper-builtin": "--mode paper --broker paper",
}
LEADER = "leader"  # the lease
SNAPSHOT = "book"
_TABLE = "deployment"


class Deployment(Struct, frozen=True):
    """Enough of the last start for an operator to act with no strategy loaded."""

    name: str
    strategy: str  # FILE.py:Class, without its folder
    space: Space
    since: int
    data: str
    cash: Decimal  # what the built-in broker opened with
    costs: Costs
    symbols: tuple[str, ...] = ()
    bar_seconds: int = 0
    limits: dict[str, Any] = {}
    has_own_rules: bool = False
    daily_budget_usd: float = 0

    @property
    def mode(self) -> Literal["paper", "live"]:
        return mode_of(self.space)

    @property
    def policy(self) -> Policy:
        return Policy(**parse_limits(self.limits, "the stored policy"))


class Pulse(Struct, frozen=True):
    """What the leader last saw that is not in the journal."""

    time: int = 0  # when the account was read
    account: Account | None = None
    prices: dict[str, Decimal] = {}
    next_wake: int = 0
    trouble: str = ""  # why it cannot trade now, if so

    def value(self, symbol: str, quantity: Decimal) -> Decimal:
        return quantity * self.prices.get(symbol, ZERO)


class PinnedAccount(Struct, frozen=True):
    """The Alpaca account that the journal is about."""

    id: str


class StoreTaken(InputError):
    """The store belongs to another deployment."""


class WrongAccount(InputError):
    """The keys are not those of the pinned account."""


Kept = TypeVar("Kept", bound=Struct)


def space_of(mode: str, broker: str) -> Space:
    if mode == "live":
        if broker == "paper":
            raise InputError("--broker paper is for --mode paper; live mode trades at Alpaca")
        return "live"
    return "paper-builtin" if broker == "paper" else "paper"


def mode_of(space: Space) -> Literal["paper", "live"]:
    return "live" if space == "live" else "paper"


def broker_of(space: Space) -> Literal["alpaca", "paper"]:
    return "paper" if space == "paper-builtin" else "alpaca"


def saving(value: Struct) -> Put:
    """The change that keeps `value` as the deployment's one record of its class."""
    return Put(_TABLE, type(value).__name__, msgspec.json.encode(value))


def load(store: Store, kind: type[Kept]) -> Kept | None:
    record = store.get(_TABLE, kind.__name__)
    try:
        return msgspec.json.decode(record.value, type=kind) if record else None
    except msgspec.DecodeError as error:
        raise InputError(f"{kind.__name__} at {store.location} is damaged: {error}") from None


def require_owner(store: Store, known: Deployment, label: str, settings: Settings) -> None:
    """Refuse the strategy `label` if the store is another's."""
    if known.strategy not in (label, settings.tradewarden_replaces):
        raise StoreTaken(
            f"{store.location} belongs to {known.strategy}, not to {label}. One "
            "deployment trades one account: give this one its own TRADEWARDEN_HOME or Redis "
            f"database, or set TRADEWARDEN_REPLACES={known.strategy} to take over its positions"
        )
    if (name := settings.tradewarden_deployment) not in (None, known.name):
        raise StoreTaken(
            f"{store.location} belongs to the deployment {known.name}, whose orders "
            f"carry that name; TRADEWARDEN_DEPLOYMENT cannot change it to {name}"
        )


def is_pinned(store: Store, account_id: str) -> bool:
    """False if the store has no account yet. Raises `WrongAccount` if it has another."""
    pinned = load(store, PinnedAccount)
    if pinned and pinned.id != account_id:
        raise WrongAccount(
            f"ALPACA_API_KEY opens the account {account_id}, but {store.location} belongs to "
            f"{pinned.id}; use that account's keys, or give this one its own TRADEWARDEN_HOME or "
            "Redis database"
        )
    return pinned is not None


def load_book(store: Store) -> tuple[Book, int]:
    """The book, and how many events are folded into it."""
    snapshot = load_snapshot(store, SNAPSHOT, Book)
    book, position = (snapshot.state, snapshot.position) if snapshot else (Book(), 0)
    return book, catch_up(store, book, position)


def catch_up(store: Store, book: Book, position: int) -> int:
    for event in read_events(store, position):
        book.apply(event)
        position += 1
    return position
