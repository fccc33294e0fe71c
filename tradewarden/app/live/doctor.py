"""Checking what a paper or live run depends on. Nothing here trades."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Literal

from msgspec import Struct

from tradewarden.agents.conversation import Conversation
from tradewarden.app.agents import open_model
from tradewarden.app.data import VENDORS, open_quotes, open_source
from tradewarden.app.live.alpaca import open_alpaca, trading_url
from tradewarden.app.live.deployment import (
    LEADER,
    Deployment,
    StoreTaken,
    is_pinned,
    load,
    require_owner,
    space_of,
)
from tradewarden.app.live.desk import live_data
from tradewarden.app.loading import label_of, load_strategy
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import Settings
from tradewarden.app.store import open_store
from tradewarden.app.wiring import create_strategy, operator_limits
from tradewarden.core.clock import DAY, WallClock
from tradewarden.core.errors import InputError, TradewardenError
from tradewarden.core.text import redact
from tradewarden.market.calendar import load_calendar
from tradewarden.report.figures import count, money
from tradewarden.risk.policy import LIVE_KEYS, parse_limits
from tradewarden.state.journal import journal_length
from tradewarden.state.store import Put

Result = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Result, str]

_MODEL_SECS = 60
_DRIFT_WARNING_SECS, _DRIFT_FAILURE_SECS = 2, 30
_FIX_LIVE_KEYS = "put the live account's ALPACA_API_KEY and ALPACA_API_SECRET in .env"
_FIX_PAPER_KEYS = (
    "put the paper account's ALPACA_API_KEY and ALPACA_API_SECRET in .env, or use --broker paper"
)
_FIX_REDIS = (
    "start Redis at REDIS_URL with `appendonly yes`, `appendfsync always` and "
    "`maxmemory-policy noeviction`"
)
_FIX_SQLITE = "let this user write to TRADEWARDEN_HOME, on a local disk with free space"


class Check(Struct, frozen=True):
    name: str
    result: Result
    detail: str
    fix: str = ""


class Doctor:
    def __init__(self, options: RunOptions, settings: Settings) -> None:
        self._options, self._settings, self._clock = options, settings, WallClock()
        self._space = space_of(options.mode, options.broker)
        self._symbols, self._label = list(options.symbols), ""
        self._live = self._space == "live"
        self._has_alpaca = self._has_store = False  # known once the local checks have run

    def examine(self) -> list[Check]:
        strategy = _run("strategy", self._strategy, "correct the file or the options")
        policy = _run("policy", self._policy, "`tradewarden init` writes a risk.toml for --risk")
        keys = _run("keys", self._keys, _FIX_LIVE_KEYS if self._live else _FIX_PAPER_KEYS)
        store = _run("store", self._store, _FIX_REDIS if self._settings.redis_url else _FIX_SQLITE)
        self._has_alpaca = keys.result == "ok"
        self._has_store = store.result != "failed"
        remote = [
            ("broker", self._broker, "check the keys, ALPACA_TRADING_URL and the network"),
            ("clock", self._drift, "synchronise this machine, as with `timedatectl set-ntp true`"),
            ("data", self._data, "check the symbols, --data, its keys and the network"),
            ("model", self._model, "check --model, its provider's key and URL, and the credit"),
            ("alerts", self._alerts, "set TRADEWARDEN_ALERT_URLS to hear of trouble"),
        ]
        with ThreadPoolExecutor() as pool:
            return [strategy, policy, keys, store, *pool.map(lambda check: _run(*check), remote)]

    def _strategy(self) -> Finding:
        if self._options.strategy is None:
            return "skipped", "pass --strategy to check one, and its symbols"
        strategy = create_strategy(load_strategy(self._options.strategy), self._options)
        parse_limits(strategy.risk, f"{type(strategy).__name__}.risk")
        self._symbols, self._label = list(strategy.symbols), label_of(type(strategy))
        return "ok", f"{type(strategy).__name__} loads, with {count(len(self._symbols), 'symbol')}"

    def _policy(self) -> Finding:
        limits = operator_limits(self._options)
        if missing := [key for key in LIVE_KEYS if limits.get(key) is None]:
            return "warning", f"live mode would also need {', '.join(missing)}"
        return "ok", f"{self._options.risk_file} sets what live mode needs"

    def _keys(self) -> Finding:
        if self._options.broker == "paper":
            return "skipped", "the built-in broker needs none"
        self._settings.alpaca_keys()
        return "ok", f"set, for {trading_url(self._settings, live=self._live)}"

    def _store(self) -> Finding:
        with open_store(self._settings, self._space) as store:
            store.commit(Put("doctor", "probe", b""))
            store.commit(Put("doctor", "probe", None))
            told = f"{store.location} is writable"
            if deployment := load(store, Deployment):
                if self._label:
                    require_owner(store, deployment, self._label, self._settings)
                leader = store.holder(LEADER)
                told += f"; {deployment.strategy} has {count(journal_length(store), 'event')} there"
                told += f", and {leader.holder} leads" if leader else ""
            if risk := store.weakness():
                return "warning", f"{told}, but {risk}"
        return "ok", told

    def _broker(self) -> Finding:
        if not self._has_alpaca:
            return "skipped", "Alpaca is not in use, or has no keys"
        alpaca = open_alpaca(self._settings, live=self._live, clock=self._clock)
        with closing(alpaca):
            account, found = alpaca.account(), alpaca.account_id()
            untradable = [name for name in self._symbols if not alpaca.asset(name).tradable]
        if account.blocked:
            return "failed", account.blocked
        if untradable:
            return "failed", f"Alpaca does not trade {', '.join(untradable)}"
        if self._has_store:
            with open_store(self._settings, self._space) as store:
                is_pinned(store, found)
        return "ok", f"equity {money(account.equity)}, cash {money(account.cash)}"

    def _drift(self) -> Finding:
        if not self._has_alpaca:
            return "skipped", "there is no broker's clock to compare with"
        alpaca = open_alpaca(self._settings, live=self._live, clock=self._clock)
        with closing(alpaca):
            asked = self._clock.now
            try:
                theirs = alpaca.market_clock().now
            except TradewardenError:
                return "skipped", "the broker did not tell its time"
        # The broker read its clock at some time between our question and its answer.
        ahead = min(max(theirs, asked), self._clock.now) - theirs
        if abs(ahead) <= _DRIFT_WARNING_SECS:
            return "ok", f"within {_DRIFT_WARNING_SECS} s of the broker's"
        told = f"{abs(ahead)} s {'ahead of' if ahead > 0 else 'behind'} the broker's"
        return "failed" if abs(ahead) >= _DRIFT_FAILURE_SECS else "warning", told

    def _data(self) -> Finding:
        settings, symbols, clock = self._settings, self._symbols or ["SPY"], self._clock
        spec, calendar = live_data(self._options, settings), load_calendar(settings.cache_dir)
        source = open_source(spec, settings, calendar, symbols, clock=clock)
        loaded = source.load(symbols, DAY, None, None)
        if empty := [name for name, series in loaded.items() if not len(series.starts)]:
            return "failed", f"{spec} has no bars for {', '.join(empty)}"
        if spec not in VENDORS:
            return "warning", f"{spec} has bars, but no fresh prices"
        feed = open_quotes(spec, settings, clock, symbols)
        if unpriced := [name for name in symbols if feed.latest(name) is None]:
            return "failed", f"{spec} has no last price for {', '.join(unpriced)}"
        return "ok", f"{spec} has bars and a last price for {count(len(symbols), 'symbol')}"

    def _model(self) -> Finding:
        try:
            model = open_model(self._settings, self._options.model)
        except InputError as error:
            if self._options.model or self._settings.tradewarden_model:
                raise
            return "warning", f"only a strategy with no agents can run: {error}"
        with closing(model):
            request = model.encode(Conversation("This is a connection test.", "Say OK."), [])
            step = model.send(request, time.monotonic() + _MODEL_SECS)
        if step.error:
            return "failed", f"{model.name}: {step.error}"
        return "ok", f"{model.name} answered"

    def _alerts(self) -> Finding:
        if self._settings.tradewarden_alert_urls is None:
            return "warning", "none are set, so trouble reaches only the log"
        return "ok", "TRADEWARDEN_ALERT_URLS is set"


def _run(name: str, check: Callable[[], Finding], fix: str) -> Check:
    try:
        result, detail = check()
    except StoreTaken as error:
        result, detail, fix = "failed", str(error), "do one of those, or check the other strategy"
    except (TradewardenError, OSError) as error:
        result, detail = "failed", str(error)
    return Check(name, result, redact(detail), fix if result in ("warning", "failed") else "")
