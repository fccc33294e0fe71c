"""The pages and the buttons of a deployment."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response

from tradewarden.app.live.inbox import Reply
from tradewarden.app.live.operator import Operator
from tradewarden.console import overview
from tradewarden.console.feed import KEPT, Feed
from tradewarden.console.pages import Section, show
from tradewarden.core.clock import format_interval
from tradewarden.report.figures import excerpt

BY = "console"

Action = Literal["approve", "reject", "halt", "resume", "flatten"]
Text = Annotated[str, Body(max_length=500)]


def live(operator: Operator) -> Section:
    routes, feed = APIRouter(), Feed(operator)

    @routes.get("/")
    def dashboard(request: Request) -> Response:
        status, zone = operator.status(), operator.hours.zone
        waiting = f"({len(status.approvals)}) " if status.approvals else ""
        return show(
            request,
            "overview.html",
            f"{waiting}{status.deployment}",
            status=status,
            zone=zone,
            bar=format_interval(status.bar_seconds) if status.bar_seconds else "",
            notices=overview.notices(status),
            tiles=overview.tiles(status, zone),
            meters=overview.meters(status),
            order_limits=overview.order_limits(status),
            equity=overview.equity_chart(status, feed.marks()),
            decisions=feed.timeline(zone, 10)[0],
        )

    @routes.get("/decisions")
    def decisions(request: Request, about: str = "", before: int | None = None) -> Response:
        zone, about = operator.hours.zone, about.strip()
        shown, older = feed.timeline(zone, 30, about=about, before=before)
        values = {"about": about, "older": older, "zone": zone, "kept": KEPT}
        return show(request, "decisions.html", "Decisions", decisions=shown, **values)

    @routes.post("/actions/{action}")
    def act(action: Action, order_id: Text = "", reason: Text = "") -> dict[str, str]:
        actions: dict[Action, Callable[[], Reply]] = {
            "approve": lambda: operator.approve(order_id, BY),
            "reject": lambda: operator.reject(order_id, BY, reason),
            "halt": lambda: operator.halt(BY, reason),
            "resume": lambda: operator.resume(BY),
            "flatten": lambda: operator.flatten(BY, reason),
        }
        reply = actions[action]()
        refused = any(order.status in ("denied", "rejected") for order in reply.orders)
        return {"message": excerpt(reply.message), "tone": "warn" if refused else "good"}

    return Section([("Overview", "/"), ("Decisions", "/decisions")], routes)
