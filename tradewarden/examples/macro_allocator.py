"""Once a month an agent reads the economy, and holds a growth fund or a cash-like one.

Give real funds in that order, as in `--symbols QQQ,BIL`. The macro tool needs FRED_API_KEY.
"""

from datetime import date, timedelta
from typing import Any

from tradewarden import Strategy, agent_tool
from tradewarden.agents.stand_in import Moves, call
from tradewarden.core.errors import InputError

ALLOCATOR = (
    "Read macro_dashboard, then put 95% of the portfolio in one of the two funds and sell the "
    "other. Choose the growth fund unless unemployment or credit spreads are clearly rising. "
    "If macro data is unavailable, choose it only while it is above its 100-day average."
)
SERIES = ("UNRATE", "BAA10Y", "T10Y2Y", "CPIAUCSL")


def allocator_rules(state: dict[str, Any]) -> Moves:
    """With no model key, on the sample market: follow unemployment, or else the trend."""
    growth, safe = state["context"]["growth_fund"], state["context"]["cash_like_fund"]
    macro, trend = yield [
        call("macro_dashboard"),
        call("get_indicators", symbol=growth, names=["sma_1", "sma_100"]),
    ]
    if jobs := macro.get("UNRATE"):
        rise = jobs["observations"][-1]["value"] - jobs["observations"][0]["value"]
        risk_on, why = rise < 0.5, "unemployment"
    else:
        risk_on, why = bool(trend["sma_100"]) and trend["sma_1"] > trend["sma_100"], "the trend"
    chosen = growth if risk_on else safe
    if chosen not in state["positions"]:
        yield call("orders_rebalance", weights={chosen: 0.95}, reason=f"Favoured by {why}.")
    return f"{chosen} is favoured by {why}."


class MacroAllocator(Strategy):
    symbols = ["QQQ", "BIL"]
    sample_symbols = ["GROWTH", "CASHLIKE"]
    stand_ins = {"allocator": allocator_rules}

    def initialize(self) -> None:
        if len(self.symbols) != 2:
            raise InputError("give a growth fund, then a cash-like fund: --symbols QQQ,BIL")
        if not self.macro.configured:
            self.log_message("FRED_API_KEY is not set, so the allocator sees only prices.")
        self.sleeptime = "1D"
        self.agents.create(
            name="allocator",
            system_prompt=ALLOCATOR,
            allow_trading=True,
            tools=[self.macro_dashboard],
        )

    @agent_tool
    def macro_dashboard(self) -> dict[str, Any]:
        """Unemployment, credit spreads, the yield curve and prices: a year ago and now."""
        dashboard: dict[str, Any] = {}
        for series_id in SERIES:  # self.macro gives only what had been published by now
            try:
                latest = self.macro.get_latest(series_id)
            except InputError as error:  # no key, or no vintage this old
                dashboard["unavailable"] = str(error)
                continue
            if latest:
                year_ago = date.fromisoformat(latest["date"]) - timedelta(days=365)
                earlier = self.macro.get_series(series_id, end=year_ago, limit=1)["observations"]
                about = self.macro.describe(series_id)
                dashboard[series_id] = {"about": about, "observations": [*earlier, latest]}
        return dashboard

    def on_trading_iteration(self) -> None:
        month = f"{self.get_datetime():%Y-%m}"
        if self.vars.get("decided_month") == month:
            return
        growth, safe = self.symbols
        result = self.agents["allocator"].run(
            context={"growth_fund": growth, "cash_like_fund": safe}
        )
        self.log_message(f"Allocator: {result.summary}")
        if not result.error:  # after a failure, ask again tomorrow
            self.vars.set("decided_month", month)
