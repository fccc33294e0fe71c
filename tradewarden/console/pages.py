"""The console's templates, which extend the report's."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment
from markupsafe import Markup

from tradewarden.report import wording
from tradewarden.report.pages import make_environment

TEMPLATES = Path(__file__).with_name("templates")


class Section(NamedTuple):
    """A part of the console: its routes, and its links as (label, path) in the top bar."""

    links: Sequence[tuple[str, str]]
    routes: APIRouter


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def show(request: Request, template: str, title: str, **values: Any) -> HTMLResponse:
    """A page with the navigation. Its elements marked `data-live`, with an id, update themselves.

    `console.html` itself takes `facts` and a `body` of parts from `report.pages`.
    """
    links, path = request.app.state.links, request.url.path
    return HTMLResponse(render(template, title=title, links=links, path=path, **values))


@cache
def _environment() -> Environment:
    made = make_environment(TEMPLATES)
    made.globals.update(
        wording=wording,
        console_style=Markup((TEMPLATES / "console.css").read_text(encoding="utf-8")),
        console_script=Markup((TEMPLATES / "console.js").read_text(encoding="utf-8")),
    )
    return made
