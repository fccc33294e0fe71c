"""Sending a request through the `openai` SDK. This is the one layer that retries."""

import random
import threading
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from tradewarden.agents.encoding import safe_text, shorten
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.providers import Provider
from tradewarden.agents.threads import seconds_left

if TYPE_CHECKING:
    from openai import OpenAI
    from tenacity import RetryCallState

ATTEMPTS = 4
_CONNECT_SECS = 10
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_NO_CREDIT = ("insufficient_quota", "credit balance")
_BAD_KEY = ("api key not valid", "valid api key", "incorrect api key")  # some answer with a 400


class _PassingFault(RunFailure):
    def __init__(self, message: str, retry_after: str = "") -> None:
        super().__init__("model_unavailable", message)
        in_seconds = retry_after.replace(".", "", 1).isdecimal()  # it may also be a date
        self.pause_secs = float(retry_after) if in_seconds else None


class Client:
    """One provider's host. The SDK is imported by the first request, so a replay never loads it."""

    def __init__(self, provider: Provider, url: str, key: str | None) -> None:
        self._provider, self._url, self._key = provider, url, key
        self._sdk: OpenAI | None = None
        self._lock = threading.Lock()

    @property
    def other_host(self) -> str:
        """The host that answers, unless it is the provider's own: for `local/`, this machine."""
        own = (urlsplit(self._provider.url).hostname,) if self._provider.url else _THIS_MACHINE
        host = urlsplit(self._url).hostname or ""
        return "" if host in own else host

    def post(self, path: str, body: bytes, deadline: float) -> dict[str, Any]:
        """The reply's JSON, or `RunFailure`."""
        from tenacity import (
            Retrying,
            retry_if_exception_type,
            stop_after_attempt,
            stop_before_delay,
        )

        retrying = Retrying(
            retry=retry_if_exception_type(_PassingFault),
            wait=_pause,
            stop=stop_after_attempt(ATTEMPTS) | stop_before_delay(seconds_left(deadline)),
            reraise=True,
        )
        return retrying(self._post_once, path, body, deadline)

    def close(self) -> None:
        if self._sdk is not None:
            self._sdk.close()

    def _opened(self) -> "OpenAI":
        from openai import OpenAI

        with self._lock:
            if self._sdk is None:
                self._sdk = OpenAI(api_key=self._key or "none", base_url=self._url, max_retries=0)
                if self._provider.name != "openai":
                    self._sdk.organization = self._sdk.project = None
            return self._sdk

    def _post_once(self, path: str, body: bytes, deadline: float) -> dict[str, Any]:
        import httpx2
        import openai

        sdk, left = self._opened(), max(seconds_left(deadline), 0) + 1
        try:
            # Bytes in and out: the SDK's typed methods cost more than all the rest of a step.
            response = sdk.post(
                path,
                cast_to=httpx2.Response,
                content=body,
                options={
                    "timeout": httpx2.Timeout(left, connect=min(left, _CONNECT_SECS)),
                    "security": {"bearer_auth": True},
                },
            )
        except openai.APIStatusError as error:
            reply = error.response
            raise self._fault(
                reply.status_code, reply.text, reply.headers.get("retry-after", "")
            ) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            raise _PassingFault(safe_text(f"no answer from {self._url}: {cause}")) from None
        try:
            decoded = msgspec.json.decode(response.content, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            start = shorten(safe_text(response.text), 100)
            raise RunFailure("unreadable_answer", f"the reply is not JSON: {start}") from None
        if fault := decoded.get("error"):  # an error inside a 200
            code = fault.get("code") if isinstance(fault, dict) else None
            raise self._fault(code if isinstance(code, int) else 500, response.text)
        return decoded

    def _fault(self, status: int, text: str, retry_after: str = "") -> RunFailure:
        said = f"{self._provider.name} answered {status}: {shorten(safe_text(text), 400)}"
        lowered = text.lower()
        if status == 402 or any(words in lowered for words in _NO_CREDIT):
            return RunFailure("no_credit", f"the account has no credit; {said}")
        if status == 401 or (status in (400, 403) and any(w in lowered for w in _BAD_KEY)):
            return RunFailure("bad_key", f"{self._provider.key_variables[0]} was refused; {said}")
        if status in (408, 409, 429) or status >= 500:
            return _PassingFault(said, retry_after)
        if status == 404 and not urlsplit(self._url).path.strip("/"):
            return RunFailure("model_error", f"the model's URL should end in /v1; {said}")
        return RunFailure("model_error", said)


def _pause(state: "RetryCallState") -> float:
    fault = state.outcome.exception() if state.outcome else None
    if isinstance(fault, _PassingFault) and fault.pause_secs is not None:
        return fault.pause_secs
    return 0.25 * 2.0**state.attempt_number * random.uniform(1, 1.5)
