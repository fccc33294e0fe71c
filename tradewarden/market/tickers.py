"""The spellings that files give to a symbol."""

import re

_PAIR = re.compile(r"(?<![A-Z])([A-Z]{3,5})[-_/]?(USD[TC]?|BTC|ETH|EUR)(?![A-Z])")
_TICKER = re.compile(r"[A-Z]{1,5}([.-][A-Z])?")
_PUNCTUATION = re.compile(r"[-_./^ ]")


def plain_ticker(name: str) -> str:
    """The same for BTC/USD, BTC-USD and btcusd, and for BRK.B and BRK-B."""
    return _PUNCTUATION.sub("", name.upper())


def symbol_of(name: str) -> str:
    """A crypto pair is spelt with a slash. Any other name stays as it is."""
    pair = _PAIR.search(name)
    return f"{pair[1]}/{pair[2]}" if pair else name


def ticker_in(stem: str) -> str | None:
    """The symbol that a file is named after, as SPY.csv is and prices.csv is not."""
    return symbol_of(stem) if _TICKER.fullmatch(stem) or _PAIR.fullmatch(stem) else None


def may_stand_for(name: str) -> set[str]:
    """The plain tickers that a file may mean by `name`, which may add an exchange or use USDT."""
    without_class = re.sub(r"[. ][A-Z]$", "", name)  # the B of BRK.B is not the ticker B
    parts = re.split(r"[.: ]", without_class)
    return set(map(plain_ticker, (name, name.replace("/USDT", "/USD"), *parts)))
