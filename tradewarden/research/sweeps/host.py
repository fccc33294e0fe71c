"""The coordinator's side of a trial: it answers workers, and decides what is sent to them."""

import threading
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from tradewarden.agents.budget import Spend
from tradewarden.agents.replay_cache import REPLAY_FOLDER, ReplayCache
from tradewarden.app.data import open_source
from tradewarden.app.settings import Settings
from tradewarden.app.store import open_store
from tradewarden.core.errors import RunError
from tradewarden.core.text import redact
from tradewarden.market.calendar import load_calendar
from tradewarden.market.series import BarSeries, BarSource
from tradewarden.research.sweeps.worker import Load
from tradewarden.state.experiments import fingerprint
from tradewarden.state.store import Store

_Loaded = tuple[dict[str, str], dict[str, BarSeries]]  # digests by symbol, and series by digest


class Bars:
    """One view of the data for all of a sweep's trials. Safe to share between threads."""

    def __init__(self, spec: str | None, settings: Settings, symbols: Sequence[str]) -> None:
        self.calendar = load_calendar(settings.cache_dir)
        self._open = partial(open_source, spec, settings, self.calendar)
        self.source: BarSource = self._open(symbols)
        self._named = bool(symbols)
        self._loaded: dict[Load, _Loaded] = {}
        self._lock = threading.Lock()

    def symbols(self) -> list[str]:
        with self._lock:
            return self.source.symbols()

    def load(self, load: Load) -> _Loaded:
        with self._lock:
            if not self._named:  # a single file takes the name that `initialize` chose
                self.source, self._named = self._open(load.symbols), True
            if load not in self._loaded:
                found = self.source.load(*load).items()
                digests = {name: fingerprint([name, one.digest()]) for name, one in found}
                self._loaded[load] = digests, {digests[name]: one for name, one in found}
            return self._loaded[load]


class SweepSpend:
    """A sweep's counters in the store, so that a resumed sweep remembers what it has spent."""

    def __init__(self, settings: Settings, sweep_id: str) -> None:
        self._settings, self._prefix = settings, f"sweep/{sweep_id}/"
        self._store: Store | None = None
        self._lock = threading.Lock()

    def total(self, counter: str) -> Decimal:
        return self._opened().total(self._prefix + counter)

    def add(self, counter: str, amount: Decimal) -> object:
        return self._opened().add(self._prefix + counter, amount)

    @property
    def used(self) -> bool:
        return self._store is not None

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def _opened(self) -> Store:
        with self._lock:
            self._store = self._store or open_store(self._settings, "research")
            return self._store


class Host:
    def __init__(self, bars: Bars, spend: Spend, settings: Settings) -> None:
        self._bars, self._spend = bars, spend
        self._replay = ReplayCache(settings.cache_dir / REPLAY_FOLDER)

    def answer(self, request: Any) -> Any:
        match request:
            case ("symbols",):
                return self._bars.symbols()
            case ("bars", load, held):
                digests, series = self._bars.load(load)
                return digests, {digest: series[digest] for digest in series.keys() - held}
            case ("total", counter):
                return self._spend.total(counter)
            case ("add", counter, amount):
                return self._spend.add(counter, amount)
            case ("recall", group, key, failures):
                return self._replay.get(group, key, failures=failures)
            case ("record", group, key, content):
                return self._replay.put(group, key, content)
            case ("record_failure", group, key, content):
                return self._replay.put_failure(group, key, content)
        raise RunError(f"a worker made an unknown request, {request[0]!r}")


def shared_settings(settings: Settings, *, local: bool) -> dict[str, Any]:
    """The settings that make a worker behave as this process would.

    Secrets stay here. Another machine also keeps its own folders and addresses, so that its keys
    go only where its owner sends them.
    """
    shared = {}
    for name, field in Settings.model_fields.items():
        value = getattr(settings, name)
        secret = "SecretStr" in str(field.annotation) or redact(str(value)) != str(value)
        place = name.endswith("_url") or "Path" in str(field.annotation)
        unset = value is None and name != "tradewarden_model"
        if not (secret or unset or (place and not local)):
            shared[name] = value.expanduser().resolve() if isinstance(value, Path) else value
    return shared
