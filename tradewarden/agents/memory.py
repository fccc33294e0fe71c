"""What agents and the strategy remember: notes, theses, lessons and decisions."""

import re
import threading
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from tradewarden.agents.encoding import safe_text, shorten
from tradewarden.agents.records import decode_versioned
from tradewarden.core.authority import CALLER
from tradewarden.core.clock import NEW_YORK, to_datetime
from tradewarden.core.errors import DataError, InputError
from tradewarden.market.series import Split
from tradewarden.market.view import MarketView
from tradewarden.state.store import Append, Store

MEMORY_FORMAT = 1
SCORED_AFTER_BARS = 5
LONGEST_TEXT = 2000

Kind = Literal["note", "thesis", "lesson", "decision"]

_LOG = "memory"
_RECALLED_EACH = 3
_RECALLED_LENGTH = 140
_WORD = re.compile(r"\w+")


class Entry(Struct, kw_only=True):
    format: int = MEMORY_FORMAT
    id: int
    time: int
    kind: Kind
    author: str
    text: str
    symbol: str = ""
    price: float | None = None  # of the symbol, when this was written
    side: str = ""  # of the order that a decision placed
    order_id: str = ""
    move_pct: float | None = None  # what the price did over the next SCORED_AFTER_BARS bars
    scored_at: int = 0  # when that became known

    @property
    def score_pct(self) -> float | None:
        """The move in the decision's favour."""
        if self.move_pct is None or not self.side:
            return None
        return self.move_pct if self.side == "buy" else -self.move_pct

    def for_model(self, length: int = LONGEST_TEXT) -> dict[str, Any]:
        shown: dict[str, Any] = {
            "date": to_datetime(self.time, NEW_YORK).date(),
            "kind": self.kind,
            "text": shorten(self.text, length),
        }
        if self.symbol and self.symbol not in shown["text"]:
            shown["symbol"] = self.symbol
        if self.move_pct is not None:
            shown[f"price_move_pct_next_{SCORED_AFTER_BARS}_bars"] = self.move_pct
        return shown


