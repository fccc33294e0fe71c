"""Carrying out a claimed job. If this process dies, another claims it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from tradewarden.agents import threads
from tradewarden.agents.encoding import safe_text
from tradewarden.app.settings import Settings
from tradewarden.core.errors import RunError, TradewardenError
from tradewarden.research.agent.jobs import JOBS, Job, Jobs, Outcome, read_job
from tradewarden.research.agent.results import shared_log, sharing
from tradewarden.research.agent.spending import TreeSpend
from tradewarden.research.executors.protocol import Executor
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.runs import ACTIVE, Runs
from tradewarden.state.store import Put, Record, Store, StoreError

_LOOK_SECS = 0.5
_COSTS = ("slippage_bps", "commission_per_share", "borrow_fee_pct")


class _Abandoned(RunError):
    pass


def compute(
    settings: Settings,
    store: Store,
    heartbeat: Heartbeat,
    record: Record,
    open_executor: Callable[[], Executor],
) -> None:
    """Each job has an executor of its own, so that stopping its run also ends its processes."""
    job, key, lease = read_job(record), record.key, heartbeat.lease
    root, ended = Runs(store).get(key.partition("/")[0]), False

    def check(*_: object) -> None:
        if ended:
            raise _Abandoned

    def work() -> tuple[Outcome, list[Put]]:
        try:
            with shared_log(settings, store, job.known) as log:
                executor = stack.enter_context(closing(open_executor()))
                check()
                if job.kind == "factor":
                    experiment_id = _factor(job, settings, executor)
                else:
                    spend = {"spend": TreeSpend(store, root.id), "budget_usd": root.max_cost_usd}
                    experiment_id = _strategy(job, settings, executor, spend, check)
                return Outcome(experiment_id), sharing(settings, log, experiment_id)
        except StoreError:
            raise
        except Exception as error:
            cause = "" if isinstance(error, TradewardenError) else f"{type(error).__name__}: "
            return Outcome(error=safe_text(f"{cause}{error}")), []

    if not _still_wanted(store, heartbeat, key):
        return
    with ExitStack() as stack:
        running = threads.start(work)
        try:
            while not threads.finishes(running, time.monotonic() + _LOOK_SECS):
                if not (heartbeat.held and _still_wanted(store, heartbeat, key)):
                    return
        finally:
            ended = True
        outcome, shared = running.result()
        Jobs(store).finish(key, outcome, lease, *shared)


def _still_wanted(store: Store, heartbeat: Heartbeat, key: str) -> bool:
    """A job is dropped once every run that waited for it is stopped."""
    if (record := store.get(JOBS, key)) is None:
        return False
    if any(Runs(store).get(waiter).status in ACTIVE for waiter in read_job(record).waiters):
        return True
    # A run that is resumed joins again, which changes the version.
    store.commit(Put(JOBS, key, None, record.version), fence=heartbeat.lease)
    return False


def _factor(job: Job, settings: Settings, executor: Executor) -> str:
    """Without a cluster it runs on this thread: one vectorised pass beats starting a process."""
    from tradewarden.research.factors.api import factor

    costs = {name: value for name, value in job.scope.options.items() if name in _COSTS}
    given, cluster = job.arguments | costs, None if executor.local else executor
    return factor(**given, data=job.scope.data, settings=settings, executor=cluster).experiment_id


def _strategy(
    job: Job,
    settings: Settings,
    executor: Executor,
    spend: dict[str, Any],
    check: Callable[..., None],
) -> str:
    from tradewarden.research.sweeps.api import backtest_on, sweep

    scope = job.scope
    given = job.arguments | scope.options | spend
    given.update(data=scope.data, model=scope.model)
    if job.kind == "sweep":
        return sweep(executor=executor, settings=settings, progress=check, **given).experiment_id
    return backtest_on(executor, settings=settings, **given).id
