"""The console's web application, and a server for it on loopback."""

import socket
import threading
import time
from collections.abc import Sequence
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from tradewarden.console.access import Guard
from tradewarden.console.pages import Section, show
from tradewarden.core.errors import InputError, TradewardenError
from tradewarden.report import pages
from tradewarden.report.figures import excerpt

HOST = "127.0.0.1"


def make_app(sections: Sequence[Section], token: str) -> FastAPI:
    """Every route of every section is behind the token."""
    app, guard = FastAPI(openapi_url=None), Guard(token)
    app.middleware("http")(guard)
    app.post("/session")(guard.sign_in)
    app.state.links = [link for section in sections for link in section.links]
    for section in sections:
        app.include_router(section.routes)
    if (first := app.state.links[0][1]) != "/":
        app.get("/")(lambda: RedirectResponse(first))
    for kind in (TradewardenError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status = 422
        message = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    else:
        status, message = 409 if isinstance(error, InputError) else 503, excerpt(str(error))
    if request.method != "GET":
        return JSONResponse({"message": message}, status)
    body = [pages.card("", pages.empty(message))]
    response = show(request, "console.html", "This page cannot be shown", facts=(), body=body)
    response.status_code = status
    return response


def sign_in_link(port: int, token: str) -> str:
    """The token is in the fragment, which a browser sends to no server."""
    return f"http://{HOST}:{port}/#token={quote(token, safe='')}"


class ConsoleServer:
    """Listens from the moment that it is made, and answers from `start` until `stop`."""

    def __init__(self, app: FastAPI, port: int) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(
                f"the console cannot listen on port {port}: {error.strerror}. "
                "Choose another with TRADEWARDEN_CONSOLE_PORT"
            ) from None
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), name="console", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def wait(self) -> None:
        """Polls, because once Polars is imported Ctrl-C no longer interrupts a plain `join`."""
        while self._thread.is_alive():
            time.sleep(0.2)

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(5)
        self._socket.close()
