"""A company's XBRL facts, each as one filing reported it."""

from sys import intern
from typing import Any, NamedTuple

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
    filed: str = ""
    start: str = ""


class _Concept(msgspec.Struct):
    units: dict[str, list[_Reported]]


class _Reply(msgspec.Struct):
    facts: dict[str, dict[str, _Concept]]


class CompanyFacts:
    """Labels, frames and the company's name are left out: they are today's, not that day's."""

    def __init__(self, content: bytes) -> None:
        self.by_concept: dict[str, list[Fact]] = {}  # each in filing order
        self.derived: dict[str, Any] = {}  # worked out once, such as the statements
        for taxonomy in msgspec.json.decode(content, type=_Reply).facts.values():
            for name, concept in taxonomy.items():
                self.by_concept.setdefault(name, []).extend(
                    _fact(report, unit)
                    for unit, reports in concept.units.items()
                    for report in reports
                    if report.val is not None
                )
        for facts in self.by_concept.values():
            facts.sort()


def _fact(report: _Reported, unit: str) -> Fact:
    """The same few dates and names recur in tens of thousands of facts, so they are shared."""
    return Fact(
        end_of_day(report.filed),
        intern(report.filed),
        intern(report.accn),
        intern(report.form or ""),
        intern(report.start),
        intern(report.end),
        unit,
        report.val or 0,
    )
