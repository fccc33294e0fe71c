"""Journal events. State is a fold over them, and reports are read from them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from tradewarden.core.errors import InputError
from tradewarden.core.money import ZERO
from tradewarden.core.orders import Order, OrderRequest, Side, Status, Verdict

JOURNAL_FORMAT = 1

TradingState = Literal["active", "reduce_only", "halted"]
Breaker = Literal["daily_loss", "drawdown"]


class BaseEvent(Struct, frozen=True, tag=True, omit_defaults=True, gc=False):
    time: int


class OrderProposed(BaseEvent, frozen=True):
    """A proposal with its verdict. For an allowed order this is written before it is sent."""

    order: Order


class OrderUpdated(BaseEvent, frozen=True):
    order_id: str
    status: Status
    broker_id: str = ""
    note: str = ""
    verdict: Verdict | None = None  # set when the gate ran again
    deadline: int = 0
    resent: bool = False
    withdrawn_by: str = ""


class Fill(BaseEvent, frozen=True):
    order_id: str
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    fee: Decimal = ZERO


class Activity(BaseEvent, frozen=True):
    """Something that the broker did to the account. Its `id` is booked once."""

    id: str


class SplitApplied(Activity, frozen=True):
    symbol: str
    new: int
    old: int


class CashMoved(Activity, frozen=True):
    """Cash in, or out when negative. A transfer is a deposit or a withdrawal."""

    kind: Literal["dividend", "fee", "interest", "cash_in_lieu", "transfer"]
    amount: Decimal
    symbol: str = ""


class PositionAdjusted(Activity, frozen=True):
    """Our share of a holding changed by `quantity` with no order of ours."""

    kind: Literal["adopted", "resolved", "delisted", "fee"]
    symbol: str
    quantity: Decimal
    price: Decimal


class Step(Struct, frozen=True, gc=False):
    order_id: str
    request: OrderRequest
    # "reduce" sends no more than is left of the position by then, and "close" all of it.
    size: Literal["fixed", "reduce", "close"] = "fixed"
    entry_id: str = ""  # on a protection: it covers no more than this cancelled entry filled


class Plan(Struct, frozen=True, omit_defaults=True, gc=False):
    """Orders that belong together: cancel, then send each step, then protect what is left."""

    id: str
    kind: Literal["rebalance", "exit", "change"]
    author: str
    reason: str
    deadline: int  # steps that are unsent by then are dropped
    steps: tuple[Step, ...] = ()
    cancels: tuple[str, ...] = ()
    protections: tuple[Step, ...] = ()  # cut to the shares that remain when they are sent
    run_id: str = ""
    agents: tuple[str, ...] = ()
    operator: bool = False
    bar: int = 0
    not_before: int = 0
    awaits: tuple[str, ...] = ()  # exits that still work; it protects what they leave unfilled


class PlanStarted(BaseEvent, frozen=True):
    plan: Plan


class PlanEnded(BaseEvent, frozen=True):
    plan_id: str
    note: str = ""


class HaltChanged(BaseEvent, frozen=True):
    """A person, or recovery, set the trading state. Breakers are kept apart from this."""

    state: TradingState
    by: str
    reason: str = ""


class BreakerChanged(BaseEvent, frozen=True):
    breaker: Breaker
    tripped: bool
    reason: str = ""


class BaselineSet(BaseEvent, frozen=True):
    """The equities that losses are measured from. `day` is the instant of that session's open."""

    day: int
    day_start: Decimal
    peak: Decimal


class EquityMarked(BaseEvent, frozen=True):
    """The account at a trading day's close."""

    cash: Decimal
    equity: Decimal
    gross: Decimal


class EntriesBlocked(BaseEvent, frozen=True):
    """Entries in `symbol`, or in all for "*", are blocked. An empty reason lifts the block."""

    symbol: str
    reason: str


class OthersMarked(BaseEvent, frozen=True):
    """What was a person's own at the last agreement with the broker."""

    holdings: dict[str, Decimal]  # by symbol
    fills: dict[str, tuple[Decimal, Decimal]]  # their recent orders' filled quantity and value


class FirstIterationDone(BaseEvent, frozen=True):
    pass


class BarDecided(BaseEvent, frozen=True):
    """The scheduler is done with the bar that starts at `bar`."""

    bar: int
    outcome: Literal["done", "failed", "skipped"]
    note: str = ""


class VarsSaved(BaseEvent, frozen=True):
    encoded: str


class Note(BaseEvent, frozen=True):
    """A record that changes no state: an alert, a notification or an operator's action."""

    kind: str
    text: str
    data: dict[str, Any] | None = None


Event = (
    OrderProposed
    | OrderUpdated
    | Fill
    | SplitApplied
    | CashMoved
    | PositionAdjusted
    | PlanStarted
    | PlanEnded
    | HaltChanged
    | BreakerChanged
    | BaselineSet
    | EquityMarked
    | EntriesBlocked
    | OthersMarked
    | FirstIterationDone
    | BarDecided
    | VarsSaved
    | Note
)
AccountActivity = SplitApplied | CashMoved | PositionAdjusted


class Journal(Protocol):
    @property
    def durable(self) -> bool:
        """Whether it outlives the process."""

    def append(self, event: Event) -> None:
        """Keep `event`, or raise `JournalError`."""


class MemoryJournal:
    """The journal of a backtest, which is written out once at the end."""

    durable = False

    def __init__(self) -> None:
        self.events: list[Event] = []

    def append(self, event: Event) -> None:
        self.events.append(event)


_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
encode_event = _encoder.encode
decode_event = _decoder.decode


def dump_journal(events: Iterable[Event]) -> bytes:
    """JSON lines: the format version, then one event a line."""
    return _encoder.encode_lines([{"format": JOURNAL_FORMAT}, *events])


def load_journal(content: bytes) -> list[Event]:
    header, _, body = content.partition(b"\n")
    try:
        version = msgspec.json.decode(header, type=dict[str, int]).get("format")
        if version != JOURNAL_FORMAT:
            raise InputError(f"journal format {version} needs another release of tradewarden")
        return _decoder.decode_lines(body)
    except msgspec.DecodeError as error:
        raise InputError(f"the journal is damaged: {error}") from None
