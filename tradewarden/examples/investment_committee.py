"""Three read-only researchers argue a case, and a long-only portfolio manager decides.

Each role's model comes from its COMMITTEE_*_MODEL setting. News, filings and macro data join the
evidence when their keys are set.
"""

from typing import Any

from tradewarden import Strategy
from tradewarden.agents.stand_in import Moves, call
from tradewarden.app.settings import load_settings
from tradewarden.evidence.checks import in_range

EVIDENCE = (
    "Gather the facts on each symbol: trend and indicators and, where you have the tools, "
    "financial statements, risks in the last report, news and macro data. Give dated figures "
    "and no opinion."
)
BULL = "Make the strongest honest case for owning each symbol. Answer the bear, if it has spoken."
BEAR = "Make the strongest honest case against owning each symbol, and answer the bull."
MANAGER = (
    "Weigh the committee's notes and your past decisions in memory. Then buy, hold or sell each "
    "symbol, long only. Trade only when one side's case is clearly the stronger."
)


# With no model key, on the sample market, these rules take the four seats.
def evidence_rules(state: dict[str, Any]) -> Moves:
    symbols, names = state["context"]["symbols"], ["sma_20", "sma_50"]
    averages = yield [call("get_indicators", symbol=symbol, names=names) for symbol in symbols]
    return " ".join(
        f"{symbol} is {'rising' if _is_rising(found) else 'weak'}."
        for symbol, found in zip(symbols, averages, strict=True)
    )


def _is_rising(averages: dict[str, Any]) -> bool:
    return bool(averages["sma_50"] and averages["sma_20"] > averages["sma_50"])


def _described_as(state: dict[str, Any], word: str) -> list[str]:
    evidence = " " + state["context"]["notes"][0]["note"]
    return [symbol for symbol in state["context"]["symbols"] if f" {symbol} is {word}" in evidence]


def bull_rules(state: dict[str, Any]) -> str:
    return f"The trend favours {', '.join(_described_as(state, 'rising')) or 'nothing'}."


def bear_rules(state: dict[str, Any]) -> str:
    return f"The trend is against {', '.join(_described_as(state, 'weak')) or 'nothing'}."


def manager_rules(state: dict[str, Any]) -> Moves:
    symbols, rising = state["context"]["symbols"], _described_as(state, "rising")
    if set(rising) != set(state["positions"]):
        weights = dict.fromkeys(rising, min(0.2, 0.9 / len(symbols)))
        yield call("orders_rebalance", weights=weights, reason="The trend has turned.")
    return f"Own {', '.join(rising) or 'nothing'}."


class InvestmentCommittee(Strategy):
    symbols = ["AAPL"]
    sample_symbols = ["GROWTH"]
    parameters = {"rebuttal_rounds": 0}
    risk = {"allow_short": False, "max_position_pct": 25}
    stand_ins = {
        "evidence_researcher": evidence_rules,
        "bull_researcher": bull_rules,
        "bear_researcher": bear_rules,
        "portfolio_manager": manager_rules,
    }

    def initialize(self) -> None:
        in_range("rebuttal_rounds", self.parameters["rebuttal_rounds"], 0, 10)
        self.sleeptime = "1D"
        settings, create = load_settings(), self.agents.create
        create(
            name="evidence_researcher",
            system_prompt=EVIDENCE,
            model=settings.committee_research_model,
            reasoning_effort=None if settings.committee_research_model else "low",
        )
        create(name="bull_researcher", system_prompt=BULL, model=settings.committee_bull_model)
        create(name="bear_researcher", system_prompt=BEAR, model=settings.committee_bear_model)
        create(
            name="portfolio_manager",
            system_prompt=MANAGER,
            model=settings.committee_trader_model,
            allow_trading=True,
        )

    def on_trading_iteration(self) -> None:
        debate = ["bull_researcher", "bear_researcher"] * (1 + self.parameters["rebuttal_rounds"])
        notes: list[dict[str, str]] = []
        context = {"symbols": self.symbols}
        for speaker in ["evidence_researcher", *debate]:
            result = self.agents[speaker].run(context={**context, "notes": list(notes)})
            if result.error:  # half a debate is no basis for a trade
                self.log_message(f"No decision, since {speaker} failed: {result.error}")
                return
            notes.append({"from": speaker, "note": result.summary})

        decision = self.agents["portfolio_manager"].run(context={**context, "notes": notes})
        self.log_message(f"Committee: {decision.summary}")
        for symbol in dict.fromkeys(order.request.symbol for order in decision.orders):
            self.memory.remember(decision.summary[:1000], kind="thesis", symbol=symbol)
        if decision.orders:
            outcomes = (f"{o.request.side} {o.request.symbol}: {o.status}" for o in decision.orders)
            self.notify(f"Committee: {'; '.join(outcomes)}. {decision.summary}")
