"""Slips in a strategy class that would otherwise do nothing, and say nothing."""

import inspect
import logging
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from types import CodeType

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
    own, title = _own_attributes(strategy), type(strategy).__name__
    for name, value in own.items():
        if name in _HOOKS and inspect.iscoroutinefunction(value):
            raise InputError(f"{title}.{name} cannot be async; call asyncio.run inside it")
        if name not in _HOOKS and name not in _LUMIBOT_ONLY and inspect.isfunction(value):
            meant = get_close_matches(name, _HOOKS, 1, cutoff=0.88)
            # One that its code calls is a helper, such as `reinitialize`.
            if meant and meant[0] not in own and name not in _names_in_methods(strategy):
                raise _misspelt(title, name, meant[0])


def check_settings(strategy: Strategy) -> None:
    """After `initialize`: refuse limits or a bar length under a name that nothing reads."""
    own, title = _own_attributes(strategy), type(strategy).__name__
    for name, value in own.items():
        if name in _LUMIBOT_ONLY:
            log.warning("%s.%s has no effect here: %s", title, name, _LUMIBOT_ONLY[name])
        elif name.lower().replace("_", "") == "sleeptime" and "sleeptime" not in own:
            raise _misspelt(title, name, "sleeptime")
        elif "risk" in name.lower() and not strategy.risk and _holds_limits(value):
            raise _misspelt(title, name, "risk")


def _class_attributes(strategy: Strategy) -> dict[str, object]:
    classes = (each for each in reversed(type(strategy).__mro__) if each not in Strategy.__mro__)
    return {name: value for each in classes for name, value in vars(each).items()}


def _names_in_methods(strategy: Strategy) -> set[str]:
    methods = filter(inspect.isfunction, _class_attributes(strategy).values())
    codes = [getattr(inspect.unwrap(method), "__code__", method.__code__) for method in methods]
    for code in codes:  # it grows by the functions within each
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
    return {name for code in codes for name in code.co_names}


def _own_attributes(strategy: Strategy) -> dict[str, object]:
    """Found by the names that its code uses, since `vars(strategy)` would slow every `self.x`."""
    own = _class_attributes(strategy)
    for name in sorted(_names_in_methods(strategy)):
        if not hasattr(getattr(type(strategy), name, None), "__get__"):  # no property is run
            with suppress(AttributeError):
                own[name] = object.__getattribute__(strategy, name)
    return {name: value for name, value in own.items() if not name.startswith("_")}


def _holds_limits(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value) and {*value} <= {*Policy.__struct_fields__}


def _misspelt(title: str, name: str, meant: str) -> InputError:
    return InputError(
        f"tradewarden does not use {title}.{name}; did you mean {meant}? "
        f"If it is your own, name it _{name}"
    )