class Memory:
    """Shared by a strategy and its agents. Nothing from after the clock's time is recalled.

    With a `store` it outlives the process; without one it starts empty.
    """

    def __init__(self, view: MarketView, store: Store | None = None) -> None:
        self._view, self._store = view, store
        self._lock = threading.RLock()
        self._entries: dict[int, Entry] = {}
        self._decisions: list[int] = []
        self._notes: list[int] = []
        self._unscored: dict[int, Entry] = {}
        self._read = 0  # how much of the store's log is in `_entries`
        self._catch_up()

    def __len__(self) -> int:
        return len(self._entries)

    def __bool__(self) -> bool:
        return True  # even when it is empty

    def remember(
        self,
        text: str,
        kind: Kind = "note",
        symbol: str | None = None,
        *,
        side: str = "",
        order_id: str = "",
    ) -> Entry:
        """Keep `text`. An entry with a `symbol` is later scored against what its price did."""
        if kind not in get_args(Kind):
            raise InputError(f"kind must be one of {', '.join(get_args(Kind))}, not {kind!r}")
        if not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST_TEXT:
            raise InputError(f"a memory must be text of 1 to {LONGEST_TEXT} characters")
        symbol = (symbol or "").strip().upper()
        price = self._view.price(symbol) if symbol else None
        with self._lock:
            self._catch_up()
            entry = Entry(
                id=len(self._entries) + 1,
                time=self._view.clock.now,
                kind=kind,
                author=CALLER.get().name,
                text=safe_text(text.strip()),
                symbol=symbol,
                price=price,
                side=side,
                order_id=order_id,
            )
            self._save(entry)
            return entry

    def search(
        self, query: str = "", kind: Kind | None = None, symbol: str | None = None, limit: int = 5
    ) -> list[Entry]:
        """The entries that share most words with `query`, newest first among equals."""
        wanted, symbol = set(_WORD.findall(query.lower())), (symbol or "").strip().upper()

        def matches(entry: Entry) -> int:
            text = f"{entry.symbol} {entry.text}".lower()
            return sum(word in text for word in wanted) if wanted else 1

        with self._lock:
            self._refresh()
            ranked = sorted(
                (
                    (count, entry.id)
                    for entry in self._entries.values()
                    if kind in (None, entry.kind)
                    and symbol in ("", entry.symbol)
                    and (count := matches(entry))
                ),
                reverse=True,
            )
            return self._known((entry_id for _, entry_id in ranked), limit)

    def recall(self) -> list[dict[str, Any]]:
        """The few newest notes and decisions, cut short, for a prompt."""
        with self._lock:
            self._refresh()
            decisions = self._known(reversed(self._decisions), _RECALLED_EACH)
            # The newest have no score yet, so the last gives way to the newest one that has.
            if len(decisions) == _RECALLED_EACH and not any(e.scored_at for e in decisions):
                scored = (i for i in reversed(self._decisions) if self._entries[i].scored_at)
                decisions[-1:] = self._known(scored, 1) or decisions[-1:]
            notes = self._known(reversed(self._notes), _RECALLED_EACH)
        return [entry.for_model(_RECALLED_LENGTH) for entry in (*notes, *decisions)]

    def dump(self) -> bytes:
        """Every entry as a line of JSON. It waits for no store or vendor."""
        with self._lock:
            if self._store is None:
                self._refresh()
            return msgspec.json.Encoder().encode_lines(list(self._entries.values()))

    def _known(self, ids: Iterable[int], limit: int) -> list[Entry]:
        """Copies of the first `limit` entries, as they stood at the clock's time."""
        now, known = self._view.clock.now, list[Entry]()
        for entry in map(self._entries.__getitem__, ids):
            if len(known) >= limit:
                break
            if entry.time <= now:
                unscored = {"move_pct": None, "scored_at": 0} if entry.scored_at > now else {}
                known.append(msgspec.structs.replace(entry, **unscored))
        return known

    def _save(self, entry: Entry) -> None:
        if self._store is not None:
            self._store.commit(Append(_LOG, msgspec.json.encode(entry)))
        self._index(entry)

    def _catch_up(self) -> None:
        """A standby learns what the leader wrote. A later line replaces one with the same id."""
        if self._store is not None:
            for line in self._store.read(_LOG, self._read):
                self._index(decode_versioned(line, Entry, MEMORY_FORMAT, "the agents' memory"))
                self._read += 1

    def _index(self, entry: Entry) -> None:
        if entry.id not in self._entries:
            (self._decisions if entry.kind == "decision" else self._notes).append(entry.id)
        self._entries[entry.id] = entry
        if entry.price and not entry.scored_at:
            self._unscored[entry.id] = entry
        else:
            self._unscored.pop(entry.id, None)

    def _refresh(self) -> None:
        self._catch_up()
        for entry in list(self._unscored.values()):
            try:
                self._score(entry)
            except InputError:
                del self._unscored[entry.id]  # the source no longer has its bars
            except DataError:
                return  # it can wait

    def _score(self, entry: Entry) -> None:
        tape = self._view.tape(entry.symbol)
        if entry.time < tape.starts[0]:
            raise InputError(f"the bars of {entry.symbol} begin after this entry")
        last = bisect_right(tape.ends, entry.time) + SCORED_AFTER_BARS - 1
        if last >= tape.count or not entry.price:
            return
        worth, end = tape.closes[last], tape.ends[last]
        for action in self._view.actions(entry.symbol, entry.time):
            if isinstance(action, Split) and action.time < end:
                worth *= action.new / action.old
        move_pct = round((worth / entry.price - 1) * 100, 2)
        self._save(msgspec.structs.replace(entry, move_pct=move_pct, scored_at=end))
