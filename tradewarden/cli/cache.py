"""`tradewarden cache`: show or clear the replay cache."""

from typing import Annotated

import typer

from tradewarden.agents.replay_cache import REPLAY_FOLDER, GroupSize, ReplayCache
from tradewarden.app.settings import load_settings
from tradewarden.cli.options import Json
from tradewarden.cli.output import print_json, print_table, say
from tradewarden.core.errors import InputError

app = typer.Typer(help="Show or clear the recorded model calls and tool results of backtests.")

Group = Annotated[
    str | None,
    typer.Option("--model", metavar="PROVIDER/NAME", help='Only this model\'s, or "tools".'),
]


@app.callback(invoke_without_command=True)
def main(context: typer.Context, as_json: Json = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@app.command()
def show(as_json: Json = False) -> None:
    """List what is recorded, by model."""
    cache = _open()
    sizes = cache.sizes()
    if as_json:
        _print_sizes(cache, sizes)
    elif sizes:
        rows = [
            (s.name, f"{s.answers:,}", f"{s.failures:,}", f"{s.bytes / 1e6:.2f}") for s in sizes
        ]
        print_table(("Model", "Answers", "Failures", "MB"), rows)
        say(f"In {cache.folder}")
    else:
        say(f"Nothing is recorded in {cache.folder}.")


@app.command()
def clear(model: Group = None, as_json: Json = False) -> None:
    """Remove recordings. The next backtest pays for its calls again."""
    cache = _open()
    removed = cache.clear(model)
    if model is not None and not removed:
        names = ", ".join(size.name for size in cache.sizes()) or "nothing"
        raise InputError(f"nothing is recorded for {model}; the cache has {names}")
    if as_json:
        _print_sizes(cache, removed)
    else:
        say(f"Removed {sum(size.answers + size.failures for size in removed):,} recordings.")


def _open() -> ReplayCache:
    return ReplayCache(load_settings().cache_dir / REPLAY_FOLDER)


def _print_sizes(cache: ReplayCache, sizes: list[GroupSize]) -> None:
    entries = sum(size.answers + size.failures for size in sizes)
    print_json({"folder": cache.folder, "entries": entries, "models": [s._asdict() for s in sizes]})
