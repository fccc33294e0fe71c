"""Yahoo's chart and quote endpoints on loopback, for the real yfinance to call.

Point `TRADEWARDEN_YAHOO_URL` at it. It adjusts history for every split so far, though Yahoo
leaves some intraday bars as they were quoted (`adjusts_intraday`).
"""

import numpy as np

from tests.support.alpaca_data import MarketServer
from tradewarden.core.clock import DAY, parse_interval

NOT_FOUND = {"code": "Not Found", "description": "No data found, symbol may be delisted"}


class YahooServer(MarketServer):
    lists_splits = True
    adjusts = True
    adjusts_intraday = True

    def answer(self, path, query, headers):
        if "/finance/" not in path:
            return 200, "crumb"
        if "range" in query:  # yfinance asking for a symbol's zone
            return self.route(path, query, headers)
        return super().answer(path, query, headers)

    def route(self, path, query, headers):
        names = {symbol.replace("/", "-").replace(".", "-"): symbol for symbol in self.series}
        if path.endswith("/quote"):
            trades = {n: self.last_trade(names.get(n)) for n in query["symbols"].split(",")}
            quotes = [
                {"symbol": name, "regularMarketPrice": trade[0], "regularMarketTime": trade[1]}
                for name, trade in trades.items()
                if trade
            ]
            return 200, {"quoteResponse": {"result": quotes, "error": None}}
        if (symbol := names.get(path.rpartition("/")[2])) is None:
            return 404, {"chart": {"result": None, "error": NOT_FOUND}}
        return 200, {"chart": {"result": [self._chart(symbol, query)], "error": None}}

    def _chart(self, symbol, query):
        since = int(query.get("period1", self.clock.now - DAY))
        until = int(query.get("period2", self.clock.now))
        starts, values = self.bars(symbol, parse_interval(query["interval"]))
        splits, dividends = self.actions(symbol)
        amounts = {dividend.time: float(dividend.amount) for dividend in dividends}
        adjusts = self.adjusts and (self.adjusts_intraday or query["interval"] == "1d")
        for split in splits if adjusts else ():
            ratio = split.new / split.old
            values[:4, starts < split.time] /= ratio
            values[4, starts < split.time] *= ratio
            amounts = {t: x / ratio if t < split.time else x for t, x in amounts.items()}
        shown = (starts >= since) & (starts <= until)
        columns = np.nan_to_num(values[:, shown]).tolist()
        quote = dict(zip(("open", "high", "low", "close", "volume"), columns, strict=True))
        events = {
            "dividends": {t: {"date": t, "amount": x} for t, x in amounts.items() if since <= t},
            "splits": {
                s.time: {"date": s.time, "numerator": s.new, "denominator": s.old}
                for s in splits
                if since <= s.time and self.lists_splits
            },
        }
        meta = {
            "currency": "USD",
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": "UTC" if "/" in symbol else "America/New_York",
            "validRanges": ["1d", "max"],
            "priceHint": 2,
        }
        if not shown.any():
            return {"meta": meta, "indicators": {"quote": [{}]}}
        return {
            "meta": meta,
            "timestamp": starts[shown].tolist(),
            "events": {kind: listed for kind, listed in events.items() if listed},
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": quote["close"]}]},
        }
