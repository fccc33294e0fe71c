"""The decision timeline as HTML: whole for the console, and packed to fit a tear sheet."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from typing import Any

import msgspec
from markupsafe import Markup

from tradewarden.agents.records import AgentRecords
from tradewarden.report import narrative, wording
from tradewarden.report.figures import rough
from tradewarden.report.history import Decision
from tradewarden.report.pages import environment

LONGEST_TEXT = 6_000
_SHORTEST_TEXT = 120
_PACKED_BYTES = 10_000_000  # of the page's 15 MB
_MOST_ENTRIES = 20_000  # orders, agent runs and notes
_CHUNK_ENTRIES = 200


@dataclass(frozen=True, slots=True)
class PackedTimeline:
    """Chunks that the browser unpacks only when it shows or searches them."""

    chunks: list[str]
    shown: int
    left_out: int
    text_limit: int  # the least that any chunk allowed a text


def render_decisions(
    decisions: Sequence[Decision],
    records: AgentRecords | None,
    zone: tzinfo,
    text_limit: int = LONGEST_TEXT,
) -> list[Markup]:
    """One `details` element each. Without `records`, agents' inputs and calls are left out."""
    find_trace = records.trace if records else lambda _: None
    return [_macros().decision(decision, find_trace, zone, text_limit) for decision in decisions]


@cache
def _macros() -> Any:
    template = environment().get_template("timeline.html")
    return template.make_module({"narrative": narrative, "wording": wording, "rough": rough})


def pack(value: object) -> str:
    """`value` as JSON, deflated, in base 64. The `unpack` of tearsheet.js undoes it."""
    return base64.b64encode(zlib.compress(msgspec.json.encode(value, enc_hook=str), 4)).decode()


def pack_timeline(decisions: list[Decision], records: AgentRecords, zone: tzinfo) -> PackedTimeline:
    """Texts are cut shorter and shorter until each chunk fits its share of the page."""
    kept = _thinned(decisions)
    chunks: list[str] = []
    room, entries_left = _PACKED_BYTES, sum(map(_entries, kept))
    limit = least = LONGEST_TEXT
    for group in _groups(kept):
        entries = sum(map(_entries, group))
        share = room * entries / entries_left
        while len(chunk := pack(render_decisions(group, records, zone, limit))) > share:
            if limit == _SHORTEST_TEXT:
                chunk = pack(render_decisions(group, None, zone, limit))
                break
            limit = max(_SHORTEST_TEXT, int(limit * min(0.8, share / len(chunk))))
        chunks.append(chunk)
        room, entries_left, least = room - len(chunk), entries_left - entries, min(least, limit)
        if len(chunk) < share * 0.7:
            limit = min(LONGEST_TEXT, int(limit * 1.2))
    return PackedTimeline(chunks, len(kept), len(decisions) - len(kept), least)


def _entries(decision: Decision) -> int:
    return len(decision.orders) + len(decision.runs) + len(decision.happenings)


def _thinned(decisions: list[Decision]) -> list[Decision]:
    """As many as a page can hold: the eventful before the quiet, and the ends before the middle."""

    def dullness(at: int) -> tuple[bool, bool, int]:
        decision = decisions[at]
        eventful = decision.denied or decision.troubled
        return not (eventful or decision.orders), not eventful, min(at, len(decisions) - 1 - at)

    if sum(map(_entries, decisions)) <= _MOST_ENTRIES:
        return decisions
    kept, room = [], _MOST_ENTRIES
    for at in sorted(range(len(decisions)), key=dullness):
        if (entries := _entries(decisions[at])) <= room:
            room -= entries
            kept.append(at)
    return [decisions[at] for at in sorted(kept)]


def _groups(decisions: list[Decision]) -> list[list[Decision]]:
    groups: list[list[Decision]] = []
    room = 0
    for decision in decisions:
        if room <= 0:
            groups.append([])
            room = _CHUNK_ENTRIES
        groups[-1].append(decision)
        room -= _entries(decision)
    return groups
