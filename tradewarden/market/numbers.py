"""Numbers as people write them: $1,234.50, 1.234,50, 14.66M or a 4:1 split."""

from dataclasses import replace

import numpy as np
import polars as pl

from tradewarden.market.columns import TEXTS
from tradewarden.market.table import Table

_BLANKS = ["", "-", "--", "–", "—", ".", "NULL", "NAN", "NA", "N/A", "#N/A", "NONE"]  # noqa: RUF001
_DECORATION = r"[\s$€£¥'’\"\x{FFFD}]|US\$|USD|EUR"  # noqa: RUF001
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9}
_GROUPED = r"^[+-]?(\d{1,3}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?(E.+|[KMB])?$"
# By decimal mark, the cells in which it cannot be marking thousands.
_PROOFS = {
    mark: "|".join(
        (
            rf"[{mark}](\d{{1,2}}|\d{{4,}})(\D|$)",  # not three digits after it
            rf"^-?(0|\d{{4,}})[{mark}]",  # no group of thousands before it
            rf"[{other}]\d{{3}}[{mark}{other}]",  # the other mark has that job
        )
    )
    for mark, other in (".,", ",.")
}
_RATIO = r"^([\d.]+)(?::|/|-?FOR-?)([\d.]+)$"


def with_numbers(table: Table) -> Table:
    """The table with every numeric field as floats. A blank cell is null."""
    frame = table.frame
    kinds = {name: kind for name, kind in frame.schema.items() if name not in (*TEXTS, "line")}
    if all(kind == pl.Float64 for kind in kinds.values()):
        return table
    written = [name for name, kind in kinds.items() if kind == pl.String]
    cleaned = pl.col(written).str.to_uppercase().str.replace_all(_DECORATION, "")
    texts = frame.select(pl.when(~cleaned.is_in(_BLANKS)).then(cleaned)).get_columns()
    mark = _decimal_mark(table, texts)
    frame = frame.with_columns(_parse(table, text, mark) for text in texts)
    return replace(table, frame=frame.cast(dict.fromkeys(kinds, pl.Float64), strict=False))


def _decimal_mark(table: Table, texts: list[pl.Series]) -> str:
    """One mark for the whole file, from any cell that can be read in only one way."""
    texts = sorted(texts, key=lambda text: text.name == "volume")
    for text in texts:
        votes = {mark: text.str.contains(proof).sum() for mark, proof in _PROOFS.items()}
        if any(votes.values()):
            return max(votes, key=lambda mark: votes[mark])
    for text in texts:
        if text.name != "volume" and len(rows := text.str.contains(",").arg_true()):
            if text.name == "dividend":  # never in the thousands
                return ","
            raise table.fault(
                rows[0],
                f"the comma in {text.name} {text[rows[0]]!r} may mark decimals or thousands; "
                "write numbers with a decimal point and no thousands mark",
            )
    return "."


def _parse(table: Table, text: pl.Series, mark: str) -> pl.Series:
    if mark == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    numbers = text.cast(pl.Float64, strict=False)
    if np.isfinite(numbers.to_numpy()).sum() == text.count():
        return numbers
    digits = text.str.replace_all(",", "", literal=True)
    numbers = digits.str.strip_chars_end("KMB").cast(pl.Float64, strict=False)
    numbers *= digits.str.tail(1).replace_strict(_SCALES, default=1.0)
    numbers = numbers.set(~text.str.contains(_GROUPED).fill_null(True), None)
    if text.name == "split":
        new, old = (digits.str.extract(_RATIO, n).cast(pl.Float64, strict=False) for n in (1, 2))
        numbers = numbers.fill_null(new / old)
    for row in (numbers.is_null() & text.is_not_null()).arg_true().head(1):
        cell = table.frame[text.name][row].strip()[:40]
        hint = f" in a file whose decimal mark is {mark!r}" if "," in text[row] else ""
        raise table.fault(row, f"{text.name} {cell!r} is not a number{hint}")
    return numbers
