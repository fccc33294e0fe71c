"""Research runs, and the experiments that their figures link to."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from tradewarden.app.settings import Settings
from tradewarden.app.store import may_exist, open_store
from tradewarden.console import research_text
from tradewarden.console.pages import Section, show
from tradewarden.core.clock import NEW_YORK
from tradewarden.report import pages
from tradewarden.report.figures import excerpt
from tradewarden.research.agent import view
from tradewarden.research.agent.results import MAIN_FIGURES, headline, result_of, shared_log
from tradewarden.research.experiments import tear_sheet
from tradewarden.state.runs import Run, Runs

_MOST_LISTED = 200
_TONES = {"done": "good", "failed": "bad", "running": "accent", "waiting": "accent"}


def research(settings: Settings) -> Section:
    routes = APIRouter()

    @contextmanager
    def opened(run_id: str) -> Iterator[tuple[Runs, Run]]:
        with open_store(settings, "research") as store:
            if not (runs := Runs(store)).exists(run_id):
                raise HTTPException(404, "There is no such run.")
            yield runs, runs.get(run_id)

    @routes.get("/research")
    def listing(request: Request) -> Response:
        rows, total = [], 0
        if may_exist(settings, "research"):
            with open_store(settings, "research") as store:
                found = Runs(store).all()
                rows = [(run, view.cost_of(store, run)) for run in found[:_MOST_LISTED]]
                total = len(found)
        return show(request, "research.html", "Research", rows=rows, total=total, **_HELPERS)

    @routes.get("/research/{run_id}")
    def one(request: Request, run_id: str) -> Response:
        with opened(run_id) as (runs, run):
            values = {
                "run": run,
                "cost": view.cost_of(runs.store, run),
                "parked": view.parked(runs.store, run),
                "rows": [(child, child.cost_usd) for child in map(runs.get, run.children)],
                "findings": view.headlines(runs.store, run),
                "events": runs.events(run_id),
            }
        return show(request, "research_run.html", excerpt(run.name, 80), **values, **_HELPERS)

    @routes.get("/research/{run_id}/experiments/{experiment_id}")
    def experiment(request: Request, run_id: str, experiment_id: str) -> Response:
        with opened(run_id) as (runs, run):
            if experiment_id not in {*run.experiments, *(f.experiment_id for f in run.figures)}:
                raise HTTPException(404, "This run has no such experiment.")
            with shared_log(
                settings, runs.store, runs.get(run.root).experiments | run.experiments
            ) as log:
                if log.get(experiment_id).kind != "trial":
                    sandbox = {"Content-Security-Policy": "sandbox allow-scripts"}
                    return HTMLResponse(tear_sheet(log, experiment_id), headers=sandbox)
                found = result_of(log, experiment_id)
        lines = Markup("<pre>{}</pre>").format(excerpt("\n".join(view.result_lines(found))))
        body = [
            pages.tiles([pages.Tile(*figure) for figure in headline(found)[1].items()]),
            pages.card("A trial of a sweep", lines),
        ]
        return show(request, "console.html", excerpt(found["name"], 80), facts=(), body=body)

    return Section([("Research", "/research")], routes)


def _tone(run: Run) -> str:
    return "violet" if run.status.startswith("awaiting") else _TONES.get(run.status, "muted")


_HELPERS = {
    "view": view,
    "text": research_text,
    "labels": MAIN_FIGURES,
    "tone_of": _tone,
    "zone": NEW_YORK,
}
