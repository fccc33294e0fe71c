"""A filing as plain text, with its numbered items and a keyword search."""

import math
import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from tradewarden.core.errors import DataError, InputError
from tradewarden.evidence.checks import keywords

_BLOCKS = ("p", "div", "br", "tr", "li", "table", "h1", "h2", "h3", "h4", "h5", "h6")
_UNSEEN = (
    "//head | //script | //style"
    " | //*[contains(translate(@style, 'DISPLAYNOE ', 'displaynoe'), 'display:none')]"
)
_HEADING = re.compile(
    r"""(?imx) ^(?: part\ (?P<part>[IV]{1,3})\b (?:\ ?[-\u2013\u2014.:|\n]|\ (?=financial|other))
    | (?:part\ [IV]{1,3}\W+)? item\ ?(?P<item>\d{1,2}(?:\.\d\d|[A-K])?)\b
      [-\u2013\u2014.:|\s]* (?-i:(?=[A-Z\[])) (?P<title>.{1,250})$ )"""
)
_ALIASES = {"mda": "management discussion", "mdna": "management discussion"}
_PASSAGE = 600


class Section(NamedTuple):
    id: str  # "1A"; "II-1A" in a form whose parts each count from 1
    title: str
    start: int
    end: int


def html_to_text(content: bytes, *, plain: bool = False) -> str:
    """What a reader would see: a line for each paragraph or table row."""
    from lxml import etree, html

    if plain:
        text = content.decode(errors="replace")
    else:
        try:
            root = html.document_fromstring(content, html.HTMLParser(huge_tree=True))
        except etree.ParserError as error:
            raise DataError(f"the filing cannot be read: {error}") from None
        for element in root.xpath(_UNSEEN):
            element.drop_tree()
        for element in root.iter():  # a line break in the source is only a space
            element.tail = (element.tail or "").replace("\n", " ")
            if isinstance(element.tag, str):
                element.text = (element.text or "").replace("\n", " ")
        for row in reversed(list(root.iter("tr"))):
            for block in row.iterdescendants(*_BLOCKS):
                block.tail = " " + block.tail
            cells = (cell.text_content().strip() for cell in row.iterchildren("td", "th"))
            joined = " | ".join(filter(None, cells))
            row.clear(keep_tail=True)
            row.text = joined.replace("$ | ", "$").replace(" | %", "%").replace(" | )", ")")
        for block in root.iter(*_BLOCKS):
            block.text, block.tail = "\n" + (block.text or ""), "\n" + (block.tail or "")
        text = root.text_content()
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


class Document:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def sections(self) -> list[Section]:
        """A heading is in the table of contents too; the real one has the most text under it."""
        found: list[tuple[str, str, str, int]] = []
        part = ""
        for match in _HEADING.finditer(self.text):
            if match["part"]:
                part = match["part"].upper()
            elif not found or found[-1][:2] != (part, match["item"].upper()):  # a page's header
                found.append((part, match["item"].upper(), match["title"], match.start()))
        restarts = any(part == "II" and item == "1" for part, item, _, _ in found)
        ends = [start for *_, start in found[1:]] + [len(self.text)]
        longest: dict[str, Section] = {}
        for (part, item, title, start), end in zip(found, ends, strict=False):
            name = f"{part or 'I'}-{item}" if restarts else item
            best = longest.get(name)
            is_contents = re.search(r"\| \d+$", title)
            if not best or (end - start > best.end - best.start and not is_contents):
                longest[name] = Section(name, title[:100], start, start if is_contents else end)
        real = (section for section in longest.values() if section.end > section.start)
        return sorted(real, key=lambda section: section.start)

    def section(self, name: str) -> Section:
        """By its number, as in "1A" or "item 7", or by words of its title."""
        number = re.sub(r"(?i)part|item|[\W_]", "", name).upper()
        words = keywords(_ALIASES.get(number.lower(), name))
        for matches in (
            lambda s: re.sub(r"\W", "", s.id) == number,
            lambda s: s.id.rpartition("-")[2] == number,
            lambda s: all(word in s.title.lower() for word in words),
        ):
            if section := next(filter(matches, self.sections), None):
                return section
        listed = "; ".join(f"{s.id} {s.title[:40]}" for s in self.sections) or "none"
        raise InputError(f"this filing has no section {name[:60]!r}. It has: {listed}")

    def search(self, query: str, limit: int) -> list[tuple[str, str]]:
        """The section and text of the passages with the most, and the rarest, of the words."""
        words = keywords(query)
        hits = [
            {at: match.start() for at, line in self._lines if (match := pattern.search(line))}
            for pattern in (re.compile(rf"\b{re.escape(word)}") for word in words)
        ]
        scores: dict[int, float] = {}
        first_hit: dict[int, int] = {}
        for found in sorted(hits, key=len):
            for at, offset in found.items():
                scores[at] = scores.get(at, 0) + math.log(1 + len(self._lines) / len(found))
                first_hit.setdefault(at, offset)
        best = sorted(scores, key=lambda at: (-scores[at], at))[:limit]
        return [(self._section_at(at), self._passage(at, first_hit[at])) for at in best]

    @cached_property
    def _lines(self) -> list[tuple[int, str]]:
        return [(line.start(), line[0].lower()) for line in re.finditer(".+", self.text)]

    def _section_at(self, at: int) -> str:
        index = bisect_right(self.sections, at, key=lambda section: section.start)
        return self.sections[index - 1].id if index else ""

    def _passage(self, line_start: int, offset: int) -> str:
        """From a little before the hit. A short line, such as a heading, runs on into the next."""
        start = line_start
        if offset > _PASSAGE // 2:
            start = self.text.find(" ", line_start + offset - _PASSAGE // 3) + 1
        return self.text[start : start + _PASSAGE]
