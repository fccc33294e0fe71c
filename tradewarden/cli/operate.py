"""Reading and steering a deployment, whether or not its daemon is up."""

import getpass
import os
from collections.abc import Callable
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tradewarden.cli.options import Json
from tradewarden.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from tradewarden.app.inbox import Reply
    from tradewarden.app.operator import Operator
    from tradewarden.app.status import Status
    from tradewarden.core.orders import Order

Mode = Annotated[
    Literal["paper", "live"] | None,
    Option("--mode", help="Which deployment, if there is more than one."),
]
Broker = Annotated[
    Literal["alpaca", "paper"] | None,
    Option("--broker", help="Which paper deployment, if there are two."),
]
Reason = Annotated[str, Option("--reason", help="Why; it goes in the journal.")]
OrderId = Annotated[str, Argument(metavar="ORDER_ID")]


def status(mode: Mode = None, broker: Broker = None, as_json: Json = False) -> None:
    """Show a deployment's state, positions, orders and use of its limits."""
    with _operator(mode, broker) as operator:
        now, zone = operator.status(), operator.hours.zone
    if as_json:
        print_json(now)
        return
    _print_headline(now, zone)
    _print_holdings(now)
    _print_orders("Working orders", now.orders, zone)
    _print_orders("Waiting for approval", now.approvals, zone)
    rows = [(use.key, f"{use.used:,}", f"{use.limit:,}", f"{use.ratio:.0%}") for use in now.limits]
    print_table(("Limit", "Now", "Allowed", "Used"), rows)


def approvals(mode: Mode = None, broker: Broker = None, as_json: Json = False) -> None:
    """List the orders that wait for a person."""
    with _operator(mode, broker) as operator:
        waiting, zone = operator.status().approvals, operator.hours.zone
    if as_json:
        print_json(waiting)
    elif waiting:
        _print_orders("Waiting for approval", waiting, zone)
    else:
        say("No order waits for approval.")


def halt(
    reason: Reason = "", mode: Mode = None, broker: Broker = None, as_json: Json = False
) -> None:
    """Stop trading and cancel working entries. Protective exits keep working."""
    _act(lambda operator: operator.halt(_user(), reason), mode, broker, as_json)


def resume(mode: Mode = None, broker: Broker = None, as_json: Json = False) -> None:
    """End a halt or a drawdown pause; the latter measures from today's equity again."""
    _act(lambda operator: operator.resume(_user()), mode, broker, as_json)


def flatten(
    reason: Reason = "", mode: Mode = None, broker: Broker = None, as_json: Json = False
) -> None:
    """Halt, cancel the deployment's orders and close its positions. A person's are left alone."""
    _act(lambda operator: operator.flatten(_user(), reason), mode, broker, as_json)


def adopt(
    symbol: Annotated[str, Argument(metavar="SYMBOL")],
    mode: Mode = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Let the deployment trade the account's whole position in SYMBOL."""
    _act(lambda operator: operator.adopt(symbol, _user()), mode, broker, as_json)


def resolve(
    target: Annotated[str, Argument(metavar="ORDER_ID|SYMBOL|'*'")],
    mode: Mode = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Accept the broker's word on an unknown order or a difference, and allow entries again."""
    _act(lambda operator: operator.resolve(target, _user()), mode, broker, as_json)


def approve(
    order_id: OrderId, mode: Mode = None, broker: Broker = None, as_json: Json = False
) -> None:
    """Send a waiting order, if the gate still allows it at fresh prices."""
    _act(lambda operator: operator.approve(order_id, _user()), mode, broker, as_json)


def reject(
    order_id: OrderId,
    reason: Reason = "",
    mode: Mode = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Drop a waiting order."""
    _act(lambda operator: operator.reject(order_id, _user(), reason), mode, broker, as_json)


def _operator(mode: str | None, broker: str | None) -> "Operator":
    from tradewarden.app.operator import Operator
    from tradewarden.app.settings import load_settings

    return Operator.open(load_settings(), mode, broker)


def _act(
    action: Callable[["Operator"], "Reply"], mode: str | None, broker: str | None, as_json: bool
) -> None:
    with _operator(mode, broker) as operator:
        reply = action(operator)
        if as_json:
            state = operator.status().state
            print_json({"message": reply.message, "state": state, "orders": reply.orders})
        else:
            say(reply.message)


def _user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def _print_headline(now: "Status", zone: tzinfo) -> None:
    from tradewarden.core.clock import format_interval
    from tradewarden.report.figures import moment, money, spend

    def when(instant: int | None) -> str:
        return f"{moment(instant, zone)} {zone}" if instant else "none"

    broker = "Alpaca" if now.broker == "alpaca" else "the built-in broker"
    figures = f"equity {money(now.equity)}, cash {money(now.cash)}, exposure {money(now.gross)}"
    lines = [
        ("Deployment", f"{now.deployment} ({now.strategy}), {now.mode} mode at {broker}"),
        ("State", f"{now.state.replace('_', '-')}{now.reason and ': '}{now.reason}"),
        ("Daemon", f"running as {now.leader}" if now.leader else "not running"),
        *([("Trouble", now.trouble)] if now.trouble else []),
        *((f"Blocked {symbol}", why) for symbol, why in now.blocked.items()),
        ("Account", f"{figures} at {when(now.account_time)}" if now.account_time else "not read"),
        ("Last bar", f"{when(now.last_bar)} ({format_interval(now.bar_seconds)})"),
        ("Next wake", when(now.next_wake)),
        ("Models", f"{spend(now.model_spend_usd)} of {money(now.model_budget_usd)} today"),
    ]
    for label, text in lines:
        say(f"{label:<11} {text}")
    say()


def _print_holdings(now: "Status") -> None:
    from tradewarden.report.figures import price, quantity

    rows = [
        (
            held.symbol,
            quantity(held.quantity),
            quantity(held.others),
            price(held.average_price),
            price(held.last_price),
        )
        for held in now.positions
    ]
    if rows:
        print_table(("Symbol", "Ours", "A person's", "Average price", "Last"), rows, "Positions")
    else:
        say("No positions.")


def _print_orders(title: str, orders: list["Order"], zone: tzinfo) -> None:
    from tradewarden.report import wording
    from tradewarden.report.figures import excerpt, moment

    def state(order: "Order") -> str:
        if order.status == "pending_approval":
            return f"expires {moment(order.deadline, zone)}"
        return wording.status_name(order.status)

    rows = [
        (
            order.id,
            f"{wording.trade(order.request)} ({wording.terms(order.request)})",
            state(order),
            order.author,
            excerpt(order.reason, 200),
        )
        for order in orders
    ]
    if rows:
        print_table(("Id", "Order", "Status", "By", "Reason"), rows, title)
