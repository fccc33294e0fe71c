"""A company's XBRL facts, each as one filing reported it."""

from typing import NamedTuple

import msgspec

from tradewarden.evidence.horizon import end_of_day


class Fact(NamedTuple):
    known_at: int  # the day after `filed`, which has no time
    filed: str
    accession: str
    form: str
    start: str  # empty for a balance at an instant
    end: str
    unit: str
    value: int | float


class _Reported(msgspec.Struct, gc=False):
    end: str
    val: int | float | None
    accn: str
    form: str | None = None
    filed: str | None = None
    start: str = ""


class _Concept(msgspec.Struct):
    units: dict[str, list[_Reported]]


class _Reply(msgspec.Struct):
    facts: dict[str, dict[str, _Concept]]


class CompanyFacts:
    """Labels, frames and the company's name are left out: they are today's, not that day's."""

    def __init__(self, content: bytes) -> None:
        self.by_concept: dict[str, list[Fact]] = {}  # each in filing order
        for taxonomy in msgspec.json.decode(content, type=_Reply).facts.values():
            for name, concept in taxonomy.items():
                self.by_concept.setdefault(name, []).extend(
                    Fact(
                        end_of_day(r.filed),
                        r.filed,
                        r.accn,
                        r.form or "",
                        r.start,
                        r.end,
                        unit,
                        r.val,
                    )
                    for unit, reports in concept.units.items()
                    for r in reports
                    if r.filed and r.val is not None
                )
        for facts in self.by_concept.values():
            facts.sort()
