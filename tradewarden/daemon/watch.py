"""What the outside sees of a leader: its gauges, and the pulse that `status` reads."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from tradewarden.app.live.deployment import Deployment, Pulse, saving
from tradewarden.app.live.desk import LiveDesk
from tradewarden.app.live.pulse import take_pulse
from tradewarden.app.live.status import Status, describe
from tradewarden.core import events
from tradewarden.core.clock import to_datetime
from tradewarden.core.errors import BrokerError, BrokerRejected, DataError
from tradewarden.core.money import ZERO
from tradewarden.core.orders import FINAL
from tradewarden.core.orders import Status as OrderStatus
from tradewarden.daemon.metrics import Metrics
from tradewarden.daemon.tending import Tender
from tradewarden.daemon.wakes import Wakes

if TYPE_CHECKING:
    from tradewarden.agents.records import RunSummary

log = logging.getLogger(__name__)

_ACCOUNT_SECS = 15  # between readings, while nothing fills
_SNAPSHOT_EVENTS = 2000


class Watch:
    def __init__(
        self,
        live: LiveDesk,
        deployment: Deployment,
        pulse: Pulse,
        tender: Tender,
        wakes: Wakes,
        metrics: Metrics,
    ) -> None:
        self._live, self._deployment, self._pulse = live, deployment, pulse
        self._tender, self._wakes, self._metrics = tender, wakes, metrics
        self._read_at, self._announced = 0.0, 0
        live.desk.listeners.append(self._hear)
        live.broker.listeners.append(self._count_error)
        metrics.bar_seconds.set(deployment.bar_seconds)

    @property
    def trouble(self) -> str:
        if not self._tender.has_reconciled:
            return self._tender.outage.trouble or "it has yet to reconcile with the broker"
        return self._tender.outage.trouble or self._wakes.data.trouble

    def update(self) -> None:
        live, desk, pulse = self._live, self._live.desk, self._pulse
        broker_up = self._tender.has_reconciled and not self._tender.outage.trouble
        if broker_up and time.monotonic() >= self._read_at:
            self._read_at = time.monotonic() + _ACCOUNT_SECS
            with suppress(BrokerError, DataError):  # the tender hears of it
                pulse = take_pulse(live)
        now, timetable = desk.clock.now, self._wakes.timetable
        next_wake = timetable.next_wake(now, desk.book.decided_bar)
        if next_wake != self._announced and not timetable.hours.is_open(now):
            self._announced, then = next_wake, to_datetime(next_wake, timetable.hours.zone)
            log.info("the market is closed", extra={"next_wake": then.isoformat()})
        pulse = replace(pulse, next_wake=next_wake, trouble=self.trouble)
        if pulse != self._pulse:
            live.journal.commit(saving(pulse))
            self._pulse = pulse
        self._metrics.broker_up.set(broker_up)
        self._metrics.market_open.set(timetable.hours.is_open(now))
        with desk.lock:
            parts = (self._deployment, desk.book, pulse, timetable.hours, now)
            status = describe(*parts, leader="self", model_spend_usd=ZERO)
        _set_gauges(self._metrics, status)
        if live.journal.position - live.snapshot_position >= _SNAPSHOT_EVENTS:
            live.save_snapshot()

    def read_account_soon(self) -> None:
        self._read_at = 0

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Fill | events.Activity):
            self.read_account_soon()

    def _count_error(self, error: BrokerError) -> None:
        kind = "rejected" if isinstance(error, BrokerRejected) else "unavailable"
        self._metrics.broker_errors.labels(kind).inc()


def _set_gauges(metrics: Metrics, status: Status) -> None:
    for gauge, amount in (
        (metrics.equity, status.equity),
        (metrics.cash, status.cash),
        (metrics.gross, status.gross),
        (metrics.next_wake, status.next_wake),
        (metrics.entry_blocks, len(status.blocked)),
    ):
        if amount is not None:
            gauge.set(float(amount))
    for state in get_args(events.TradingState):
        metrics.trading_state.labels(state).set(state == status.state)
    for breaker in get_args(events.Breaker):
        metrics.breaker_tripped.labels(breaker).set(breaker in status.breakers)
    for use in status.limits:
        metrics.limit_used.labels(use.key).set(use.ratio)
    statuses = [order.status for order in (*status.orders, *status.approvals)]
    for name in set(get_args(OrderStatus)) - FINAL:
        metrics.open_orders.labels(name).set(statuses.count(name))


def note_agent_run(live: LiveDesk, metrics: Metrics, run: "RunSummary") -> None:
    metrics.count_agent_run(run)
    if run.error:
        text = f"The agent {run.agent} failed ({run.error_code}): {run.error}"
        key = f"agent {run.agent} {run.error_code}"
        with live.desk.lock:
            live.desk.ledger.note("alert", text, code="agent_failed", key=key, run_id=run.run_id)
