"""GET requests to one public service, within its rate limit and a time limit."""

import logging
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from tradewarden.core.errors import DataError
from tradewarden.core.text import redact, terminal_safe
from tradewarden.evidence.pace import SharedPace
from tradewarden.market.rate_limit import RateLimit

if TYPE_CHECKING:
    import httpx2

LARGEST_REPLY = 128 << 20
_ATTEMPTS = 3


class WebError(DataError):
    """A request failed. `status` is None when no reply came."""

    def __init__(self, service: str, status: int | None, detail: str) -> None:
        self.status = status
        self.detail = terminal_safe(redact(" ".join(detail[:2000].split())))[:200]
        outcome = f"answered HTTP {status}" if status else "did not answer"
        super().__init__(f"{service} {outcome}: {self.detail}")


class Web:
    def __init__(
        self,
        service: str,
        limit: RateLimit | SharedPace,
        timeout_secs: float,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._service, self._limit, self._timeout_secs = service, limit, timeout_secs
        self._headers = {name.encode(): value.encode() for name, value in (headers or {}).items()}

    def get(self, url: str, params: Mapping[str, str | int] | None = None) -> bytes:
        """The reply's body, or a `WebError`. A passing fault is tried again."""
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_passing),
            stop=tenacity.stop_after_attempt(_ATTEMPTS)
            | tenacity.stop_after_delay(self._timeout_secs),
            wait=tenacity.wait_exponential(multiplier=0.25),
            reraise=True,
        )
        return retrying(self._send, url, params)

    @cached_property
    def _client(self) -> "httpx2.Client":
        import httpx2

        logging.getLogger("httpx2").addFilter(_hide_keys)
        return httpx2.Client(
            headers=self._headers, timeout=self._timeout_secs, follow_redirects=True
        )

    def _send(self, url: str, params: Mapping[str, str | int] | None) -> bytes:
        import httpx2

        self._limit.acquire()
        deadline, body = time.monotonic() + self._timeout_secs, bytearray()
        try:
            with self._client.stream("GET", url, params=params) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > LARGEST_REPLY:
                        raise DataError(f"{self._service} sent over {LARGEST_REPLY >> 20} MB")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("the reply came too slowly")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise WebError(self._service, None, f"{type(error).__name__}: {error}") from None
        if reply.status_code != 200 or not body:
            detail = body.decode(errors="replace") or "with an empty body"
            raise WebError(self._service, reply.status_code, detail)
        return bytes(body)


def _is_passing(error: BaseException) -> bool:
    if not isinstance(error, WebError):
        return False
    return error.status is None or error.status == 429 or error.status >= 500


def _hide_keys(record: logging.LogRecord) -> bool:
    """The HTTP client logs each URL, and FRED's key travels in the URL."""
    record.msg, record.args = redact(record.getMessage()), None
    return True
