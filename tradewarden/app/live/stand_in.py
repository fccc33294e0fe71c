"""Answering the inbox while no daemon runs, with the policy of the last start and no strategy."""

from contextlib import closing, suppress
from functools import partial

from tradewarden.app.live.commands import obey
from tradewarden.app.live.deployment import Deployment, saving
from tradewarden.app.live.desk import LiveDesk
from tradewarden.app.live.inbox import Command, Inbox, Reply
from tradewarden.app.live.pulse import take_pulse
from tradewarden.app.settings import Settings
from tradewarden.core.clock import Clock
from tradewarden.core.errors import BrokerError, InputError, RunError
from tradewarden.core.events import HaltChanged
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.journal import StoredJournal, journal_length
from tradewarden.state.store import Store


def stand_in(
    settings: Settings, store: Store, heartbeat: Heartbeat, deployment: Deployment, clock: Clock
) -> None:
    try:
        live = LiveDesk(settings, store, heartbeat, deployment, clock)
    except InputError as error:
        journal = StoredJournal(store, heartbeat.lease, journal_length(store))
        Inbox(store).serve(heartbeat.lease, partial(_only_halt, journal, clock, error))
        return
    with closing(live):
        live.desk.open(deployment.policy, live.view.calendar.for_strategy(deployment.symbols))
        live.inbox.serve(heartbeat.lease, partial(_obey, live, deployment))


def _obey(live: LiveDesk, deployment: Deployment, command: Command) -> Reply:
    if command.action == "approve" and deployment.has_own_rules:
        raise RunError("the strategy has rules of its own, so start the daemon to approve")
    reply = obey(live, command)
    if command.action in ("flatten", "adopt", "resolve", "approve"):
        with suppress(BrokerError):
            live.journal.commit(saving(take_pulse(live)))
    return reply


def _only_halt(journal: StoredJournal, clock: Clock, fault: InputError, command: Command) -> Reply:
    """With settings that reach no broker, such as missing keys, a halt still takes effect."""
    if not command.stops_trading:
        raise fault
    journal.append(HaltChanged(clock.now, "halted", command.by, command.reason))
    if command.action == "flatten":
        raise InputError(f"trading is halted, but nothing was closed: {fault}")
    return Reply(f"Halted, but working entries are cancelled only when the daemon starts: {fault}")
