"""Who may read the console, and who may act through it.

A browser sends a loopback cookie to every port, so the cookie only lets its holder read. Every
other request carries the token in a header, which no other site can make a browser send.
"""

import hmac
import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from tradewarden.console.pages import render
from tradewarden.core.errors import InputError
from tradewarden.core.text import register_secret

SHORTEST_TOKEN = 16

_HOSTS = frozenset({"127.0.0.1", "localhost"})  # any other name may be DNS rebinding
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def stored_token(path: Path) -> str:
    """The token in `path`, made on first use and readable by its owner alone."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.link(draft.name, path)  # the first of two that start together wins
    token = path.read_text().strip()
    if len(token) < SHORTEST_TOKEN:
        raise InputError(f"the console token in {path} is too short; delete it to get a new one")
    register_secret(token)
    return token


class Guard:
    """Middleware in front of every route."""

    def __init__(self, token: str) -> None:
        if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
            raise InputError(f"the console token needs {SHORTEST_TOKEN} or more ASCII characters")
        self._authorization = f"Bearer {token}"
        self._pass = hmac.digest(token.encode(), b"read", "sha256").hex()
        self._cookie = f"tradewarden-{hmac.digest(token.encode(), b'name', 'sha256').hex()[:8]}"

    async def __call__(
        self, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = self._refusal(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    def sign_in(self) -> Response:
        response = Response(status_code=204)
        response.set_cookie(self._cookie, self._pass, httponly=True, samesite="strict")
        return response

    def _refusal(self, request: Request) -> Response | None:
        host, reading = request.headers.get("host", ""), request.method in ("GET", "HEAD")
        if host.partition(":")[0] not in _HOSTS:
            return _refuse(403, "Open the console at 127.0.0.1 or localhost.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refuse(403, "Requests from other sites are refused.")
        if _same(request.headers.get("authorization", ""), self._authorization):
            return None
        if not reading:
            return _refuse(401, "That is not this console's token.")
        if _same(request.cookies.get(self._cookie, ""), self._pass):
            return None
        return HTMLResponse(render("sign_in.html", title="Sign in", links=()), 401)


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _refuse(status: int, message: str) -> Response:
    return JSONResponse({"message": message}, status)
