"""The `trade_updates` websocket, on a thread of its own.

An event says that an order has changed, and the order is then read over REST. So a repeated, late
or malformed event can book nothing wrong, and a missing one only costs time.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tradewarden.core.text import redact

log = logging.getLogger(__name__)

_PING = {"ping_interval": 10, "ping_timeout": 20, "close_timeout": 1, "max_queue": 1024}


class TradeUpdates:
    """Calls `on_change` for each event, and on each connection, since none is ever replayed."""

    def __init__(self, url: str, key: str, secret: str, on_change: Callable[[], None]) -> None:
        self._address, self._on_change = (url, key, secret), on_change
        self._client: Any = None
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._listen())
        self._thread = threading.Thread(target=self._run, name="trade-updates", daemon=True)
        self._thread.start()

    @property
    def connected(self) -> bool:
        return bool(self._client and self._client._running)

    def close(self) -> None:
        with suppress(RuntimeError):  # the loop has ended already
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(timeout=3)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception:
            log.exception("the trade stream ended; fills are still found by polling")
        finally:
            self._loop.close()

    async def _listen(self) -> None:
        from alpaca.trading.stream import TradingStream  # loads pandas, so it waits until here

        url, key, secret = self._address
        client: Any = TradingStream(
            key, secret, raw_data=True, url_override=url, websocket_params=_PING
        )
        self._client = client
        client.subscribe_trade_updates(self._receive)
        client._dispatch = self._receive  # to hear "listening" as well as the events
        try:
            await client._run_forever()
        finally:
            await client.close()

    async def _receive(self, message: dict[str, Any]) -> None:
        if message.get("stream") == "trade_updates":
            data = message.get("data")
            if not (isinstance(data, dict) and isinstance(data.get("order"), dict)):
                log.warning("malformed trade update", extra={"update": redact(str(data))[:300]})
        elif message.get("stream") != "listening":
            return
        self._on_change()
