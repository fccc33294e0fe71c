"""Carrying out an operator's command on the desk."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy

from tradewarden.app.live.desk import LiveDesk
from tradewarden.app.live.inbox import Command, Reply
from tradewarden.core.authority import OPERATOR, Caller, acting_as
from tradewarden.core.errors import BrokerError, DataError, InputError, RunError
from tradewarden.core.events import HaltChanged
from tradewarden.core.money import plain
from tradewarden.core.orders import Order
from tradewarden.report import wording
from tradewarden.report.figures import count
from tradewarden.trading.book import Book
from tradewarden.trading.exits import closes, in_flight, is_entry

_CANCEL_WAIT_SECS = 2


def obey(live: LiveDesk, command: Command) -> Reply:
    """Only a halt and a rejection go ahead without the broker."""
    controls, by, target = live.desk.controls, command.by, command.target.strip()
    match command.action:
        case "halt":
            return _halt(live, command)
        case "flatten":
            return _flatten(live, command)
        case "reject":
            return _told(controls.reject(target, by, command.reason))
    live.reconcile()
    match command.action:
        case "resume":
            return _resume(live, by)
        case "adopt":
            return Reply(live.reconciler.adopt(target, by))
        case "resolve":
            return Reply(live.reconciler.resolve(target, by))
        case "approve":
            order = controls.approve(target, by)
            if order.request.type == "market":
                live.desk.wait_for(order.id, live.desk.config.wait_secs)
            return _told(order)
    assert command.request is not None
    with acting_as(Caller(by, may_trade=True, staged=True, agents=(by,))):
        return _told(live.desk.submit(command.request, command.reason))


def _halt(live: LiveDesk, command: Command) -> Reply:
    desk, book = live.desk, live.desk.book
    with desk.lock:
        entries = [order for order in book.working.values() if is_entry(order, book)]
        with suppress(BrokerError, DataError):  # it is journalled before the broker is asked
            desk.controls.halt(command.by, command.reason)
    if unconfirmed := [order for order in entries if not order.is_final]:
        desk.wait_for(unconfirmed[-1].id, _CANCEL_WAIT_SECS)
    lines = ["Halted. Protective exits keep working; `tradewarden resume` allows trading again."]
    lines += map(_line, entries)
    if not all(order.is_final for order in entries):
        lines.append("Not every cancel is confirmed. A running daemon keeps asking; else repeat.")
    return Reply("\n".join(lines), _copies(entries))


def _flatten(live: LiveDesk, command: Command) -> Reply:
    desk, book = live.desk, live.desk.book
    reason = f"flatten: {command.reason}" if command.reason else "flatten"
    desk.record(HaltChanged(desk.clock.now, "halted", command.by, reason))
    try:
        live.reconcile()
        with acting_as(OPERATOR):
            orders = desk.close_positions(None, f"{reason} ({command.by})", cancel_entries=True)
    except (BrokerError, DataError) as error:
        raise RunError(f"trading is halted, but nothing was closed: {error}") from error
    with desk.lock:
        stuck = not _is_closing(book)
        held = ", ".join(f"{plain(book.owned(symbol)):f} {symbol}" for symbol in book.positions)
        # What is still to be cancelled is the reason, if anything is.
        orders += [order for order in book.working.values() if order not in orders]
    if stuck:
        holding = f": it holds {held}" if held else ""
        outcome = f"Halted, but not flat{holding}. Run flatten again."
    elif held:
        outcome = f"Halted. It holds {held} until these orders fill."
    else:
        outcome = "Halted and flat; `tradewarden resume` allows trading again."
    message = "\n".join([outcome, *map(_line, orders)])
    return Reply(message, _copies(orders), RunError.exit_code if stuck else 0)


def _is_closing(book: Book) -> bool:
    """Whether the broker has market orders for all that we hold, and no other order of ours."""
    left = {symbol: abs(holding.quantity) for symbol, holding in book.positions.items()}
    for order in book.working.values():
        confirmed = order.status in ("open", "partially_filled")
        if not (confirmed and in_flight(order) and closes(order.request, book)):
            return False
        left[order.request.symbol] -= order.remaining
    return not any(left.values())


def _resume(live: LiveDesk, by: str) -> Reply:
    book = live.desk.book
    live.desk.controls.resume(by)
    lines = ["Resumed."]
    if "daily_loss" in book.tripped:
        lines.append("The daily loss limit allows only exits until the next trading day.")
    if book.blocked:
        lines.append(f"{count(len(book.blocked), 'difference')} still to resolve: see status.")
    return Reply(" ".join(lines))


def _told(order: Order) -> Reply:
    if order.status == "denied":
        raise InputError(_line(order))
    failed = RunError.exit_code if order.status in ("rejected", "unknown") else 0
    return Reply(_line(order), _copies([order]), failed)


def _line(order: Order) -> str:
    why = "; ".join(broken.message for broken in order.verdict.violations) or order.note
    status = order.status.replace("_", " ")
    line = f"{order.id}: {wording.trade(order.request)} is {status}"
    return f"{line} ({why})" if why else line


def _copies(orders: Iterable[Order]) -> tuple[Order, ...]:
    return tuple(map(copy, orders))
