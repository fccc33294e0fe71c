"""Python picks breakouts, and a read-only analyst may veto each purchase, but never a sale."""

from typing import Any, Literal

from pydantic import BaseModel

from tradewarden import Strategy
from tradewarden.agents.stand_in import Moves, call

ANALYST = (
    "You review a proposed purchase. Check the indicators, and news and filings if you have them. "
    "VETO it for a specific danger, such as an overstretched price or bad news; otherwise PASS."
)


class Review(BaseModel):
    verdict: Literal["PASS", "VETO"]
    reason: str


def analyst_rules(state: dict[str, Any]) -> Moves:
    """With no model key, on the sample market: veto what is overbought."""
    values = yield call("get_indicators", symbol=state["context"]["symbol"], names=["rsi_14"])
    rsi = values["rsi_14"] or 50
    return {"verdict": "VETO" if rsi > 68 else "PASS", "reason": f"The RSI is {rsi:.0f}."}


class AnalystVeto(Strategy):
    symbols = ["AAPL", "MSFT", "NVDA"]
    sample_symbols = ["GROWTH", "CYCLIC", "STEADY"]
    parameters = {"window": 40, "position_pct": 20}
    stand_ins = {"analyst": analyst_rules}

    def initialize(self) -> None:
        self.sleeptime = "1D"
        self.agents.create(name="analyst", system_prompt=ANALYST, output_schema=Review)

    def on_trading_iteration(self) -> None:
        window = self.parameters["window"]
        for symbol in self.symbols:
            closes = self.get_historical_prices(symbol, window + 1).close
            if len(closes) <= window:
                continue
            if self.get_position(symbol):
                if closes[-1] < closes.mean():
                    self.close_position(symbol)
            elif closes[-1] > closes[:-1].max():
                self.consider(symbol, f"It closed at a {window}-day high.")

    def consider(self, symbol: str, signal: str) -> None:
        result = self.agents["analyst"].run(context={"symbol": symbol, "signal": signal})
        review = result.parsed
        if review is None:  # a failed or unreadable review is not a pass
            self.log_message(f"{symbol}: no review, no trade. {result.error or result.parse_error}")
            return
        self.log_message(f"{symbol}: {review.verdict}. {review.reason}")
        if review.verdict == "PASS" and (price := self.get_last_price(symbol)):
            budget = self.portfolio_value * self.parameters["position_pct"] / 100
            if quantity := budget // price:
                self.submit_order(self.create_order(symbol, quantity, "buy"))
