"""The journal's events as log lines."""

import logging

from tradewarden.core import events
from tradewarden.core.clock import to_datetime
from tradewarden.report import wording

log = logging.getLogger("tradewarden.daemon")


def log_event(event: events.Event) -> None:
    """A listener for the desk."""
    match event:
        case events.OrderProposed(order=order):
            denied = ",".join(broken.code for broken in order.verdict.violations)
            fields = {"order_id": order.id, "author": order.author}
            what = {"order": wording.trade(order.request), "rules": denied}
            verdict = "waits for approval" if order.status == "pending_approval" else "allowed"
            log.info(f"order {'denied' if denied else verdict}", extra=fields | what)
        case events.OrderUpdated():
            log.info(
                f"order {event.status}", extra={"order_id": event.order_id, "note": event.note}
            )
        case events.Fill():
            log.info("fill", extra={"order_id": event.order_id, "fill": wording.filled(event)})
        case events.BarDecided():
            level = logging.INFO if event.outcome == "done" else logging.WARNING
            fields = {"bar": to_datetime(event.bar).isoformat(), "note": event.note}
            log.log(level, f"bar {event.outcome}", extra=fields)
        case events.Note():
            level = logging.WARNING if event.kind == "alert" else logging.INFO
            log.log(level, event.text, extra={"kind": event.kind})
        case events.HaltChanged() | events.BreakerChanged() | events.EntriesBlocked():
            if told := wording.happening(event):
                log.warning(told.label, extra={"note": told.text})
