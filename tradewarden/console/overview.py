"""What the overview shows of a deployment's status."""

from collections.abc import Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from tradewarden.app.live.status import Status
from tradewarden.core.clock import DAY
from tradewarden.core.events import EquityMarked
from tradewarden.report.charts import Line, line_chart
from tradewarden.report.figures import MISSING, moment, money, percent, quantity, spend, tone
from tradewarden.report.pages import Tile

_LIMITS = {
    "max_position_pct": "Largest position",
    "max_gross_exposure_pct": "Gross exposure",
    "max_daily_loss_pct": "Loss today",
    "max_drawdown_pct": "Drawdown",
    "max_orders_per_minute": "Orders this minute",
    "max_orders_per_day": "Orders today",
}


class Meter(NamedTuple):
    key: str
    label: str
    text: str
    ratio: float

    @property
    def tone(self) -> str:
        return "bad" if self.ratio >= 1 else "warn" if self.ratio >= 0.8 else "accent"


def notices(status: Status) -> list[tuple[str, str]]:
    """Why it is not trading as usual, each with its tone."""
    found = []
    if status.state == "halted":
        why = f" ({status.reason})" if status.reason else ""
        found.append((f"Halted{why}. Protective exits keep working.", "bad"))
    elif status.state == "reduce_only":
        found.append((f"Only exits are allowed: {status.reason}", "warn"))
    if status.leader is None:
        found.append(("No daemon is running. The figures are the last that it saw.", "warn"))
    if status.trouble:
        found.append((f"The daemon cannot trade: {status.trouble}", "bad"))
    for symbol, reason in status.blocked.items():
        where = "every symbol" if symbol == "*" else symbol
        found.append((f"Entries in {where} are blocked: {reason}", "bad"))
    return found


def tiles(status: Status, zone: tzinfo) -> list[Tile]:
    equity, start = status.equity, status.day_start_equity
    gain = equity - start if equity is not None and start else None
    wake_day, _, wake = (moment(status.next_wake, zone) if status.next_wake else "").partition(" ")
    budget = f"of {money(status.model_budget_usd)}" if status.model_budget_usd else ""

    def share(amount: Decimal | None) -> str:
        return f"{percent(amount / equity, 1)} of equity" if amount is not None and equity else ""

    return [
        Tile("Equity", money(equity, 0), _as_of(status, zone)),
        Tile(
            "Today",
            money(gain, 0, signed=True),
            percent(gain / start, signed=True) if gain is not None and start else "",
            tone(gain and round(gain)),
        ),
        Tile("Cash", money(status.cash, 0), share(status.cash)),
        Tile("Invested", money(status.gross, 0), share(status.gross)),
        Tile("Model spend today", spend(status.model_spend_usd), budget),
        Tile("Next wake", wake or MISSING, wake_day),
    ]


def meters(status: Status) -> list[Meter]:
    found = []
    for use in status.limits:
        unit, used = (
            ("%", f"{use.used:.1f}") if use.key.endswith("_pct") else ("", f"{use.used:.0f}")
        )
        text = f"{used}{unit} of {quantity(use.limit)}{unit}"
        found.append(Meter(use.key, _LIMITS.get(use.key, use.key), text, use.ratio))
    if budget := status.model_budget_usd:
        text = f"{spend(status.model_spend_usd)} of {money(budget)}"
        found.append(Meter("", "Model spend", text, float(status.model_spend_usd) / budget))
    return found


def order_limits(status: Status) -> str:
    """The limits that bind order by order, and so have no meter."""
    found = []
    if (largest := status.policy.get("max_order_notional")) is not None:
        found.append(f"No order may exceed {money(largest, 0)}.")
    if (above := status.policy.get("approval_above_notional")) is not None:
        found.append(f"Orders above {money(above, 0)} wait for approval.")
    return " ".join(found)


def equity_chart(status: Status, marks: Sequence[EquityMarked]) -> Markup:
    """Each day's close, and the latest reading for a day that has not closed."""
    by_day = {mark.time // DAY: float(mark.equity) for mark in marks}
    if status.account_time and status.equity is not None:
        by_day.setdefault(status.account_time // DAY, float(status.equity))
    if len(by_day) == 1 and status.day_start_equity:
        by_day = {min(by_day) - 1: float(status.day_start_equity)} | by_day
    line = Line("Equity", np.array(list(by_day.values())))
    return line_chart(np.array(list(by_day)) * DAY, [line], unit="money")


def _as_of(status: Status, zone: tzinfo) -> str:
    return f"at {moment(status.account_time, zone)}" if status.account_time else "not read yet"
