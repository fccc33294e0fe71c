"""The console, put together from the settings."""

from pathlib import Path

from tradewarden.app.live.operator import Operator
from tradewarden.app.settings import Settings
from tradewarden.console.access import stored_token
from tradewarden.console.live import live
from tradewarden.console.past_runs import past_runs
from tradewarden.console.research import research
from tradewarden.console.server import ConsoleServer, make_app

RUNS = Path("runs")


def console_token(settings: Settings) -> str:
    chosen = settings.tradewarden_console_token
    return chosen.get_secret_value() if chosen else stored_token(settings.home / "console-token")


def serve(settings: Settings, operator: Operator | None, port: int, runs: Path) -> ConsoleServer:
    """Start it on a thread. To add pages, add their `Section` here."""
    sections = [live(operator)] if operator else []
    sections += [past_runs(runs.absolute()), research(settings)]
    server = ConsoleServer(make_app(sections, console_token(settings)), port)
    server.start()
    return server


def start_console(settings: Settings, operator: Operator) -> ConsoleServer | None:
    """The daemon's console, unless it is turned off. A taken port is an `InputError`."""
    if not settings.tradewarden_console:
        return None
    return serve(settings, operator, settings.tradewarden_console_port, RUNS)
