"""Splits, dividends, fees and transfers, from the account's activities.

What is not understood here, such as a merger, is left for reconciliation to find as a difference.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from tradewarden.brokers.alpaca.wire import Reader, WireActivity
from tradewarden.core.account import Account
from tradewarden.core.clock import DAY, Clock, to_datetime, to_instant
from tradewarden.core.events import AccountActivity, CashMoved, SplitApplied
from tradewarden.core.money import ZERO

CashKind = Literal["dividend", "fee", "interest", "cash_in_lieu", "transfer"]

_PAGE = 100
_LOOK_BACK_SECS = 40 * DAY  # at a start; the book remembers ids for longer than this
_OVERLAP_SECS = 2 * DAY  # between reads, for rows that are published late
_LARGEST_SPLIT_TERM = 1000
_CASH_KINDS: dict[CashKind, tuple[str, ...]] = {  # by how the activity's type starts
    "transfer": ("CSD", "CSW", "TRANS", "JNL", "ACATC"),
    "dividend": ("DIV", "CGD"),
    "interest": ("INT",),
    "fee": ("FEE", "CFEE", "PTC", "PTR"),
    "cash_in_lieu": ("CIL", "SPLIT", "MA", "REO", "SPIN"),
}


class Activities:
    def __init__(self, reader: Reader, clock: Clock, since: int) -> None:
        self._reader, self._clock = reader, clock
        self._after = max(since, clock.now - _LOOK_BACK_SECS)

    def read(self, account: Callable[[], Account]) -> list[AccountActivity]:
        """Recent activities under stable ids. The last days' are given again each time."""
        started = self._clock.now
        rows = [row for row in self._rows() if row.status != "canceled"]
        found: list[AccountActivity] = [*_splits(rows, started, account), *_cash(rows, started)]
        self._after = max(self._after, started - _OVERLAP_SECS)
        return found

    def _rows(self) -> Iterator[WireActivity]:
        query = {
            "category": "non_trade_activity",
            "after": f"{to_datetime(self._after):%Y-%m-%dT%H:%M:%SZ}",
            "direction": "asc",
            "page_size": _PAGE,
        }
        while True:
            page = self._reader.get("/v2/account/activities", list[WireActivity], query)
            yield from page
            if len(page) < _PAGE:
                return
            query["page_token"] = page[-1].id


def _time(row: WireActivity, default: int) -> int:
    moment = row.created_at or row.date
    return to_instant(moment) if moment else default


def _cash(rows: list[WireActivity], now: int) -> Iterator[CashMoved]:
    for row in rows:
        for kind, types in _CASH_KINDS.items():
            if row.net_amount and row.activity_type.startswith(types):
                symbol = "" if row.activity_type == "CFEE" else row.symbol or ""
                yield CashMoved(_time(row, now), row.id, kind, row.net_amount, symbol)


def _splits(
    rows: list[WireActivity], now: int, account: Callable[[], Account]
) -> Iterator[SplitApplied]:
    """A split is two rows: one takes the old shares away, and the other adds the new ones."""
    pairs: defaultdict[tuple[str, str], list[WireActivity]] = defaultdict(list)
    for row in rows:
        if row.activity_type == "SPLIT" and row.symbol and row.qty:
            pairs[row.symbol, (row.date or "")[:10]].append(row)
    for (symbol, day), pair in pairs.items():
        if len(pair) != 2:
            continue
        # Alpaca does not promise their order. The addition has the position's own sign.
        held = account().positions.get(symbol)
        is_short = held is not None and held.quantity < 0
        removed, added = sorted((row.qty or ZERO for row in pair), reverse=is_short)
        ratio = _ratio(-removed, added)
        if ratio > 0 and ratio != 1:
            time = min(_time(row, now) for row in pair)
            yield SplitApplied(time, f"split:{symbol}:{day}", symbol, *ratio.as_integer_ratio())


def _ratio(before: Decimal, after: Decimal) -> Fraction:
    ratio = Fraction(after) / Fraction(before)
    if abs(ratio) >= 1:
        return ratio.limit_denominator(_LARGEST_SPLIT_TERM)
    return 1 / (1 / ratio).limit_denominator(_LARGEST_SPLIT_TERM)
