"""alpaca-py's REST client, made safe to trade through.

As shipped it has no timeout, and it repeats any request after a 429 or a 504, orders included.
Here every request has a timeout and a turn in the rate limit, and a POST is sent exactly once.
Importing this module loads alpaca-py, so import it only on the paths that use it.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import requests
import tenacity
from alpaca.common.exceptions import APIError
from alpaca.common.rest import RESTClient

from tradewarden.core.errors import RunError
from tradewarden.core.text import redact, register_secret, terminal_safe
from tradewarden.market.rate_limit import RateLimit

DATA_URL = "https://data.alpaca.markets"
REQUESTS_PER_MINUTE = 190  # Alpaca allows 200 on each host; the rest is for operator commands

_CONNECT_TIMEOUT_SECS = 3.05
_LONGEST_MESSAGE = 300


class AlpacaError(RunError):
    """A request failed. `status` is the HTTP status, or None when no usable reply came."""

    def __init__(self, request: str, status: int | None, message: str) -> None:
        self.status = status
        self.message = terminal_safe(redact(message))[:_LONGEST_MESSAGE]
        outcome = f"HTTP {status}" if status else "no usable reply"
        super().__init__(f"Alpaca {request}: {outcome}: {self.message}")

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in (408, 429) or self.status >= 500


class _Client(RESTClient):
    def __init__(self, url: str, key: str, secret: str, timeout_secs: float) -> None:
        super().__init__(url.rstrip("/"), key, secret, raw_data=True)
        self._retry = 0  # the constructor ignores `retry_attempts=0`
        self._timeout = (min(_CONNECT_TIMEOUT_SECS, timeout_secs), timeout_secs)

    def _one_request(self, method: str, url: str, opts: dict[str, Any], retry: int) -> Any:
        return super()._one_request(method, url, {**opts, "timeout": self._timeout}, retry)


class AlpacaHttp:
    """One Alpaca host. Replies are plain JSON values, and every failure is an `AlpacaError`.

    Paths start with their version, as in "/v2/account" or "/v1beta1/news". A parameter whose
    value is None is left out.
    """

    def __init__(
        self,
        url: str,
        key: str,
        secret: str,
        *,
        limit: RateLimit | None = None,
        timeout_secs: float = 10,
        attempts: int = 3,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        register_secret(key)
        register_secret(secret)
        self._client = _Client(url, key, secret, timeout_secs)
        self._limit = limit or RateLimit(REQUESTS_PER_MINUTE)
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, AlpacaError) and e.transient),
            stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_after_delay(timeout_secs),
            wait=tenacity.wait_exponential(multiplier=0.25, max=4) + tenacity.wait_random(0, 0.1),
            sleep=sleep,
            reraise=True,
        )

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        """Read, trying again after a transient failure."""
        return self._retrying(self._send, "GET", path, params)

    def delete(self, path: str) -> None:
        """Delete, trying again after a transient failure: a second cancel changes nothing."""
        self._retrying(self._send, "DELETE", path, None)

    def post(self, path: str, body: Mapping[str, Any]) -> Any:
        """Send once. After a transient failure the outcome is unknown."""
        return self._send("POST", path, body)

    def close(self) -> None:
        self._client._session.close()

    def _send(self, method: str, path: str, data: Mapping[str, Any] | None) -> Any:
        version, _, rest = path.lstrip("/").partition("/")
        request = f"{method} {path}"
        self._limit.acquire()
        try:
            reply = self._client._request(method, f"/{rest}", dict(data or {}), api_version=version)
        except APIError as error:
            raise AlpacaError(request, error.status_code, _message_of(error)) from None
        except requests.RequestException as error:
            raise AlpacaError(request, None, f"{type(error).__name__}: {error}") from None
        if reply is None and method != "DELETE":
            raise AlpacaError(request, None, "the reply was empty")
        return reply


def _message_of(error: APIError) -> str:
    try:
        return str(error.message)
    except (ValueError, KeyError, TypeError):  # a proxy's page, not Alpaca's JSON
        return " ".join(str(error).split())
