"""A scripted model on loopback that speaks both Responses and Chat Completions.

A script is a list of moves, one for each request in turn, or a function of the `Request`. The
function may be a generator, which is given each call's result:

    def script(request):
        quote = yield call("market_last_price", symbol="SPY")
        return f"{request.context['symbol']} is at {quote['price']}"

    with ModelServer(script) as server:
        ...  # run with server.env, then look at server.requests

A move is text, a dict (sent as JSON text), a `call`, a list of calls, a `Reply` or a `Failure`.
"""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tradewarden.agents.stand_in import call, calls_in, next_move

__all__ = ["API_KEY", "Failure", "ModelServer", "Reply", "Request", "call"]

API_KEY = "scripted-key-0123456789"


@dataclass
class Reply:
    """A move with more control over how it is sent."""

    move: object = ""
    reasoning: str = ""
    cut_off: bool = False
    delay_secs: float = 0
    input_tokens: int | None = None  # by default, a quarter of the request's bytes
    output_tokens: int = 20
    call_extras: dict = field(default_factory=dict)  # provider fields on each tool call


@dataclass
class Failure:
    """An HTTP reply exactly as given."""

    status: int = 500
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})


def _loaded(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


class Request:
    """One request, read the same way whichever API it came through."""

    def __init__(self, path, headers, raw):
        self.path, self.headers, self.raw = path, headers, raw
        self.body = json.loads(raw)
        self.api = "responses" if path.endswith("/responses") else "chat"
        self.model = self.body["model"]
        self.tools = {
            (spec := tool.get("function", tool))["name"]: spec
            for tool in self.body.get("tools", [])
        }
        if self.api == "responses":
            self.system, self.messages = self.body["instructions"], self.body["input"]
        else:
            self.system, self.messages = (
                self.body["messages"][0]["content"],
                self.body["messages"][1:],
            )
        self.prompt = self.messages[0]["content"]
        self.steps = []  # for each earlier reply, the results of its calls
        from_model = False
        for message in self.messages[1:]:
            if message.get("role") == "tool" or message.get("type") == "function_call_output":
                self.steps[-1].append(_loaded(message.get("content") or message["output"]))
            elif message.get("role") == "user":
                said = _loaded(message["content"])
                in_json_format = isinstance(said, dict) and "results" in said
                self.steps[-1] += (
                    [r["result"] for r in said["results"]] if in_json_format else [said]
                )
            else:
                if not from_model:
                    self.steps.append([])
                from_model = True
                continue
            from_model = False

    @property
    def results(self):
        """Every tool result so far, parsed."""
        return [result for step in self.steps for result in step]

    @property
    def state(self):
        """A trading agent's turn: time, cash, equity, positions, prices, context and so on."""
        return json.loads(self.prompt.rpartition("\n")[2])

    @property
    def context(self):
        return self.state.get("context")


class ModelServer:
    def __init__(self, script):
        self.script = script
        self.requests = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {
            "OPENAI_API_KEY": API_KEY,
            "OPENAI_BASE_URL": self.url,
            "LOCAL_MODEL_URL": self.url,
        }
        self.settings = {name.lower(): value for name, value in self.env.items()}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request):
        with self._lock:
            turn = len(self.requests)
            self.requests.append(request)
        if callable(self.script):
            return next_move(self.script(request), request.steps)
        if turn >= len(self.script):
            return Failure(400, {"error": {"message": f"the script has no move {turn + 1}"}})
        return self.script[turn]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        request = Request(self.path, self.headers, raw)
        try:
            move = self.server.owner.answer(request)
        except Exception as error:
            move = Failure(400, {"error": {"message": f"the script raised {error!r}"}})
        if not isinstance(move, Failure):
            reply = move if isinstance(move, Reply) else Reply(move)
            time.sleep(reply.delay_secs)
            move = Failure(200, _body(request, reply), {})
        content = move.body if isinstance(move.body, bytes) else json.dumps(move.body).encode()
        self.send_response(move.status)
        headers = {"content-type": "application/json", "content-length": len(content)}
        for name, value in (headers | move.headers).items():
            self.send_header(name, str(value))
        try:
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            self.close_connection = True  # the client gave up waiting

    def log_message(self, *_):
        pass


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _body(request, reply):
    calls = [
        (f"call_{uuid.uuid4().hex[:12]}", {"name": c.name, "arguments": _as_text(c.arguments)})
        for c in calls_in(reply.move)
    ]
    text = None if calls else _as_text(reply.move)
    read = len(request.raw) // 4 if reply.input_tokens is None else reply.input_tokens
    if request.api == "chat":
        message = {"role": "assistant", "content": text}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": function, **reply.call_extras}
                for id, function in calls
            ]
        finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
        return {
            "object": "chat.completion",
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": read, "completion_tokens": reply.output_tokens},
        }
    output = [
        {"type": "function_call", "call_id": id, **function, **reply.call_extras}
        for id, function in calls
    ] or [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    ]
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.insert(0, {"type": "reasoning", "summary": summary, "encrypted_content": "sealed"})
    return {
        "object": "response",
        "model": request.model,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": output,
        "usage": {"input_tokens": read, "output_tokens": reply.output_tokens},
    }
