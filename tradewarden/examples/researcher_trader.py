"""Two agents: a researcher reads the trend, and a trader acts on it within the gate's limit."""

from typing import Any

from tradewarden import Strategy
from tradewarden.agents.stand_in import Moves, call

RESEARCHER = (
    "You are the researcher. Compare the symbol's last completed close with the average of its "
    "last 20 closes. Begin your answer with UPTREND, DOWNTREND or UNKNOWN, then give both figures."
)
TRADER = (
    "You are the trader. In an uptrend, buy the symbol if you hold none, up to max_position_pct of "
    "the portfolio. In a downtrend, close the position; otherwise hold. After an order, check its "
    "real status and report it."
)


# With no model configured, a backtest follows these two functions in the model's place.
def researcher_rules(state: dict[str, Any]) -> Moves:
    bars = yield call("market_historical_prices", symbol=state["context"]["symbol"], length=20)
    if len(bars.get("rows", ())) < 20:
        return "UNKNOWN: there are fewer than 20 completed bars."
    close, average = bars["last_close"], bars["average_close"]
    trend = "UPTREND" if close > average else "DOWNTREND"
    return f"{trend}: the last close is {close:.2f} and its 20-bar average is {average:.2f}."


def trader_rules(state: dict[str, Any]) -> Moves:
    symbol, research = state["context"]["symbol"], state["context"]["research"]
    held = symbol in state["positions"]
    if not research.startswith("DOWNTREND" if held else "UPTREND"):
        yield call("account_positions")
        return f"Holding {symbol}." if held else "Staying in cash."
    weight = 0 if held else state["context"]["max_position_pct"] / 100
    plan = yield call(
        "orders_rebalance", weights={symbol: weight}, reason=research, whole_shares=True
    )
    if not plan.get("orders"):
        return "No order was placed."
    order = yield call("orders_get_status", order_id=plan["orders"][0]["order_id"])
    return f"The order to {order['side']} {order['quantity']} {symbol} is {order['status']}."


class ResearcherTrader(Strategy):
    symbols = ["SPY"]
    parameters = {"symbol": None, "max_position_pct": 10}  # no symbol means the first of `symbols`
    stand_ins = {"researcher": researcher_rules, "trader": trader_rules}

    def initialize(self) -> None:
        self.sleeptime = "1D"
        self.symbols = [str(self.parameters["symbol"] or self.symbols[0])]
        self.risk = {"max_position_pct": self.parameters["max_position_pct"]}
        self.agents.create(name="researcher", system_prompt=RESEARCHER)
        self.agents.create(name="trader", system_prompt=TRADER, allow_trading=True)

    def on_trading_iteration(self) -> None:
        context = {**self.parameters, "symbol": self.symbols[0]}
        research = self.agents["researcher"].run(context=context)
        self.log_message(f"Research: {research.summary}")
        if research.error:
            return
        decision = self.agents["trader"].run(context={**context, "research": research.summary})
        self.log_message(f"Trader: {decision.summary}")
