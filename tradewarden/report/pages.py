"""The shell and the parts of every page. Strings are escaped; only `Markup` passes as HTML.

html = page(
    "Factor test",
    facts=["momentum_20d", "2020-01-02 to 2024-12-31"],
    body=[
        doubts(["The universe holds only survivors."]),
        tiles([Tile("Sharpe", figures.number(0.42), "95%: -0.1 to 0.9")]),
        card("Growth", charts.line_chart(times, [charts.Line("Factor", equity)])),
        side_by_side(card("Quantiles", charts.bar_chart(names, returns)), card(...)),
        card("Trials", table(["Window", "Sharpe"], [["20", "0.42"]])),
    ],
)
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tradewarden.core.version import __version__
from tradewarden.report import figures

TEMPLATES = Path(__file__).with_name("templates")

_FILTERS = "count day excerpt moment money number percent price quantity spend tone"


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    note: str = ""
    tone: str = ""  # good, bad or warn


def make_environment(*folders: Path) -> Environment:
    """Templates from `folders`, which may extend and import the report's own."""
    made = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters.update({name: getattr(figures, name) for name in _FILTERS.split()})
    made.globals.update(version=__version__, asset=asset, content_policy=content_policy)
    return made


environment = cache(make_environment)


@cache
def asset(name: str) -> Markup:
    """A style sheet or script, to be written into the page."""
    return Markup((TEMPLATES / name).read_text(encoding="utf-8"))


def content_policy(*scripts: str) -> str:
    """A Content-Security-Policy under which nothing loads and only `scripts` run."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; connect-src 'self'; form-action 'self'"
    )


def part(name: str, /, **values: Any) -> Markup:
    """Render a macro of parts.html."""
    return Markup(getattr(environment().get_template("parts.html").module, name)(**values))


def page(title: str, *, facts: Sequence[str] = (), body: Iterable[Markup], kind: str = "") -> str:
    """One self-contained HTML file. `kind` names the sort of report, in the top bar."""
    template = environment().get_template("page.html")
    return template.render(title=title, facts=facts, body=body, kind=kind)


def card(title: str, *content: Markup | str, note: str = "", id: str = "") -> Markup:
    return part("card", title=title, content=Markup().join(content), note=note, id=id)


def side_by_side(*cards: Markup) -> Markup:
    """Cards in a row, or stacked on a narrow screen."""
    return Markup('<div class="row">{}</div>').format(Markup().join(cards))


def tiles(items: Sequence[Tile]) -> Markup:
    return part("tiles", items=items)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Markup:
    """The first `text_columns` columns are set left, and the rest right, as numbers."""
    return part("table", header=header, rows=rows, text_columns=text_columns)


def doubts(texts: Sequence[str]) -> Markup:
    """What should make a reader doubt the result. It goes first on a page."""
    return part("doubts", texts=texts)


def empty(text: str) -> Markup:
    return Markup('<p class="empty">{}</p>').format(text)
