"""What an agent run leaves behind, and how to read it back.

A backtest's results folder holds the files named here. The daemon's agents folder holds one such
folder for each UTC day. `AgentRecords` reads both.
"""

import zipfile
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tradewarden.core.errors import InputError
from tradewarden.core.orders import Order

RECORD_FORMAT = 1

SUMMARIES_FILE = "agent_run_summaries.jsonl"
TRACES_FOLDER = "agent_traces"
TRACES_ZIP = "agent_traces.zip"
DETAIL_FILE = "agent_detail.parquet"
MEMORY_FILE = "memory.jsonl"
DAY_FOLDERS = "[0-9]" * 8

STAND_IN = "stand-in"  # the model's name when rules took its place

T = TypeVar("T")


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0  # reasoning included
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = msgspec.structs.astuple(self), msgspec.structs.astuple(other)
        return Usage(*map(int.__add__, mine, theirs))


class RunWarning(Struct, frozen=True, gc=False):
    code: str
    message: str


class ToolCall(Struct, omit_defaults=True):
    id: str
    name: str
    arguments: Any  # an object, or the model's own text when that was not one
    result: str | None = None  # the JSON text that the model was given; None until it has run
    error: str = ""  # a code such as "denied" or "invalid_arguments"; empty on success
    cached: bool = False
    seconds: float = 0
    detail: dict[str, Any] = {}  # for the trace only, such as SQL and its timing


class Command(Struct, frozen=True):
    """A request to the host itself, in the JSON decision format."""

    name: str
    input: Any = None


class Step(Struct, omit_defaults=True):
    """One model call, and the tool calls that it asked for."""

    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = []
    command: Command | None = None
    follow_up: str = ""  # what the user or the host said next
    error_code: str = ""  # set when no usable answer came
    error: str = ""
    served_by: str = ""  # the model as the reply names it, such as a snapshot or a weights file
    usage: Usage = Usage()
    cost_usd: float | None = 0  # when it was first sent; None when the price is unknown
    cached: bool = False
    seconds: float = 0
    items: list[Any] = []  # the reply as the provider wrote it, to be sent back unchanged


class RunSummary(Struct, frozen=True, kw_only=True):
    """One line of the summaries file. `run_id` is what `Order.run_id` holds."""

    format: int = RECORD_FORMAT
    run_id: str  # starts with the UTC day and time, as in 20240102-143000-trader-1
    agent: str
    time: int
    zone: str
    mode: str
    model: str
    knowledge_cutoff: date | None = None
    may_trade: bool = False
    parent_run_id: str = ""  # the run whose tool started this one
    prompt_version: str = ""
    summary: str = ""
    error_code: str = ""
    error: str = ""  # empty unless the run failed
    warnings: tuple[RunWarning, ...] = ()
    tool_calls: tuple[str, ...] = ()  # names, in call order
    order_ids: tuple[str, ...] = ()  # denied ones included
    cache_hit: bool = False
    steps: int = 0
    model_calls: int = 0  # sent, not replayed
    model_seconds: tuple[float, ...] = ()  # how long each of those took
    usage: Usage = Usage()  # of every step, replayed or not
    cost_usd: float = 0  # spent this time
    replayed_cost_usd: float = 0  # what the replayed steps cost when they were sent
    seconds: float = 0


class Trace(Struct, frozen=True, kw_only=True):
    format: int = RECORD_FORMAT
    run: RunSummary
    system_prompt: str = ""  # the contract, then the user's prompt
    prompt: str = ""  # the task, then this turn's state
    task: str = ""
    context: Any = None  # what the strategy passed in, such as another agent's research
    tools: tuple[str, ...] = ()  # the names that were offered
    steps: tuple[Step, ...] = ()
    text: str = ""
    parsed: Any = None
    orders: tuple[Order, ...] = ()  # with their verdicts, as they stood when the run ended

    @property
    def calls(self) -> list[ToolCall]:
        return [call for step in self.steps for call in step.calls]


class _Versioned(Struct):
    format: int


def decode_versioned(content: bytes, kind: type[T], version: int, what: object) -> T:
    """Decode JSON that has a `format` field. `what` names it in the error."""
    try:
        found = msgspec.json.decode(content, type=_Versioned).format
        if found != version:
            raise InputError(f"{what} has format {found}; it needs another release of tradewarden")
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{what} is damaged: {error}") from None


def _whole_lines(path: Path) -> list[bytes]:
    """The lines of a file that may be growing, or absent. An unfinished last one is left out."""
    try:
        return path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []


def day_of(run_id: str) -> str:
    return run_id[:8]


class AgentRecords:
    """The runs under a results folder or the daemon's agents folder. It need not exist."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def summaries(self, last: int | None = None) -> list[RunSummary]:
        """Every run, or the `last` so many, oldest first."""
        return list(islice(self._newest_first(), last))[::-1]

    def _newest_first(self) -> Iterator[RunSummary]:
        for folder in [*sorted(self.folder.glob(DAY_FOLDERS), reverse=True), self.folder]:
            path = folder / SUMMARIES_FILE
            for line in reversed(_whole_lines(path)):
                yield decode_versioned(line, RunSummary, RECORD_FORMAT, path)

    def trace(self, run_id: str) -> Trace | None:
        """A run's trace, or None if it is unknown or past retention."""
        name = f"{run_id}.json"
        if Path(name).name != name or not day_of(run_id).isdigit():
            return None
        for folder in (self.folder, self.folder / day_of(run_id)):
            if (path := folder / TRACES_FOLDER / name).is_file():
                return decode_versioned(path.read_bytes(), Trace, RECORD_FORMAT, path)
        if self._zip is None:
            return None
        try:
            return decode_versioned(self._zip.read(name), Trace, RECORD_FORMAT, name)
        except KeyError:
            return None

    @cached_property
    def _zip(self) -> zipfile.ZipFile | None:
        path = self.folder / TRACES_ZIP
        return zipfile.ZipFile(path) if path.is_file() else None
