"""The list of backtests in a folder, and their tear sheets."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from tradewarden.console.pages import Section, show
from tradewarden.core.errors import InputError
from tradewarden.report.folder import RunFolder, Summary, find_runs, read_summary
from tradewarden.report.tearsheet import TEARSHEET_FILE, render_tearsheet

_MOST_LISTED = 200

# A results folder may come from anyone, so its page gets no access to the console's origin.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts"}


def past_runs(root: Path) -> Section:
    routes = APIRouter()

    @routes.get("/runs")
    def listing(request: Request) -> Response:
        found = find_runs(root)
        runs = [(path.name, _summary_or_fault(path)) for path in found[:_MOST_LISTED]]
        return show(request, "runs.html", "Backtests", root=root, runs=runs, total=len(found))

    @routes.get("/runs/{name}")
    def tearsheet(name: str) -> Response:
        folder = next((path for path in find_runs(root) if path.name == name), None)
        if folder is None:
            raise HTTPException(404, "There is no such backtest.")
        written = folder / TEARSHEET_FILE
        content = written.read_bytes() if written.is_file() else render_tearsheet(RunFolder(folder))
        return HTMLResponse(content, headers=_SANDBOX)

    return Section([("Backtests", "/runs")], routes)


def _summary_or_fault(folder: Path) -> Summary | str:
    try:
        return read_summary(folder)
    except InputError as error:
        return str(error)
