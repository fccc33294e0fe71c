"""`tradewarden init`: a starter strategy, policy and .env."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from tradewarden.cli.options import Json
from tradewarden.cli.output import print_json, say
from tradewarden.core.errors import InputError

STRATEGY = '''\
"""Own each symbol while it is above its average. With use_agent=true, a model must agree."""

from tradewarden import Strategy


class Starter(Strategy):
    symbols = ["SPY"]
    parameters = {"window": 50, "weight": 0.1, "use_agent": False}

    def initialize(self):
        self.sleeptime = "1D"
        if self.parameters["use_agent"]:
            self.agents.create(
                name="trader",
                allow_trading=True,
                system_prompt="Study the symbol. Buy at most the given dollars if its uptrend "
                "looks sound; otherwise do nothing, and say why.",
            )

    def on_trading_iteration(self):
        for symbol in self.symbols:
            price = self.get_last_price(symbol)
            average = self.indicators.sma(symbol, self.parameters["window"])
            if price is None or average is None:
                continue
            if price < average and self.get_position(symbol):
                self.close_position(symbol)
            elif price > average and not self.get_position(symbol):
                self.enter(symbol, price)

    def enter(self, symbol, price):
        dollars = self.portfolio_value * self.parameters["weight"]
        if self.parameters["use_agent"]:
            self.agents["trader"].run(context={"symbol": symbol, "dollars": round(dollars)})
        elif shares := int(dollars / price):
            self.submit_order(self.create_order(symbol, shares, "buy"))
'''

POLICY = """\
# The operator's limits. Where the strategy sets the same key, the stricter wins.

# Live mode starts only once these four are set. Choose them for your own account.
max_position_pct = 20       # of equity, in one symbol
max_order_notional = 20000  # dollars in one order
max_daily_loss_pct = 3      # then only exits, until the next trading day
max_drawdown_pct = 10       # then only exits, until `tradewarden resume`

# approval_above_notional = 5000  # larger orders wait for `tradewarden approve`
"""

NEXT = """
Try it on synthetic prices, then put your keys in .env, check them and trade on paper:
  tradewarden --mode backtest --strategy strategy.py --risk risk.toml --data sample --symbols DEMO
  tradewarden doctor --strategy strategy.py --risk risk.toml
  tradewarden --mode paper --strategy strategy.py --risk risk.toml"""


def init(
    folder: Annotated[Path, Argument(help="Where to write them.")] = Path(),
    as_json: Json = False,
) -> None:
    """Write strategy.py, risk.toml, .env and .gitignore. A file that exists is never touched."""
    from tradewarden.app.settings.example import env_example

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "strategy.py": (STRATEGY, 0o666),
        "risk.toml": (POLICY, 0o666),
        ".env": (env_example(), 0o600),
        ".gitignore": (".env\nruns/\n", 0o666),
    }
    done: dict[str, list[Path]] = {"written": [], "kept": []}
    for name, (text, mode) in files.items():
        done["written" if _create(folder / name, text, mode) else "kept"].append(folder / name)
    if as_json:
        print_json(done)
        return
    for path in done["written"]:
        say(f"Wrote {path}")
    for path in done["kept"]:
        say(f"Kept {path} as it was")
    say(NEXT if folder == Path() else NEXT.replace(":\n", f":\n  cd {folder}\n"))


def _create(path: Path, text: str, mode: int) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return False
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return True
