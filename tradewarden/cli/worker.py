"""`tradewarden worker`."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from tradewarden.cli.options import Cluster, Workers


def worker(
    concurrency: Annotated[int, Option(min=1, max=64, help="Runs that it works on at once.")] = 4,
    until_idle: Annotated[
        bool, Option("--until-idle", help="Exit once no run can move without a person.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Work on research runs until Ctrl-C. With REDIS_URL, workers on any machine share them."""
    from tradewarden.agents.models.providers import PROVIDERS
    from tradewarden.app.agents import open_model
    from tradewarden.app.settings import load_settings
    from tradewarden.app.store import open_store
    from tradewarden.daemon.logs import configure_logs
    from tradewarden.research.agent.worker import Worker, log
    from tradewarden.research.executors.protocol import open_executor

    settings = load_settings()
    # A run may name its own model, but a worker that can reach none would fail every run.
    ways = (name for p in PROVIDERS.values() for name in (*p.key_variables, p.url_variable))
    has_any = any(getattr(settings, name.lower()) for name in ways)
    open_model(settings, settings.tradewarden_research_model, offline=has_any).close()
    open_executor(cluster, workers).close()
    configure_logs(settings.tradewarden_log_format, settings.tradewarden_log_level)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with open_store(settings, "research") as store, suppress(KeyboardInterrupt):
            one = Worker(
                settings, store, concurrency=concurrency, cluster=cluster, processes=workers
            )
            log.info("worker %s is working on %s", one.name, store.location)
            one.work_while(lambda: not (until_idle and one.idle))
    finally:
        signal.signal(signal.SIGTERM, earlier)
