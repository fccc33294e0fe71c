"""A deployment's status in the terminal."""

from datetime import tzinfo

from tradewarden.app.live.status import Status
from tradewarden.cli.output import print_table, say
from tradewarden.core.clock import format_interval
from tradewarden.core.orders import Order
from tradewarden.report import wording
from tradewarden.report.figures import excerpt, moment, money, price, quantity, spend


def print_status(now: Status, zone: tzinfo) -> None:
    _print_headline(now, zone)
    _print_holdings(now)
    print_orders("Working orders", now.orders, zone)
    print_orders("Waiting for approval", now.approvals, zone)
    rows = [(use.key, f"{use.used:,}", f"{use.limit:,}", f"{use.ratio:.0%}") for use in now.limits]
    print_table(("Limit", "Now", "Allowed", "Used"), rows)


def _print_headline(now: Status, zone: tzinfo) -> None:
    def when(instant: int | None) -> str:
        return f"{moment(instant, zone)} {zone}" if instant else "none"

    broker = "Alpaca" if now.broker == "alpaca" else "the built-in broker"
    state = now.state.replace("_", "-")
    figures = f"equity {money(now.equity)}, cash {money(now.cash)}, exposure {money(now.gross)}"
    lines = [
        ("Deployment", f"{now.deployment} ({now.strategy}), {now.mode} mode at {broker}"),
        ("State", f"{state}: {now.reason}" if now.reason else state),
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


def _print_holdings(now: Status) -> None:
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


def print_orders(title: str, orders: list[Order], zone: tzinfo) -> None:
    def state(order: Order) -> str:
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
