"""`tradewarden console`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from tradewarden.cli.options import WhichBroker, WhichMode
from tradewarden.cli.output import say


def console(
    runs: Annotated[
        Path, Option("--runs", metavar="DIR", help="The folder that holds results folders.")
    ] = Path("runs"),
    port: Annotated[
        int | None, Option(min=0, max=65_535, help="The port on 127.0.0.1; 0 picks a free one.")
    ] = None,
    link: Annotated[
        bool, Option("--link", help="Only print the link that signs in to a daemon's console.")
    ] = False,
    mode: WhichMode = None,
    broker: WhichBroker = None,
) -> None:
    """Serve past backtests, and the deployment if there is one, until Ctrl-C."""
    from tradewarden.app.live.operator import Operator
    from tradewarden.app.settings import load_settings
    from tradewarden.console.launch import console_token, serve
    from tradewarden.console.server import sign_in_link

    settings = load_settings()
    port = settings.tradewarden_console_port if port is None else port
    if link:
        print(sign_in_link(port, console_token(settings)))  # `say` would redact it
        return
    server = serve(settings, Operator.open_if_any(settings, mode, broker), port, runs)
    try:
        say("Open this link, and keep it to yourself. Ctrl-C stops the console.")
        print(sign_in_link(server.port, console_token(settings)), flush=True)
        with suppress(KeyboardInterrupt):
            server.wait()
    finally:
        server.stop()
