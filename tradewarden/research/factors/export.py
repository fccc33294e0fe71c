"""Turning a factor test into a strategy file."""

import json
import textwrap
from pathlib import Path

from tradewarden.core.errors import InputError
from tradewarden.core.files import write_atomically
from tradewarden.core.orders import is_crypto
from tradewarden.research.factors.result import FactorResult

_TEMPLATE = '''\
"""{book}.

Every order passes the gate. Try it with:

    tradewarden --mode backtest --strategy THIS_FILE --data YOUR_DATA --start {start}
"""

from tradewarden import Strategy
from tradewarden.research.factors.live import FactorWeights


class Factor(Strategy):
    symbols = [
{symbols}
    ]
    parameters = {{
        "expression": {expression},
        "quantiles": {quantiles},
        "rebalance_days": {rebalance_days},
    }}
    risk = {{"allow_short": {allow_short}}}
    sleeptime = "1D"

    def initialize(self):
        self.weights = FactorWeights(
            self,
            self.parameters["expression"],
            long_only={long_only},
            quantiles=self.parameters["quantiles"],
        )

    def on_trading_iteration(self):
        weights, days = self.weights.now(), self.vars.get("days", 0)
        if weights is None and not days:
            return  # the factor is still warming up
        self.vars.days = days + 1
        if weights is not None and days % self.parameters["rebalance_days"] == 0:
            self.rebalance(weights, reason="factor ranks")
'''


def export_strategy(result: FactorResult, path: Path) -> Path:
    """An existing file with other content is left as it is, since it may hold the user's edits."""
    if path.suffix != ".py" or path.is_dir():
        raise InputError(f"a strategy is exported to a .py file, not to {path}")
    if is_crypto(result.symbols[0]) and not result.book.long_only:
        raise InputError("crypto cannot be sold short, so export this factor with --long-only")
    book, lines = result.book, ",\n".join(map(json.dumps, result.symbols)) + ","
    source = _TEMPLATE.format(
        book=book.describe(),
        start=result.start,
        symbols=textwrap.indent(lines, " " * 8),
        expression=json.dumps(result.expression),
        quantiles=book.quantiles,
        rebalance_days=book.rebalance_days,
        long_only=book.long_only,
        allow_short=not book.long_only,
    ).encode()
    if path.exists() and path.read_bytes() != source:
        raise InputError(f"{path} exists already; remove it, or export to another name")
    write_atomically(path, source)
    return path
