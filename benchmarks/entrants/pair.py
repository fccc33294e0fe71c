"""A researcher and a trader on each bar. The same code runs on both products."""

import json
import os
import time

SYMBOL = "ZAAA"


class Pair:
    """Mixed into each product's `Strategy`. It notes the CPU time at which each bar ends."""

    def initialize(self):
        self.sleeptime, self.ends, self.hits, self.fills = "1D", [], 0, 0
        for name, prompt in (("researcher", "Study the price."), ("trader", "Trade the trend.")):
            self.agents.create(
                name=name,
                system_prompt=prompt,
                default_model="openai/gpt-6-luna",
                allow_trading=name == "trader",
            )

    def on_trading_iteration(self):
        context = {"symbol": SYMBOL, "marker": f"bar-number-{len(self.ends)}"}
        if os.environ["BENCHMARK_ORDERS"] == "no":
            context["marker"] += "-no-orders"
        notes = self.agents["researcher"].run(context=context)
        decision = self.agents["trader"].run(context={**context, "research": notes.summary})
        self.hits += notes.cache_hit + decision.cache_hit
        self.ends.append(time.process_time())
        Pair.latest = self

    def on_filled_order(self, position, order, price, quantity, multiplier):
        self.fills += 1


def time_backtest(run):
    """All of the backtest call counts, with what it imports late and the files that it writes."""
    began = time.process_time()
    run()
    seconds, pair = time.process_time() - began, Pair.latest
    fifth = len(pair.ends) // 5
    early, late = pair.ends[fifth] - pair.ends[0], pair.ends[-1] - pair.ends[-1 - fifth]
    runs = 2 * len(pair.ends)
    figures = {"runs": runs, "hits": pair.hits, "fills": pair.fills, "growth": late / early}
    print("\n" + json.dumps({"engine_seconds": seconds, **figures}), flush=True)
