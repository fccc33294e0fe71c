"""The tools that touch a deployment. Neither can trade."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec

from tradewarden.agents.tools.registry import ToolError
from tradewarden.core.errors import InputError
from tradewarden.core.orders import OrderRequest
from tradewarden.research.agent.bench import BENCH
from tradewarden.state.experiments import fingerprint
from tradewarden.state.store import Put

if TYPE_CHECKING:
    from tradewarden.app.live.operator import Operator
    from tradewarden.research.agent.work import Work

_STAGED = "staged"
_SHOWN = ("deployment", "mode", "state", "cash", "equity", "gross", "positions", "limits")


def read_portfolio() -> Any:
    """The trading deployment's cash, equity, positions, orders and use of its limits."""
    from tradewarden.report import wording

    with _operator() as operator:
        status = operator.status()
    orders = [*status.orders, *status.approvals]
    return {
        **{name: getattr(status, name) for name in _SHOWN},
        "orders": [{"order": wording.trade(o.request), "status": o.status} for o in orders],
    }


def stage_order(
    symbol: str,
    side: Literal["buy", "sell"],
    quantity: float,
    reason: str,
    limit_price: float | None = None,
) -> Any:
    """Propose an order, only when the user asks for one. It is not sent: it waits for a person,
    and then for the risk gate."""
    from tradewarden.trading.requests import make_request

    work = BENCH.get().work
    outcome = _stage_once(
        work, make_request(symbol, side, quantity, limit_price=limit_price), reason
    )
    # The person hears of it whatever the model goes on to say, and if it says nothing.
    told = f"It proposed an order ({outcome['status'].replace('_', ' ')}). {outcome['note']}"
    if told not in work.run.warnings:
        work.run.warnings.append(told)
    return outcome


def _stage_once(work: "Work", request: OrderRequest, reason: str) -> Any:
    run, store = work.run, work.store
    key = f"{run.id}/{fingerprint([run.iterations, len(work.transcript.turns), request])[:16]}"
    # A step may be done twice, so the intent is stored first and outlives the step.
    if earlier := store.get(_STAGED, key):
        return msgspec.json.decode(earlier.value)
    unknown = {"status": "unknown", "note": "It may be staged already. Do not stage it again."}
    with _operator() as operator:
        store.commit(Put(_STAGED, key, msgspec.json.encode(unknown)), fence=work.lease)
        try:
            reply = operator.stage(request, "research", f"{reason} (research run {run.id})")
            outcome = {"status": reply.orders[0].status, "note": reply.message}
        except InputError as denial:
            outcome = {"status": "denied", "note": str(denial)}
    store.commit(Put(_STAGED, key, msgspec.json.encode(outcome)))
    return outcome


def _operator() -> "Operator":
    from tradewarden.app.live.operator import Operator

    work = BENCH.get().work
    if (deployment := work.run.scope.deployment) is None:
        raise ToolError("not_permitted", "a run that a backtest launched has no deployment")
    mode, broker = deployment
    return Operator.open(work.settings, mode, None if mode == "live" else broker)
