"""One bar with a real model: pytest -m optin tests/agents/test_local_model.py

It needs a server at LOCAL_MODEL_URL; docs/agents.md shows how to start one. It tests the plumbing,
not the model's judgement.
"""

import os

import pytest

from tradewarden import Strategy


@pytest.mark.optin
@pytest.mark.skipif(not os.getenv("LOCAL_MODEL_URL"), reason="LOCAL_MODEL_URL is not set")
def test_a_real_model_buys_through_the_gate_and_the_bar_replays():
    runs = []

    class Errand(Strategy):
        symbols = ("DEMO",)

        def initialize(self):
            self.risk = {"max_position_pct": 10}
            self.agents.create(
                name="trader",
                system_prompt="You place the orders that the task asks for.",
                model=f"local/{os.getenv('LOCAL_MODEL_NAME', 'smollm2')}",
                allow_trading=True,
                builtin_tools=["orders_submit_order"],
                max_steps=4,
                timeout_secs=1500,
            )

        def on_trading_iteration(self):
            runs.append(self.agents["trader"].run("Buy 5 shares of DEMO with a market order."))

    bar = {"start": "2024-06-03", "end": "2024-06-03", "data": "sample", "report": False}
    first, again = (Errand.backtest(**bar, replay=mode) for mode in ("auto", "only"))

    filled = [(o.request.side, o.filled_quantity) for o in first.orders if o.filled_quantity]
    assert filled == [("buy", 5)] and runs[0].error is None
    assert runs[0].usage.input_tokens and first.summary["cost_usd"] == 0
    assert runs[1].cache_hit and runs[1].summary == runs[0].summary
    assert (again.folder / "trades.csv").read_text() == (first.folder / "trades.csv").read_text()
