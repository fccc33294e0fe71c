"""Alpaca's trading API on loopback: REST and the `trade_updates` websocket on one port.

    with AlpacaSim(clock, {"SPY": 100}) as sim:   # or prices=lambda symbol, now: ...
        sim.env                                   # ALPACA_* variables, for a subprocess
        sim.settings                              # the same, for load_settings(**sim.settings)
        sim.fail("POST /v2/orders", "lost_reply")
        sim.fill_parts, sim.fill_delay_secs = 3, 0.02
        sim.positions, sim.cash, sim.placed()

Without `hours` (a `market.calendar.Hours`) the market is always open and nothing expires.
Attributes to set at any time:

    market_open        True or False overrules the hours
    slippage           a Decimal fraction, paid on every fill but never beyond a limit
    fill_parts         each order fills in this many parts,
    fill_delay_secs    each after this much real time
    hold_fills         nothing fills, except through `fill`
    hold_cancels       cancels stay pending
    down               every request gets a 503, and the stream refuses connections
    hidden             client ids that exist but that no look-up or listing shows yet
    event_fate         f(message) -> "send", "drop", "repeat" or "late" (see `release_events`)
    on_request         f(stage, "POST /v2/orders", body) at stages "received" and "done" (before
                       the reply), outside the lock. It may return a fault for this request.
    rewrite            f("GET /v2/account", reply) -> reply
"""

import json
import socket
import threading
from collections import Counter, deque
from contextlib import suppress
from decimal import Decimal
from functools import wraps
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from websockets.frames import Opcode
from websockets.protocol import Protocol, Side
from websockets.utils import accept_key

from tests.support.alpaca_sim_exchange import Exchange
from tests.support.alpaca_sim_orders import Refusal, new_id, number, stamp, text
from tests.support.alpaca_sim_routes import answer
from tradewarden.core.clock import WallClock

KEY, SECRET = "simulated-key-id", "simulated-key-secret"

# A fault's name: whether the request takes effect, and the status sent (None hangs up).
FAULTS = {
    "lost_request": (False, None),
    "lost_reply": (True, None),
    "stall": (True, None),  # says nothing until the client gives up
    "429": (False, 429),
    "500": (False, 500),
    "503": (False, 503),
    "504": (True, 504),
    "504_unsent": (False, 504),
    "garbage": (True, 200),
}


def locked(method):
    @wraps(method)
    def call(self, *args, **kwargs):
        with self.lock:
            return method(self, *args, **kwargs)

    return call


