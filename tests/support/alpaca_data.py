"""Alpaca's market data on loopback, with the free plan's limits, served from `BarSeries`.

with AlpacaDataServer(clock, SampleSource(calendar).load(["DEMO"], DAY, None, None)) as data:
    settings = load_settings(alpaca_data_url=data.url, alpaca_api_key=..., ...)

Like the real one it serves the unfinished bar, though never a bar that has not begun. The
latest trade is the current bar's open, as in a backtest, unless `trades` says otherwise.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from tradewarden.core.clock import DAY, NEW_YORK, parse_interval, to_datetime, to_instant

IEX_SHARE = 0.025


def stamp(instant):
    return f"{to_datetime(int(instant)):%Y-%m-%dT%H:%M:%SZ}"


class MarketServer:
    """A JSON server over some series. `failures` are (status, body) replies to send first."""

    def __init__(self, clock, *loads):
        self.clock = clock
        self.series = {}  # by symbol, then by bar length
        self.requests = []  # (path, query)
        self.failures = []
        self.trades = {}  # symbol: (price, time)
        for load in loads:
            self.add(*load.values())

    def add(self, *all_series):
        for series in all_series:
            self.series.setdefault(series.symbol, {})[series.seconds] = series

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                status, body = owner.answer(url.path, dict(parse_qsl(url.query)), self.headers)
                content = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, query, headers):
        self.requests.append((path, query))
        return self.failures.pop(0) if self.failures else self.route(path, query, headers)

    def bars(self, symbol, seconds):
        """The starts and values of the bars begun so far. An unfinished one is flat at its open."""
        lengths = [n for n in self.series.get(symbol, ()) if seconds % n == 0]
        if not lengths:
            return np.empty(0, np.int64), np.empty((5, 0))
        series, now = self.series[symbol][max(lengths)], self.clock.now
        begun = np.searchsorted(series.starts, now, side="right")
        starts, values = series.starts[:begun], series.values[:, :begun].copy()
        if begun and series.ends[begun - 1] > now:
            values[:, -1] = [*[values[0, -1]] * 4, 1]
        if series.seconds == seconds or not begun:
            return starts, values
        first = np.flatnonzero(np.diff(starts // seconds, prepend=-1))
        joins = (np.maximum, np.minimum, np.add)
        high, low, volume = (
            f.reduceat(v, first) for f, v in zip(joins, values[[1, 2, 4]], strict=True)
        )
        closes = values[3, np.append(first[1:], begun) - 1]
        return starts[first], np.stack([values[0, first], high, low, closes, volume])

    def last_trade(self, symbol):
        if symbol in self.trades or symbol not in self.series:
            return self.trades.get(symbol)
        series, now = self.series[symbol][min(self.series[symbol])], self.clock.now
        at = np.searchsorted(series.starts, now, side="right") - 1
        if at < 0:
            return None
        if series.ends[at] > now:
            return float(series.values[0, at]), now
        return float(series.values[3, at]), int(series.ends[at]) - 1

    def actions(self, symbol):
        """The splits and dividends so far."""
        series = next(iter(self.series[symbol].values()))
        return [
            [a for a in x if a.time <= self.clock.now] for x in (series.splits, series.dividends)
        ]


class AlpacaDataServer(MarketServer):
    def __init__(self, clock, *loads, free_plan=True, page_size=10_000):
        super().__init__(clock, *loads)
        self.free_plan, self.page_size = free_plan, page_size
        self.quotes = {}  # symbol: (bid, ask, time)
        self.more_actions = []  # (kind, body)

    def route(self, path, query, headers):
        if not (headers.get("APCA-API-KEY-ID") and headers.get("APCA-API-SECRET-KEY")):
            return 401, {"message": "unauthorized."}
        symbols = sorted(query.get("symbols", "").split(","))
        until = to_instant(query["end"]) if "T" in query.get("end", "") else self.clock.now
        if self.free_plan and query.get("feed") == "sip" and until > self.clock.now - 900:
            return 403, {"message": "subscription does not permit querying recent SIP data"}
        if path in ("/v2/stocks/bars", "/v1beta3/crypto/us/bars"):
            return self._page("bars", self._bar_rows(symbols, query, until), query)
        if path == "/v1/corporate-actions":
            return self._page("corporate_actions", self._action_rows(symbols, query), query)
        if path in ("/v2/stocks/trades/latest", "/v1beta3/crypto/us/latest/trades"):
            found = {symbol: trade for symbol in symbols if (trade := self.last_trade(symbol))}
            return 200, {
                "trades": {s: {"p": p, "s": 1, "t": stamp(t)} for s, (p, t) in found.items()}
            }
        if path in ("/v2/stocks/quotes/latest", "/v1beta3/crypto/us/latest/quotes"):
            found = {symbol: self.quotes[symbol] for symbol in symbols if symbol in self.quotes}
            quotes = {
                s: {"bp": bid, "ap": ask, "t": stamp(t)} for s, (bid, ask, t) in found.items()
            }
            return 200, {"quotes": quotes}
        return 404, {"message": "Not Found"}

    def _page(self, key, rows, query):
        first = int(query.get("page_token", 0))
        last = first + min(self.page_size, int(query.get("limit", 1000)))
        groups = {}
        for group, row in rows[first:last]:
            groups.setdefault(group, []).append(row)
        return 200, {key: groups, "next_page_token": str(last) if last < len(rows) else None}

    def _bar_rows(self, symbols, query, until):
        seconds, since, rows = parse_interval(query["timeframe"]), to_instant(query["start"]), []
        share = IEX_SHARE if query.get("feed") == "iex" else 1
        for symbol in symbols:
            crypto = "/" in symbol
            # Daily crypto series answer for hours too: the day's trades fall in its first hour.
            lengths = self.series.get(symbol, {})
            starts, values = self.bars(symbol, DAY if crypto and set(lengths) == {DAY} else seconds)
            near = (starts >= since) & (starts <= until + DAY)
            for start, bar in zip(starts[near].tolist(), values.T[near].tolist(), strict=True):
                if seconds == DAY and not crypto:
                    start = to_instant(to_datetime(start, NEW_YORK).date())
                if since <= start <= until:
                    prices = dict(zip("ohlc", bar, strict=False))
                    volume = round(np.nan_to_num(bar[4]) * share)
                    rows.append((symbol, {"t": stamp(start), **prices, "v": volume}))
        return rows

    def _action_rows(self, symbols, query):
        rows = list(self.more_actions)
        for symbol in filter(self.series.__contains__, symbols):
            splits, dividends = self.actions(symbol)
            for action in (*splits, *dividends):
                body = {
                    "id": f"{symbol}{action}",
                    "symbol": symbol,
                    "ex_date": stamp(action.time)[:10],
                }
                if action in splits:
                    kind = "forward_splits" if action.new > action.old else "reverse_splits"
                    body |= {"new_rate": action.new, "old_rate": action.old}
                    body["process_date"] = body["ex_date"]
                else:
                    kind = "cash_dividends"
                    body["rate"] = float(action.amount)
                    body["process_date"] = stamp(action.time + 30 * DAY)[:10]
                rows.append((kind, body))
        return [row for row in rows if query["start"] <= row[1]["process_date"] <= query["end"]]
