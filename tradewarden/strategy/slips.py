"""Slips in a strategy class that would otherwise do nothing, and say nothing."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from tradewarden.core.errors import InputError
from tradewarden.risk.policy import Policy
from tradewarden.strategy.base import Strategy

log = logging.getLogger(__name__)

_HOOKS = [
    name for name in vars(Strategy) if name.startswith(("initialize", "on_", "before_", "after_"))
]
# What LumiBot reads or calls and we do not, and what takes its place.
_LUMIBOT_ONLY = {
    "before_starting_trading": "use before_market_opens",
    "on_new_order": "submit_order returns the order",
    "on_abrupt_closing": "use on_strategy_end",
    "on_bot_crash": "a failed bar raises an alert, and the daemon runs on",
    "on_parameters_updated": "parameters are fixed for a run",
    "trace_stats": "use log_message",
    "minutes_before_opening": "before_market_opens runs an hour before the open",
    "minutes_before_closing": "before_market_closes runs five minutes before the close",
}


def check_hooks(strategy: Strategy) -> None:
    """Refuse a hook that would never run."""
    own, title = dict(_own_attributes(strategy)), type(strategy).__name__
    for name, value in own.items():
        if name in _HOOKS and inspect.iscoroutinefunction(value):
            raise InputError(f"{title}.{name} cannot be async; call asyncio.run inside it")
        if name not in _HOOKS and name not in _LUMIBOT_ONLY and inspect.isfunction(value):
            meant = get_close_matches(name, _HOOKS, 1, cutoff=0.88)
            if meant and meant[0] not in own:
                raise _misspelt(title, name, meant[0])


def check_settings(strategy: Strategy) -> None:
    """After `initialize`: refuse limits or a bar length under a name that nothing reads."""
    own, title = dict(_own_attributes(strategy)), type(strategy).__name__
    for name, value in own.items():
        if name in _LUMIBOT_ONLY:
            log.warning("%s.%s has no effect here: %s", title, name, _LUMIBOT_ONLY[name])
        elif name.lower().replace("_", "") == "sleeptime" and "sleeptime" not in own:
            raise _misspelt(title, name, "sleeptime")
        elif "risk" in name.lower() and not strategy.risk and _holds_limits(value):
            raise _misspelt(title, name, "risk")


def _own_attributes(strategy: Strategy) -> Iterator[tuple[str, object]]:
    classes = (each for each in reversed(type(strategy).__mro__) if each not in Strategy.__mro__)
    for holder in (*classes, strategy):
        yield from (item for item in vars(holder).items() if not item[0].startswith("_"))


def _holds_limits(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value) and {*value} <= {*Policy.__struct_fields__}


def _misspelt(title: str, name: str, meant: str) -> InputError:
    return InputError(
        f"tradewarden does not use {title}.{name}; did you mean {meant}? "
        f"If it is your own, name it _{name}"
    )
