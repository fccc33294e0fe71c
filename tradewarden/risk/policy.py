"""The risk policy: its keys, their defaults, and how a strategy's and an operator's combine."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tradewarden.core.errors import InputError
from tradewarden.core.money import HUNDRED, plain, to_decimal

Limits = Mapping[str, Any]  # the keys that someone has set, checked and in the policy's types

LIVE_KEYS = ("max_position_pct", "max_order_notional", "max_daily_loss_pct", "max_drawdown_pct")
RATE_KEYS = ("max_orders_per_minute", "max_orders_per_day")
_LOSS_KEYS = ("max_daily_loss_pct", "max_drawdown_pct")
_LARGEST_FILE = 1_000_000


class Policy(Struct, frozen=True):
    """None means no limit."""

    symbols: frozenset[str] | None = None
    allow_short: bool = False
    max_position_pct: Decimal | None = HUNDRED
    max_gross_exposure_pct: Decimal | None = HUNDRED
    max_order_notional: Decimal | None = None
    max_volume_pct: Decimal | None = Decimal(10)
    price_collar_pct: Decimal | None = Decimal(10)
    max_price_age_seconds: Decimal | None = Decimal(120)
    max_orders_per_minute: Decimal | None = HUNDRED
    max_orders_per_day: Decimal | None = Decimal(500)
    max_daily_loss_pct: Decimal | None = None
    max_drawdown_pct: Decimal | None = None
    approval_above_notional: Decimal | None = None
    agents: Mapping[str, Limits] = MappingProxyType({})

    @property
    def cash_only(self) -> bool:
        return self.max_gross_exposure_pct is not None and self.max_gross_exposure_pct <= HUNDRED

    @property
    def watches_losses(self) -> bool:
        scopes = (asdict(self), *self.agents.values())
        return any(scope.get(key) is not None for scope in scopes for key in _LOSS_KEYS)

    def for_agents(self, names: Iterable[str]) -> "Policy":
        """Tightened by each agent's limits. Their order rates are counted apart, by the rule."""
        policy = self
        for name in names:
            tighter = {
                key: _stricter(key, getattr(policy, key), value)
                for key, value in self.agents.get(name, {}).items()
                if key not in RATE_KEYS
            }
            policy = replace(policy, **tighter)
        return policy

    def describe(self) -> dict[str, Any]:
        """As plain JSON values."""
        return _plain(asdict(self))


def build_policy(symbols: Iterable[str], strategy: Limits, operator: Limits) -> Policy:
    """Each side replaces defaults key by key; where both set a key, the stricter wins."""
    return Policy(**{"symbols": frozenset(symbols) or None, **_combine(strategy, operator)})


def read_policy_file(path: Path) -> Limits:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over 1 MB, which is too large for a policy")
        if not (text := path.read_text(encoding="utf-8-sig")).strip():
            raise InputError(f"{path} is empty; to run with no policy file, leave out --risk")
        return parse_limits(tomllib.loads(text), str(path))
    except OSError as error:
        raise InputError(f"cannot read the policy {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def require_live_keys(operator: Limits) -> None:
    if missing := [key for key in LIVE_KEYS if operator.get(key) is None]:
        raise InputError(f"live mode needs a --risk file that sets {', '.join(missing)}")


def parse_limits(raw: object, origin: str, *, for_agent: bool = False) -> Limits:
    """Check what a user wrote. `origin` says where, for the message."""
    if not isinstance(raw, Mapping):
        raise InputError(f"{origin} must be a table of policy keys, not {raw!r}")
    keys = [key for key in Policy.__struct_fields__ if not (for_agent and key == "agents")]
    limits: dict[str, Any] = {}
    for key, value in raw.items():
        if key not in keys:
            close = difflib.get_close_matches(str(key).lower(), keys, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
            raise InputError(f"{origin}: unknown policy key {key!r}; {hint}")
        limits[key] = _parse_value(key, value, f"{origin}: {key}")
    return limits


def _parse_value(key: str, value: Any, where: str) -> Any:
    if key == "agents":
        if not isinstance(value, Mapping):
            raise InputError(f"{where} must hold a table for each agent, as [agents.NAME]")
        parsed = {n: parse_limits(v, f"{where}.{n}", for_agent=True) for n, v in value.items()}
        return MappingProxyType(parsed)
    if key == "symbols":
        is_list = isinstance(value, list | tuple | set | frozenset)
        if not is_list or not all(isinstance(symbol, str) for symbol in value):
            raise InputError(f'{where} must be a list such as ["SPY", "QQQ"], not {value!r}')
        return frozenset(symbol.strip().upper() for symbol in value)
    if key == "allow_short":
        if not isinstance(value, bool):
            raise InputError(f"{where} must be true or false, not {value!r}")
        return value
    if value is None:
        return None
    number = to_decimal("NaN" if isinstance(value, str) else value)
    if number.is_nan() or number < 0:
        raise InputError(f"{where} must be a number of 0 or more, without quotes, not {value!r}")
    if number.is_infinite():
        return None
    if key in _LOSS_KEYS and not 0 < number <= HUNDRED:
        raise InputError(f"{where} is a percentage above 0 and up to 100, not {value!r}")
    return plain(number)


def _combine(first: Limits, second: Limits) -> Limits:
    both = {key: _stricter(key, first[key], second[key]) for key in first.keys() & second.keys()}
    return MappingProxyType({**first, **second, **both})


def _stricter(key: str, first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if key == "agents":
        names = {**first, **second}
        return MappingProxyType({n: _combine(first.get(n, {}), second.get(n, {})) for n in names})
    return first & second if key == "symbols" else min(first, second)


def _plain(limits: Limits) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return _plain(value)
        if isinstance(value, Decimal):
            return float(value) if value % 1 else int(value)
        return sorted(value) if isinstance(value, frozenset) else value

    return {key: convert(value) for key, value in limits.items()}
