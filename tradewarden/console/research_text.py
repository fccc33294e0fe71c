"""A model's Markdown as HTML: its layout only, with no links, images or tags of its own."""

import re
from urllib.parse import quote

from markdown_it import MarkdownIt
from markupsafe import Markup

from tradewarden.report.figures import excerpt
from tradewarden.research.agent import view
from tradewarden.state.runs import Figure, Run

_FIGURE = "\ue000"  # a private character, which stands for a figure while the text is laid out
_PLACE = re.compile(rf"{_FIGURE}(\d+){_FIGURE}")

# None of these rules puts any of the text into an attribute.
_LAYOUT = MarkdownIt("zero", {"breaks": True}).enable(
    ["heading", "list", "table", "emphasis", "backticks", "newline"]
)
for _rule in ("em_open", "em_close"):  # single stars stay, as in close*volume*2
    _LAYOUT.add_render_rule(_rule, lambda _, tokens, at, *__: tokens[at].markup)


def prose(text: str) -> Markup:
    return Markup(_LAYOUT.render(excerpt(text)))


def answer(run: Run) -> Markup:
    """With each figure linked to its experiment, or flagged."""
    text = "".join(
        before.replace(_FIGURE, "") + (f"{_FIGURE}{at}{_FIGURE}" if figure else "")
        for at, (before, figure) in enumerate(view.pieces(run))
    )
    return Markup(_PLACE.sub(lambda at: _marked(run, run.figures[int(at[1])]), str(prose(text))))


def _marked(run: Run, figure: Figure) -> str:
    if figure.experiment_id:
        return Markup('<a href="/research/{}/experiments/{}" title="{} = {}">{}</a>').format(
            run.id, quote(figure.experiment_id, safe=""), figure.field, figure.value, figure.text
        )
    if figure.tool:
        return Markup('<abbr title="Returned by {}">{}</abbr>').format(figure.tool, figure.text)
    return Markup('<mark title="No tool returned this">{}</mark>').format(figure.text)
