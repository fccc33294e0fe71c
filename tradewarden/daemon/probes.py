"""/metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from tradewarden.core.errors import InputError

Probe = Callable[[], tuple[bool, str]]  # whether it passes, and a word on why


class ProbeServer(ThreadingHTTPServer):
    """Serves on a thread of its own inside `with`. It never waits for the desk or the store."""

    def __init__(
        self, host: str, port: int, registry: CollectorRegistry, healthy: Probe, ready: Probe
    ) -> None:
        self.registry, self.probes = registry, {"/healthz": healthy, "/readyz": ready}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(
                f"cannot serve metrics on {host}:{port} ({error.strerror}); "
                "set TRADEWARDEN_METRICS_PORT to a free port, or to 0 for none"
            ) from None

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), name="probes", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ProbeServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            self._reply(HTTPStatus.OK, encode(self.server.registry), kind)
        elif probe := self.server.probes.get(path):
            passes, why = probe()
            status = HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE
            self._reply(status, f"{why}\n".encode())
        else:
            self._reply(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")

    def _reply(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is not worth a log line."""
