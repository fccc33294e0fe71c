"""What the wiring hands a strategy."""

from typing import TYPE_CHECKING, Any, Protocol

from tradewarden.market.indicators import Indicators
from tradewarden.market.view import MarketView
from tradewarden.trading.desk import Desk

if TYPE_CHECKING:
    from tradewarden.agents.manager import Agents
    from tradewarden.evidence.facade import Evidence


class Services(Protocol):
    """Agents and evidence are built on first use, since most of start-up is their imports."""

    desk: Desk
    view: MarketView
    indicators: Indicators

    def agents(self) -> "Agents": ...

    def evidence(self) -> "Evidence": ...

    def research(self, question: str, **limits: Any) -> str: ...
