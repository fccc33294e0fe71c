"""The names that vendors and people give to the columns of a bar file."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

PRICES = ("open", "high", "low", "close")
TEXTS = ("symbol", "time", "clock")

# Compared as `plain_name` spells them. Where a file has two names of one field, the earlier wins.
_NAMES = {
    "symbol": "symbol ticker sym instrument pair asset code",
    "time": "exdate exdividenddate exeffdate datetime timestamp date tradedate tradingdate "
    "opentime starttime tsevent windowstart gmttime localtime day data datum fecha "
    "dtyyyymmdd time t ts unix index",
    "open": "open openprice opening openingprice o otwarcie eroffnung erster ouverture apertura",
    "high": "high highprice h max najwyzszy hoch haut plushaut maximo",
    "low": "low lowprice l min najnizszy tief bas plusbas minimo",
    "close": "close closelast closeprice closing closingprice last lastprice c price zamkniecie "
    "schluss schlusskurs zuletzt cloture dernier cierre ultimo",
    "volume": "volume vol v totalvolume sharestraded wolumen volumen",
    "adj_open": "adjopen adjustedopen",
    "adj_high": "adjhigh adjustedhigh",
    "adj_low": "adjlow adjustedlow",
    "adj_close": "adjclose adjustedclose closeadj adjusted",
    "dividend": "dividend dividends dividendamount exdividend divcash cashamount dividende div",
    "split": "splitratio splitcoefficient splitfactor stocksplits stocksplit splits split",
}
_FIELDS = {
    name: (field, rank)
    for field, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}
_CLOCKS = ("time", "czas", "zeit", "uhrzeit", "heure", "hora")


@lru_cache(maxsize=1024)
def plain_name(title: str) -> str:
    """In lower case, without accents, punctuation, numbering or a unit in brackets."""
    return re.sub(r"[(\[].*[)\]]|[^a-z]", "", unicodedata.normalize("NFKD", title).lower())


def find_fields(titles: Sequence[str], also: dict[str, str]) -> dict[str, list[int]]:
    """For each field, the positions of the columns with its best name. `also` adds names."""
    names = [plain_name(title) for title in titles]
    best: dict[str, tuple[int, list[int]]] = {}
    for position, name in enumerate(names):
        field, rank = (also[name], 99) if name in also else _FIELDS.get(name, (None, 0))
        if field is None:
            continue
        if field not in best or rank < best[field][0]:
            best[field] = rank, [position]
        elif rank == best[field][0]:
            best[field][1].append(position)
    fields = {field: positions for field, (_, positions) in best.items()}
    clocks = [position for position, name in enumerate(names) if name in _CLOCKS]
    if clocks and fields.get("time", clocks) != clocks:
        fields["clock"] = clocks
    return fields
