"""A model on loopback with no latency: three calls a run, and an order on every fifth bar."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

SYMBOL = {"symbol": "ZAAA"}
REASON = "The trend has turned. " * 10  # LumiBot wants 200 characters
_ids = count()


def next_calls(request: dict) -> list[tuple[str, dict]]:
    items = request["input"]
    done = sum(item.get("type") == "function_call_output" for item in items)
    if not any(tool.get("name") == "orders_submit_order" for tool in request["tools"]):
        return [[("market_last_price", SYMBOL)], [("account_positions", {})], []][done]
    if done == 0:
        return [("account_portfolio", {}), ("account_positions", {}), ("market_last_price", SYMBOL)]
    if done > 3:
        return []
    markers = re.findall(r"bar-number-(\d+)(-no-orders)?", json.dumps(items))
    bar, quiet = max((int(number), suffix) for number, suffix in markers)
    if quiet or bar % 5 != 2:
        return [("orders_open_orders", {})]
    side = "buy" if bar % 10 == 2 else "sell"
    order = {**SYMBOL, "side": side, "quantity": 10, "reason": REASON}
    return [("orders_submit_order", order)]


def reply(request: dict) -> dict:
    answer = {"type": "output_text", "text": "Done.", "annotations": []}
    # LumiBot has the model give a purpose with every call.
    extra = {"agent_purpose": "To decide."} if "agent_purpose" in str(request["tools"][0]) else {}
    output = [
        {"type": "function_call", "name": name, "arguments": json.dumps(arguments | extra)}
        | {"call_id": f"call_{next(_ids)}"}
        for name, arguments in next_calls(request)
    ] or [{"type": "message", "role": "assistant", "content": [answer]}]
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": request["model"],
        "output": [{"id": f"item_{next(_ids)}", "status": "completed", **item} for item in output],
        "usage": {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020},
    }


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.sizes = f"http://127.0.0.1:{self.server_port}/v1", []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.sizes.append(len(body))
        content = json.dumps(reply(json.loads(body))).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass
