"""A deployment's recent history, kept up with its journal at the cost of what is new."""

import threading
from datetime import tzinfo
from itertools import islice

from markupsafe import Markup

from tradewarden.agents.records import AgentRecords
from tradewarden.app.live.operator import Operator
from tradewarden.core.events import EquityMarked
from tradewarden.report.history import Decision, History
from tradewarden.report.timeline import render_decisions

KEPT = 2_000  # orders, notes and agent runs, so that the daemon's memory stays flat
_PAGE = 10_000


class Feed:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._lock = threading.Lock()
        self._history, self._position, self._last_run = History(keep=KEPT), 0, ""
        self._decisions: list[Decision] = []
        self._rendered: dict[int, Markup] = {}

    def marks(self) -> list[EquityMarked]:
        with self._lock:
            self._catch_up()
            return list(self._history.marks)

    def timeline(
        self, zone: tzinfo, most: int, *, about: str = "", before: int | None = None
    ) -> tuple[list[Markup], int | None]:
        """The newest decisions as HTML, and the `before` that gives the next, if there are more."""
        with self._lock:
            self._catch_up()
            earlier = (d for d in reversed(self._decisions) if before is None or d.time < before)
            matching = filter(None, (made.about(about) for made in earlier)) if about else earlier
            found = list(islice(matching, most + 1))
            if about:
                shown = render_decisions(found[:most], self._records, zone)
            else:
                shown = [self._render(made, zone) for made in found[:most]]
            return shown, found[most - 1].time if len(found) > most else None

    @property
    def _records(self) -> AgentRecords:
        return AgentRecords(self._operator.agents_folder)

    def _catch_up(self) -> None:
        seen = self._position, self._last_run
        if self._operator.journal_length() < self._position:  # the store was replaced
            self._history, self._position = History(keep=KEPT), 0
        while events := self._operator.events(self._position, _PAGE):
            for event in events:
                self._history.add(event)
            self._position += len(events)
        self._last_run = "".join(run.run_id for run in self._records.summaries(last=1))
        if seen != (self._position, self._last_run):
            self._decisions = self._history.decisions(self._records.summaries(last=KEPT))
            self._rendered.clear()

    def _render(self, decision: Decision, zone: tzinfo) -> Markup:
        if decision.time not in self._rendered:
            [self._rendered[decision.time]] = render_decisions([decision], self._records, zone)
        return self._rendered[decision.time]
