"""Companies' SEC filings, as far as they had been filed."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any, Literal

from tradewarden.core.errors import InputError
from tradewarden.evidence.checks import in_range, keywords
from tradewarden.evidence.documents import Document
from tradewarden.evidence.edgar import Edgar, Entry
from tradewarden.evidence.facts import CompanyFacts
from tradewarden.evidence.statements import ANNUAL_FORMS, LINES, Kind, statements

Period = Literal["annual", "quarterly"]
Record = dict[str, Any]

_MOST = 10_000
_REPORTS = (*ANNUAL_FORMS, "10-Q")


class Filings:
    """`filing` is an accession number or a form such as "10-K"; by default the latest report."""

    def __init__(self, edgar: Edgar) -> None:
        self._edgar, self._horizon = edgar, edgar.horizon

    @property
    def configured(self) -> bool:
        return bool(self._edgar.user_agent)

    def get_statement(
        self, symbol: str, kind: Kind, period: Period | None = None, limit: int = 1
    ) -> list[Record]:
        """The "income", "balance" or "cash_flow" statement of the latest reports, newest first.

        Each holds one filing's figures for its own period. An amendment updates its original.
        """
        if kind not in LINES:
            raise InputError(f"the statement must be one of {', '.join(LINES)}, not {kind!r}")
        if period not in (None, "annual", "quarterly"):
            raise InputError(f"period must be annual or quarterly, not {period!r}")
        by_period: dict[tuple[str, str, str], Record] = {}
        for found in self._horizon.known(statements(self._facts(symbol), kind)):
            if period in (None, "annual" if found.form.startswith(ANNUAL_FORMS) else "quarterly"):
                record = by_period.setdefault((found.end, found.start, found.currency), {})
                record.update(form=found.form, filed=found.filed, accession=found.accession)
                if found.start:  # a balance sheet has none
                    record["start"] = found.start
                record.update(end=found.end, currency=found.currency, **found.lines)
        newest = sorted(by_period, reverse=True)[: in_range("limit", limit, 1, _MOST)]
        return [by_period[key] for key in newest]

    def get_facts(self, symbol: str, concept: str, limit: int = 8) -> list[Record]:
        """One XBRL concept's values, newest period first, each as most recently reported."""
        name = concept.strip().rpartition(":")[2]
        facts = self._horizon.known(self._facts(symbol).by_concept.get(name, ()))
        latest = {(fact.end, fact.start, fact.unit): fact for fact in facts}
        if not latest:
            near = self.find_concepts(symbol, name)[:12] or get_close_matches(
                name[:100], self.find_concepts(symbol), 5
            )
            hint = f"; try {', '.join(near)}" if near else ""
            raise InputError(f"{symbol} has reported no concept {name[:100]!r}{hint}")
        newest = sorted(latest, reverse=True)[: in_range("limit", limit, 1, _MOST)]
        fields = ("start", "end", "value", "unit", "form", "filed")
        return [{field: getattr(latest[key], field) for field in fields} for key in newest]

    def find_concepts(self, symbol: str, words: str = "") -> list[str]:
        """The concepts reported so far whose names have all of `words`, shortest first."""
        wanted = keywords(words) if words else []
        names = (
            name
            for name, facts in self._facts(symbol).by_concept.items()
            if all(word in name.lower() for word in wanted) and any(self._horizon.known(facts[:1]))
        )
        return sorted(names, key=lambda name: (len(name), name))

    def get_filings(self, symbol: str, form: str | None = None, limit: int = 10) -> list[Record]:
        """The filing list, newest first. A form takes its amendments in too."""
        entries = self._entries(symbol)
        if form:
            name = form.strip().upper()
            entries = (entry for entry in entries if entry.form in (name, f"{name}/A"))
        return [_describe(entry) for entry in islice(entries, in_range("limit", limit, 1, _MOST))]

    def get_sections(self, symbol: str, filing: str | None = None) -> Record:
        """A filing's numbered items, with the length of each."""
        entry, document = self._open(symbol, filing)
        sections = [
            {"id": section.id, "title": section.title, "length": section.end - section.start}
            for section in document.sections
        ]
        return {**_describe(entry), "sections": sections}

    def get_text(
        self, symbol: str, filing: str | None = None, section: str | None = None
    ) -> Record:
        """A filing's text, or one section's: by number ("1A") or by title ("risk factors")."""
        entry, document = self._open(symbol, filing)
        if not section:
            return {**_describe(entry), "text": document.text}
        found = document.section(section)
        text = document.text[found.start : found.end]
        return {**_describe(entry), "section": found.id, "text": text}

    def search(self, symbol: str, query: str, filing: str | None = None, limit: int = 5) -> Record:
        """The passages of a filing that best match some keywords."""
        entry, document = self._open(symbol, filing)
        found = document.search(query, in_range("limit", limit, 1, _MOST))
        passages = [{"section": section, "text": text} for section, text in found]
        return {**_describe(entry), "passages": passages}

    def _cik(self, symbol: str) -> int:
        if not self.configured:
            raise InputError("filings need SEC_USER_AGENT, set to your name and e-mail address")
        return self._edgar.cik(symbol)

    def _facts(self, symbol: str) -> CompanyFacts:
        return self._edgar.facts(self._cik(symbol))

    def _entries(self, symbol: str) -> Iterator[Entry]:
        return self._horizon.known(self._edgar.entries(self._cik(symbol)))

    def _open(self, symbol: str, filing: str | None) -> tuple[Entry, Document]:
        """Only a filing on the list can be opened, so a later one's number leads nowhere."""
        wanted = (filing.strip().upper(),) if filing else _REPORTS
        for entry in self._entries(symbol):
            if entry.accession in wanted or entry.form in wanted:
                return entry, self._edgar.document(self._cik(symbol), entry)
        raise InputError(f"{symbol} has filed no {' or '.join(wanted)[:60]} so far")


def _describe(entry: Entry) -> Record:
    fields = ("accession", "form", "filed", "period", "items")
    return {field: value for field in fields if (value := getattr(entry, field))}
