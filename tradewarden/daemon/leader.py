"""One spell as the holder of the lease. Every spell starts from the store, as after a crash."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from tradewarden.app.live.commands import obey
from tradewarden.app.live.deployment import Deployment, Pulse, load, require_owner, saving, space_of
from tradewarden.app.live.desk import LiveDesk, live_data
from tradewarden.app.live.inbox import Command, Reply
from tradewarden.app.loading import deployment_name, label_of
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.store import agents_folder
from tradewarden.app.wiring import RunContext, assemble, create_strategy
from tradewarden.core.authority import Caller, acting_as
from tradewarden.core.clock import Clock, format_interval
from tradewarden.core.errors import DataError, InputError
from tradewarden.core.events import Event, Fill, OrderUpdated
from tradewarden.core.money import to_decimal
from tradewarden.daemon.event_log import log_event
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.tending import Tender
from tradewarden.daemon.wakes import Threshold, Wakes
from tradewarden.daemon.watch import Watch, note_agent_run
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.store import Store
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.failures import describe_failure
from tradewarden.trading.book import Book

log = logging.getLogger(__name__)

Listener = Callable[[Event], None]


@dataclass(frozen=True)
class Job:
    """What the daemon was asked to run, and where."""

    strategy_class: type[Strategy]
    options: RunOptions
    settings: Settings
    store: Store
    clock: Clock

    @cached_property
    def label(self) -> str:
        return label_of(self.strategy_class)

    def deployment(self) -> Deployment:
        """The store's, if this strategy may be it; or else a new one."""
        options, settings, label = self.options, self.settings, self.label
        name, known = settings.tradewarden_deployment, load(self.store, Deployment)
        if known is None:
            return Deployment(
                name or deployment_name(self.strategy_class),
                label,
                space_of(options.mode, options.broker),
                self.clock.now,
                live_data(options, settings),
                to_decimal(options.cash),
                options.costs,
            )
        require_owner(self.store, known, label, settings)
        data = live_data(options, settings)
        return replace(known, strategy=label, data=data, costs=options.costs)


class Leader:
    """Build it on the thread that will run the strategy. It starts no thread of its own."""

    def __init__(
        self, job: Job, heartbeat: Heartbeat, metrics: Metrics, *listeners: Listener
    ) -> None:
        self._job, self._lease = job, heartbeat.lease
        strategy = create_strategy(job.strategy_class, job.options)
        self.deployment = replace(job.deployment(), symbols=tuple(strategy.symbols))
        self.live = live = LiveDesk(job.settings, job.store, heartbeat, self.deployment, job.clock)
        live.desk.listeners += [metrics.count, log_event, *listeners]
        self._context = RunContext(
            job.settings,
            job.options,
            strategy,
            live.view,
            live.desk,
            agents_folder(job.settings, self.deployment.space),
            simulated=False,
            store=job.store,
            on_agent_run=partial(note_agent_run, live, metrics),
        )
        try:
            self._assemble(metrics)
        except BaseException:
            self.close()
            raise

    def serve_commands(self) -> None:
        self.live.inbox.serve(self._lease, self._obey)

    def say_goodbye(self) -> None:
        """Run `on_strategy_end`. A stop may be a mere restart, so the hook cannot trade."""
        try:
            with acting_as(Caller("strategy")):
                self._context.strategy.on_strategy_end()
        except (Exception, SystemExit) as error:
            log.error("on_strategy_end failed", extra={"error": describe_failure(error)})

    def interrupt(self) -> None:
        """From any thread: nothing more is journalled or sent, and agents stop."""
        self.live.close()
        if self._context.built_agents is not None:
            self._context.built_agents.stop()

    def close(self) -> None:
        self.interrupt()
        self._context.close()

    def _assemble(self, metrics: Metrics) -> None:
        live, settings, store = self.live, self._job.settings, self._job.store
        threshold = Threshold(live.reconcile)
        assembly = assemble(self._context, threshold)
        listeners = live.desk.listeners
        listeners[:] = [partial(_if_news, live.desk.book, listener) for listener in listeners]
        agents = self._context.built_agents
        if agents is not None and agents.longest_time_limit_secs > assembly.sleep_secs:
            raise InputError(
                f"an agent may think for {agents.longest_time_limit_secs:g} s, which is longer "
                f"than a {format_interval(assembly.sleep_secs)} bar; lower its timeout_secs or "
                "TRADEWARDEN_AGENT_TIMEOUT_SECS"
            )
        with suppress(DataError):  # an unknown symbol ends the start; a vendor's outage does not
            live.refresh(assembly.symbols)
        self.deployment = replace(
            self.deployment,
            symbols=assembly.symbols,
            bar_seconds=assembly.sleep_secs,
            limits=live.desk.policy.describe(),
            has_own_rules=bool(self._context.strategy.rules),
            daily_budget_usd=settings.tradewarden_daily_budget_usd,
        )
        live.journal.commit(saving(self.deployment))
        self.tender = Tender(live, assembly.cycle, settings.tradewarden_reconcile_seconds)
        self.wakes = Wakes(live, store, assembly, threshold, self.tender, metrics)
        pulse = load(store, Pulse) or Pulse()
        self.watch = Watch(live, self.deployment, pulse, self.tender, self.wakes, metrics)

    def _obey(self, command: Command) -> Reply:
        log.info(command.action, extra={"by": command.by, "target": command.target})
        return obey(self.live, command)


def _if_news(book: Book, listener: Listener, event: Event) -> None:
    """A rebuild books old fills and cancels again, which no callback or alert should hear of."""
    if isinstance(event, Fill | OrderUpdated) and (order := book.orders.get(event.order_id)):
        is_first_word = not order.broker_id if isinstance(event, Fill) else event.broker_id
        if order.author == "recovery" and is_first_word:
            return
    listener(event)
