"""Numbers, times and other people's text as a reader sees them, in pages and the terminal."""

from datetime import tzinfo
from decimal import Decimal

from tradewarden.core.clock import to_datetime
from tradewarden.core.text import redact, terminal_safe

Amount = float | Decimal | None

MISSING = "\N{EN DASH}"


def percent(fraction: Amount, digits: int = 2, *, signed: bool = False) -> str:
    if fraction is None:
        return MISSING
    sign = "+" if signed and round(fraction * 100, digits) else ""
    return f"{fraction:{sign}z,.{digits}%}"


def number(value: Amount, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:z,.{digits}f}"


def money(amount: Amount, digits: int = 2, *, signed: bool = False) -> str:
    if amount is None:
        return MISSING
    shown = round(float(amount), digits)
    sign = "-" if shown < 0 else "+" if signed and shown else ""
    return f"{sign}${abs(amount):,.{digits}f}"


def spend(amount: Amount) -> str:
    """Model spend, which is often a fraction of a cent."""
    return money(amount, 4 if amount and amount < 1 else 2)


def quantity(amount: Decimal) -> str:
    """Every digit that matters. A denied order's quantity may be absurd, or not a number."""
    ordinary = amount.is_finite() and -12 < amount.adjusted() < 18
    return f"{amount.normalize():,f}" if ordinary or not amount else f"{amount:.3g}"


def rough(amount: Decimal) -> str:
    """A quantity to be glanced at: two decimals, or four significant digits below 10."""
    if amount.is_finite() and -12 < amount.adjusted() < 18:
        amount = round(amount, max(2, 3 - amount.adjusted()))
    return quantity(amount)


def price(amount: Decimal | None) -> str:
    """Cents, or four significant digits below a dollar."""
    if amount is None:
        return MISSING
    if not amount.is_finite() or abs(amount.adjusted()) > 12:
        return quantity(amount)
    return f"{amount:,.{max(2, 3 - amount.adjusted()) if 0 < amount < 1 else 2}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def moment(instant: int, zone: tzinfo) -> str:
    return to_datetime(instant, zone).isoformat(" ", "minutes")[:16]


def day(instant: int, zone: tzinfo) -> str:
    return to_datetime(instant, zone).date().isoformat()


def excerpt(text: str, limit: int | None = None) -> str:
    """Foreign text with no secrets or control characters, cut to about `limit` characters."""
    if limit is None or len(text) <= limit:
        return redact(terminal_safe(text))
    # Redact past the cut, so that a secret which straddles it is still recognised.
    shown = redact(terminal_safe(text[: limit + 500]))[:limit]
    return f"{shown}\N{HORIZONTAL ELLIPSIS} [{count(len(text) - limit, 'more character')}]"


def tone(value: Amount) -> str:
    """The style of a gain or a loss."""
    return "" if not value else "good" if value > 0 else "bad"
