"""Reading and steering a deployment, whether or not its daemon is up."""

import getpass
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tradewarden.cli.options import Json, WhichBroker, WhichMode
from tradewarden.cli.output import print_json, say

if TYPE_CHECKING:
    from tradewarden.app.live.inbox import Reply
    from tradewarden.app.live.operator import Operator

Reason = Annotated[str, Option("--reason", help="Why; it goes in the journal.")]
OrderId = Annotated[str, Argument(metavar="ORDER_ID")]


def status(mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False) -> None:
    """Show a deployment's state, positions, orders and use of its limits."""
    from tradewarden.cli.status_output import print_status

    with _operator(mode, broker) as operator:
        now, zone = operator.status(), operator.hours.zone
    if as_json:
        print_json(now)
    else:
        print_status(now, zone)


def approvals(mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False) -> None:
    """List the orders that wait for a person."""
    from tradewarden.cli.status_output import print_orders

    with _operator(mode, broker) as operator:
        waiting, zone = operator.status().approvals, operator.hours.zone
    if as_json:
        print_json(waiting)
    elif waiting:
        print_orders("Waiting for approval", waiting, zone)
    else:
        say("No order waits for approval.")


def halt(
    reason: Reason = "", mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False
) -> None:
    """Stop trading and cancel working entries. Protective exits keep working."""
    _act(lambda operator: operator.halt(_user(), reason), mode, broker, as_json)


def resume(mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False) -> None:
    """End a halt or a drawdown pause; the latter measures from today's equity again."""
    _act(lambda operator: operator.resume(_user()), mode, broker, as_json)


def flatten(
    reason: Reason = "", mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False
) -> None:
    """Halt, cancel the deployment's orders and close its positions. A person's are left alone."""
    _act(lambda operator: operator.flatten(_user(), reason), mode, broker, as_json)


def adopt(
    symbol: Annotated[str, Argument(metavar="SYMBOL")],
    mode: WhichMode = None,
    broker: WhichBroker = None,
    as_json: Json = False,
) -> None:
    """Let the deployment trade the account's whole position in SYMBOL."""
    _act(lambda operator: operator.adopt(symbol, _user()), mode, broker, as_json)


def resolve(
    target: Annotated[str, Argument(metavar="ORDER_ID|SYMBOL|'*'")],
    mode: WhichMode = None,
    broker: WhichBroker = None,
    as_json: Json = False,
) -> None:
    """Accept the broker's word on an unknown order or a difference, and allow entries again."""
    _act(lambda operator: operator.resolve(target, _user()), mode, broker, as_json)


def approve(
    order_id: OrderId, mode: WhichMode = None, broker: WhichBroker = None, as_json: Json = False
) -> None:
    """Send a waiting order, if the gate still allows it at fresh prices."""
    _act(lambda operator: operator.approve(order_id, _user()), mode, broker, as_json)


def reject(
    order_id: OrderId,
    reason: Reason = "",
    mode: WhichMode = None,
    broker: WhichBroker = None,
    as_json: Json = False,
) -> None:
    """Drop a waiting order."""
    _act(lambda operator: operator.reject(order_id, _user(), reason), mode, broker, as_json)


def _operator(mode: str | None, broker: str | None) -> "Operator":
    from tradewarden.app.live.operator import Operator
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