class AlpacaSim(Exchange):
    def __init__(self, clock=None, prices=None, *, cash=100_000, hours=None, port=0):
        super().__init__(clock or WallClock(), prices or {}, cash, hours)
        self.lock = threading.RLock()
        self.account_id, self.account_fields, self.clock_skew_secs = new_id(), {}, 0
        self.down, self.hidden = False, set()
        self.event_fate = lambda message: "send"
        self.on_request = lambda stage, request, body: None
        self.rewrite = lambda request, reply: reply
        self.requests = Counter()  # by method and first path segments, as "GET /v2/orders"
        self.posted = deque(maxlen=1000)  # the latest bodies of POST /v2/orders
        self.listeners, self.connections = [], set()
        self._faults, self._late_events = [], []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.sim = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            _hang_up(connection)

    @property
    def settings(self):
        return {
            "alpaca_api_key": KEY,
            "alpaca_api_secret": SECRET,
            "alpaca_trading_url": self.url,
            "tradewarden_alpaca_requests_per_minute": 1_000_000,
        }

    @property
    def env(self):
        return {name.upper(): str(value) for name, value in self.settings.items()}

    # The market and the account

    match = locked(Exchange.match)
    post = locked(Exchange.post)  # an activity, as in post("DIV", 12.5, symbol="SPY")

    @locked
    def set_price(self, symbol, price, gliding=False):
        """Jump to `price`. When gliding, orders on the way fill at their own prices."""
        self.prices[symbol] = number(price)
        self.match(gliding)

    @locked
    def play_bar(self, symbol, open, high, low, close):
        """Jump to the open, then glide to the low, the high and the close."""
        self.set_price(symbol, open)
        for price in (low, high, close):
            self.set_price(symbol, price, gliding=True)
        if self.price_source:
            del self.prices[symbol]

    @locked
    def fill(self, client_id, quantity=None, price=None):
        order = self.by_client_id[client_id]
        quantity, price = number(quantity or order.left), number(price or self.price(order.symbol))
        self.execute(order, quantity, price)

    @locked
    def place(self, symbol, side, qty=None, **fields):
        """An order that reaches the account some other way, as a person's does."""
        kind = "limit" if "limit_price" in fields else "market"
        usual = {"type": kind, "time_in_force": "gtc", "symbol": symbol, "side": side, "qty": qty}
        order = self.submit(usual | fields)
        self.match()
        return order

    @locked
    def give(self, symbol, quantity):
        """Change a position with no order and no activity."""
        self.add_position(symbol, number(quantity), self.price(symbol))

    @locked
    def split(self, symbol, new, old=1):
        self.apply_split(symbol, new, old)

    @locked
    def amend(self, order):
        """Replace an order with its like, as a person's change of price does."""
        self._replace(order, Decimal(1))
        return self.orders[order.replaced_by]

    @locked
    def post_crypto_fees(self):
        for symbol, fee in self.unposted_fees:
            price = text(self.price(symbol))
            self.post("CFEE", symbol=symbol.replace("/", ""), qty=text(-fee), price=price)
        self.unposted_fees.clear()

    @locked
    def placed(self):
        """Every order that was taken, oldest first, without legs and replacements."""
        return [o for o in self.orders.values() if not o.parent and not o.replaces]

    def position(self, symbol):
        return self.positions.get(symbol, Decimal(0))

    def wake_in(self, secs):
        timer = threading.Timer(secs, self.match)
        timer.daemon = True
        timer.start()

    # Faults

    @locked
    def fail(self, request, fault, times=1):
        """Meet the next requests that start with `request` with one of `FAULTS`."""
        assert fault in FAULTS
        self._faults += [(request, fault)] * times

    @locked
    def clear_faults(self):
        self._faults.clear()

    @locked
    def take_fault(self, request):
        self.requests["/".join(request.split("/")[:3])] += 1
        for entry in self._faults:
            if request.startswith(entry[0]):
                self._faults.remove(entry)
                return entry[1]
        return "503" if self.down else None

    @locked
    def serve(self, method, path, query, body):
        self.match()
        if method == "POST":
            self.posted.append(body)
        try:
            reply = self.rewrite(f"{method} {path}", answer(self, method, path, query, body))
        except Refusal as refusal:
            return refusal.status, refusal.body
        if method != "GET":
            self.match()
        return 204 if reply is None else 200, reply

    # The stream

    def emit(self, event, order, **extra):
        if not self.listeners:
            return
        data = {"event": event, "timestamp": stamp(self.instant()), "order": order.body(), **extra}
        message = {"stream": "trade_updates", "data": data}
        fate = self.event_fate(message)
        if fate == "late":
            self._late_events.append(message)
        for _ in range({"send": 1, "repeat": 2}.get(fate, 0)):
            self.send_event(message)

    @locked
    def send_event(self, message):
        """Send a JSON value, or bytes as they are."""
        for listener in self.listeners:
            listener.send_message(message)

    @locked
    def release_events(self):
        """Send the late events, newest first."""
        while self._late_events:
            self.send_event(self._late_events.pop())

    @locked
    def drop_streams(self):
        while self.listeners:
            _hang_up(self.listeners.pop().connection)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.sim = self.server.sim
        self.sim.connections.add(self.connection)
        with suppress(OSError):  # tests kill clients
            super().handle()
        self.sim.connections.discard(self.connection)

    def serve(self):
        sim, url = self.sim, urlsplit(self.path)
        if url.path == "/stream":
            return self.reply(503, b"") if sim.down else self.stream()
        size = int(self.headers.get("Content-Length", 0))
        if len(content := self.rfile.read(size)) < size:
            raise ConnectionResetError
        path, body = unquote(url.path), json.loads(content or "null")
        request = f"{self.command} {path}"
        if (self.headers["APCA-API-KEY-ID"], self.headers["APCA-API-SECRET-KEY"]) != (KEY, SECRET):
            return self.reply(401, Refusal(401, "access key verification failed").body)
        fault = sim.take_fault(request) or _as_fault(sim.on_request("received", request, body))
        if not fault or FAULTS[fault][0]:
            status, reply = sim.serve(self.command, path, dict(parse_qsl(url.query)), body)
            fault = _as_fault(sim.on_request("done", request, body)) or fault
        if fault:
            status, reply = FAULTS[fault][1], b"<html><body>Try again later</body></html>"
        if fault == "stall":
            self.rfile.read(1)
        if status is None:
            raise ConnectionResetError
        return self.reply(status, reply)

    do_GET = do_POST = do_DELETE = serve

    def reply(self, status, body):
        content = b"" if body is None else _encode(body)
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\n"
        self.wfile.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)

    def stream(self):
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", accept_key(self.headers["Sec-WebSocket-Key"]))
        self.end_headers()
        self.websocket, self.authorized, self.close_connection = Protocol(Side.SERVER), False, True
        try:
            while not self.websocket.close_rcvd and (data := self.rfile.read1(65536)):
                with self.sim.lock:
                    self.websocket.receive_data(data)
                    for frame in self.websocket.events_received():
                        if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
                            self.obey(json.loads(frame.data))
                    self.flush_frames()
        finally:
            with self.sim.lock, suppress(ValueError):
                self.sim.listeners.remove(self)

    def obey(self, message):
        data = message["data"]
        if message["action"] == "authenticate":
            self.authorized = (data["key_id"], data["secret_key"]) == (KEY, SECRET)
            status = "authorized" if self.authorized else "unauthorized"
            reply = {"status": status, "action": "authenticate"}
            self.send_message({"stream": "authorization", "data": reply})
        elif message["action"] == "listen" and self.authorized:
            self.sim.listeners.append(self)
            self.send_message({"stream": "listening", "data": data})

    def send_message(self, message):
        if not self.websocket.close_sent:
            self.websocket.send_binary(_encode(message))  # as the paper host does
            self.flush_frames()

    def flush_frames(self):
        with suppress(OSError):
            self.wfile.write(b"".join(self.websocket.data_to_send()))


def _as_fault(value):
    return value if isinstance(value, str) and value in FAULTS else None


def _encode(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()
