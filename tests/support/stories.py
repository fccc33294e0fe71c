"""Small strategies whose stories the reports tell."""

from tests.support.model_server import call
from tradewarden import Strategy

HOSTILE = '</script><img src=x onerror="document.title=1">[bold]x[/bold]\x1b[2J\u202e{{7*7}}'


def scripted(orders, **attributes):
    """A strategy that on bar `n` submits `orders[n]`: (quantity, side, keywords...)."""

    def on_trading_iteration(self):
        self.vars.bar = self.vars.get("bar", -1) + 1
        if order := orders.get(self.vars.bar):
            quantity, side, *extra = order
            self.submit_order(self.create_order("AAA", quantity, side, **dict(*extra)))

    members = {"symbols": ["AAA"], "on_trading_iteration": on_trading_iteration, **attributes}
    return type("Scripted", (Strategy,), members)


class Pair(Strategy):
    symbols = ["AAA"]
    risk = {"max_position_pct": 10}

    def initialize(self):
        self.sleeptime = "1D"
        self.agents.create(name="researcher", system_prompt="RESEARCH the price.")
        self.agents.create(name="trader", allow_trading=True, system_prompt="Trade on it.")

    def on_trading_iteration(self):
        notes = self.agents["researcher"].run()
        if not notes.error:
            self.agents["trader"].run(context={"research": notes.summary})


def pair_script(finding="The trend is up", reason="Momentum is strong", quantity=10):
    """While flat, the trader asks for too much, is denied, and then buys `quantity`."""

    def script(request):
        if "RESEARCH" in request.system:
            quote = yield call("market_last_price", symbol="AAA")
            return f"{finding} at {quote['price']}"
        if not request.state["positions"]:
            order = {"symbol": "AAA", "side": "buy"}
            yield call("orders_submit_order", **order, quantity=500, reason="All in")
            yield call("orders_submit_order", **order, quantity=quantity, reason=reason)
        return "Done for this bar"

    return script
