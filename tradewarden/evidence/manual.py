"""A search of tradewarden's own manual."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from tradewarden.evidence.checks import in_range, keywords

_PACKAGE = Path(__file__).parents[1]
_EXCERPT_WORDS = 64


def manual_folder() -> Path:
    """Inside the package when installed from a wheel; beside it in a checkout."""
    installed = _PACKAGE / "manual"
    return installed if installed.is_dir() else _PACKAGE.parent / "docs"


class Manual:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def search(self, query: str, limit: int = 3) -> list[dict[str, str]]:
        """The sections that best match some keywords: `page`, `heading` and an excerpt, `text`."""
        match = " OR ".join(f'"{word}"' for word in keywords(query))
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute(
                "CREATE VIRTUAL TABLE manual USING fts5(page, heading, text, tokenize=porter)"
            )
            for page in sorted((self._folder or manual_folder()).glob("*.md")):
                sections = _sections(page.read_text(encoding="utf-8"))
                rows = [(page.name, heading, text) for heading, text in sections]
                index.executemany("INSERT INTO manual VALUES (?, ?, ?)", rows)
            found = index.execute(
                "SELECT page, heading, snippet(manual, 2, '', '', '...', ?) FROM manual(?) "
                "ORDER BY bm25(manual, 2, 4, 1), rowid LIMIT ?",
                (_EXCERPT_WORDS, match, in_range("limit", limit, 1, 100)),
            )
            return [{"page": page, "heading": head, "text": text} for page, head, text in found]


def _sections(markdown: str) -> list[tuple[str, str]]:
    """Each heading with its text. A comment inside a code block is no heading."""
    marks = re.finditer(r"(?ms)^```.*?^```|^#+ ([^\n]+)", markdown)
    headings = [mark for mark in marks if mark[1]]
    ends = [heading.start() for heading in headings[1:]] + [len(markdown)]
    return [
        (heading[1], text)
        for heading, end in zip(headings, ends, strict=False)
        if (text := markdown[heading.end() : end].strip())
    ]
