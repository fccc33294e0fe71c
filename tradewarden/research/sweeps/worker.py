"""One trial, on a worker. Bars, recorded answers and the budget are all the coordinator's."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tradewarden.agents.replay_cache import ReplayCache
from tradewarden.app.backtest import run_backtest
from tradewarden.app.experiments import Entry, backtest_entry
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings, load_settings
from tradewarden.app.wiring import RunContext
from tradewarden.backtest.results import BacktestResult
from tradewarden.core.errors import InputError, RunError, TradewardenError
from tradewarden.core.text import redact
from tradewarden.market.series import BarSeries, Floats
from tradewarden.research.executors.protocol import Ask
from tradewarden.research.sweeps.bundle import Bundle, policy_file
from tradewarden.state.experiments import fingerprint

IN_TRIAL = ContextVar("in_trial", default=False)
# Kept from one trial to the next.
_series_by_digest: dict[str, BarSeries] = {}
_settings_by_batch: dict[str, Settings] = {}


@dataclass(frozen=True, slots=True)
class Job:
    bundle: Bundle
    options: RunOptions
    settings: dict[str, Any]  # no secret is among them
    policy: str | None  # the operator's file
    source_name: str
    synthetic: bool
    report: bool = False  # make a tear sheet, which needs the backtest logged first
    batch: str = field(default_factory=lambda: os.urandom(6).hex())  # shared by a sweep's trials


class Load(NamedTuple):
    """The arguments of `BarSource.load`."""

    symbols: tuple[str, ...]
    seconds: int
    start: date | None
    end: date | None


class Detail(msgspec.Struct, frozen=True):
    """What the log keeps of a trial beyond its summary."""

    equity: bytes
    days: list[int]  # the instant of each close
    decisions: list[tuple[int, str]]  # when, and which symbols were bought and sold
    loads: list[tuple[Load, str]]  # with a fingerprint of what each returned
    page: str = ""

    @property
    def curve(self) -> Floats:
        return np.frombuffer(self.equity)


Finished = tuple[Entry, Detail]


def run_trial(job: Job, ask: Ask) -> Finished:
    """Raises `InputError` or `RunError`, with none of this machine's secrets in it."""
    token, search_path = IN_TRIAL.set(True), sys.path[:]
    try:
        with tempfile.TemporaryDirectory(prefix="tradewarden-trial-") as scratch:
            return _run(job, ask, Path(scratch))
    except TradewardenError as error:
        raise (InputError if error.exit_code == 2 else RunError)(redact(str(error))) from None
    except Exception as error:
        raise RunError(redact(f"{type(error).__name__}: {error}")) from None
    finally:
        IN_TRIAL.reset(token)
        sys.path[:] = search_path


def _run(job: Job, ask: Ask, scratch: Path) -> Finished:
    policy = policy_file(job.policy, scratch)
    options = replace(job.options, out=scratch / "results", report=job.report, risk_file=policy)
    source, entries = _RemoteSource(job, ask), []

    def keep(_: object, __: object, *outcome: Any) -> dict[str, Any]:
        entries.append(backtest_entry(job.options, *outcome))
        return dict(ask(("log", entries[0]))) if job.report else {}

    def share_replay(context: RunContext) -> None:
        context.replay_cache = _RemoteReplay(ask)

    result = run_backtest(
        job.bundle.load(scratch),
        options,
        _settings(job),
        source=source,
        spend=_RemoteSpend(ask),
        log=keep,
        prepare=share_replay,
    )
    source.forget_the_rest()
    if result.summary["agent_runs"]:
        entries[0].experiment.results["doubts"] = list(_doubts(result))
    decided: dict[int, set[str]] = {}
    for order in result.orders:
        if not order.parent_id:
            moment = order.bar or order.time
            decided.setdefault(moment, set()).add(f"{order.request.side} {order.request.symbol}")
    decisions = [(moment, fingerprint(sorted(what))[:8]) for moment, what in decided.items()]
    page = (result.folder / "tearsheet.html").read_text("utf-8") if job.report else ""
    detail = Detail(result.equity.tobytes(), result.times.tolist(), decisions, source.loads, page)
    return entries[0], detail


def _settings(job: Job) -> Settings:
    """Reading them takes as long as a short trial."""
    if job.batch not in _settings_by_batch:
        _settings_by_batch.clear()
        _settings_by_batch[job.batch] = load_settings(**job.settings)
    return _settings_by_batch[job.batch]


def _doubts(result: BacktestResult) -> Iterator[dict[str, str]]:
    """All that its tear sheet would raise, such as that a model may remember the window."""
    from tradewarden.report.doubts import doubts_of
    from tradewarden.report.folder import RunFolder

    codes = {doubt["text"]: doubt["code"] for doubt in result.summary["doubts"]}
    for text in doubts_of(RunFolder(result.folder)):
        wording = re.sub(r"[\d\W]", "", text)[:40]  # the same for doubts that differ in figures
        yield {"code": codes.get(text, wording), "text": text}


class _RemoteSource:
    def __init__(self, job: Job, ask: Ask) -> None:
        self.name, self.synthetic, self._ask = job.source_name, job.synthetic, ask
        self.loads: list[tuple[Load, str]] = []
        self._used: set[str] = set()

    def symbols(self) -> list[str]:
        return list(self._ask(("symbols",)))

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        load = Load(tuple(symbols), seconds, start, end)
        digests, missing = self._ask(("bars", load, set(_series_by_digest)))
        _series_by_digest.update(missing)
        self._used.update(digests.values())
        self.loads.append((load, fingerprint(digests)))
        return {symbol: _series_by_digest[digest] for symbol, digest in digests.items()}

    def forget_the_rest(self) -> None:
        for digest in _series_by_digest.keys() - self._used:
            del _series_by_digest[digest]


class _RemoteSpend:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def total(self, counter: str) -> Decimal:
        return Decimal(self._ask(("total", counter)))

    def add(self, counter: str, amount: Decimal) -> None:
        self._ask(("add", counter, amount))


class _RemoteReplay(ReplayCache):
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def get(self, group: str, key: str, *, failures: bool) -> bytes | None:
        content: bytes | None = self._ask(("recall", group, key, failures))
        return content

    def put(self, group: str, key: str, content: bytes) -> bytes:
        return bytes(self._ask(("record", group, key, content)))

    def put_failure(self, group: str, key: str, content: bytes) -> None:
        self._ask(("record_failure", group, key, content))
