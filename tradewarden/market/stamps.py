"""Dates and times as files spell them."""

import re
from contextlib import suppress
from datetime import date, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from tradewarden.core.clock import DAY, HOUR, MINUTE
from tradewarden.market.calendar import FIRST_DAY, Ints, day_number
from tradewarden.market.table import Table
from tradewarden.market.zones import utc_offsets

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d.*)?")
_CLOCK = re.compile(r"(\d\d?)(?::?(\d\d))(?::?(\d\d))?(?:[.,]\d+)?\s*(?:([AP])\.?M\.?)?(.*)")
_ZONE = re.compile(r"(?:\.\d+)?\s*(Z|UTC|GMT|E[SD]?T)?\s*(?:([+-])(\d\d?):?(\d\d)?)?")
_DAY_THEN_CLOCK = r"^(.*?)(?:[\sT,]+(\d\d?:\d\d.*|\d{6}Z?))?$"
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_NO_ZONE = 1  # in place of an offset, which is always whole minutes
_SPREADSHEET_EPOCH = day_number(date(1899, 12, 30))


class Stamps(NamedTuple):
    written: Ints  # the date and time as written, counted as if they were UTC
    offsets: Ints | None  # seconds east of UTC, or None where the file gives no zone

    def instants(self, zone: tzinfo) -> Ints:
        """Times with no zone are in `zone`."""
        if self.offsets is not None:
            return self.written - self.offsets
        return self.written - utc_offsets(self.written, zone)

    def dates(self, zone: tzinfo) -> Ints:
        """Midnight UTC of the date that each daily row stands for."""
        moments = self.written
        if self.offsets is not None and (moments % DAY).any():
            moments = self.instants(zone)
            if (moments % DAY).any():
                moments = moments + utc_offsets(moments, zone)
        return moments // DAY * DAY


def read_stamps(table: Table) -> Stamps:
    column = table.frame["time"]
    if column.null_count():
        raise table.fault(column.is_null().arg_true()[0], "the date is missing")
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        written = _seconds(column.dt.replace_time_zone(None))
        return Stamps(written, written - _seconds(column))
    if column.dtype == pl.Datetime:
        stamps = Stamps(_seconds(column), None)
    else:
        text = column.cast(pl.String)
        stamps = _from_iso(table, text) or _from_number(text) or _from_words(table, text)
    if "clock" in table.frame and stamps.offsets is None and not (stamps.written % DAY).any():
        stamps = _with_clock(table, stamps.written, table.frame["clock"].cast(pl.String))
    if stamps.offsets is None and "gmttime" in table.titles:
        return Stamps(stamps.written, np.zeros_like(stamps.written))
    return stamps


def _seconds(moments: pl.Series) -> Ints:
    if moments.dtype == pl.Date:
        return moments.to_numpy().astype(np.int64) * DAY
    return moments.dt.epoch("s").to_numpy()


def _from_iso(table: Table, text: pl.Series) -> Stamps | None:
    """The usual spelling, without a step in Python for each date."""
    if not (shape := _ISO.fullmatch(text[0])):
        return None
    if not shape[1]:
        moments = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
        return None if moments.null_count() else Stamps(_seconds(moments), None)
    pattern = f"%Y-%m-%d{shape[1]}%H:%M:%S"
    moments = text.str.head(19).str.to_datetime(pattern, strict=False, cache=False)
    if moments.null_count():
        return None
    tails = text.str.slice(19)
    offsets = {tail: _offset(tail) for tail in tails.unique()}
    if None in offsets.values():
        return None
    return _zoned(table, _seconds(moments), _mapped(table, tails, offsets))


def _from_number(text: pl.Series) -> Stamps | None:
    """Unix time in any unit, or a spreadsheet's count of days."""
    numbers = text.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    if np.all((numbers > 20_000) & (numbers < 60_000)):
        return Stamps(np.round((numbers + _SPREADSHEET_EPOCH) * DAY).astype(np.int64), None)
    for unit in (1, 1e3, 1e6, 1e9):
        if np.all((numbers > 1e8 * unit) & (numbers < 3e9 * unit)):
            return Stamps((numbers // unit).astype(np.int64), np.zeros(len(text), np.int64))
    return None


def _from_words(table: Table, text: pl.Series) -> Stamps:
    tidy = pl.first().str.strip_chars(" \t\xa0\"'=").str.to_uppercase()
    tidy = tidy.str.replace(r"^(\d{8}) ?(\d\d)(\d\d)$", "$1 $2:$3")
    tidy = tidy.str.replace(r"^(\d{8})(\d{6})$", "$1 $2")
    days, clocks = text.to_frame().select(tidy.str.extract_groups(_DAY_THEN_CLOCK).struct.unnest())
    spellings = days.unique(maintain_order=True).to_list()
    month_first, day_first = ({day: _day(day, x) for day in spellings} for x in (False, True))
    if month_first != day_first and not (_failures(month_first) or _failures(day_first)):
        unclear = next(day for day in spellings if month_first[day] != day_first[day])
        raise table.fault(
            (days == unclear).arg_true()[0],
            f"{unclear!r} may be month first or day first, and no other row settles it; "
            "write dates as 2024-03-15",
        )
    reading = min(month_first, day_first, key=_failures)
    if _is_closer_year_first(reading):
        raise table.fault(0, f"{days[0]!r} may start with its year; write dates as 2024-03-15")
    return _with_clock(table, _mapped(table, days, reading), clocks)


def _failures(reading: dict[str, int | None]) -> int:
    return list(reading.values()).count(None)


def _is_closer_year_first(reading: dict[str, int | None]) -> bool:
    """Whether dates such as 24-03-15 would follow one another more closely with the year first."""
    if not all(re.fullmatch(r"\d\d\D\d\d?\D\d\d", text) for text in reading):
        return False
    both = [[_day(f"20{text}", False) for text in reading], list(reading.values())]
    year_first, year_last = np.abs(np.diff(np.array(both, float))).sum(axis=1)
    return bool(year_first < year_last)


@lru_cache(maxsize=2**16)  # a folder's files have the same dates
def _day(text: str, day_first: bool) -> int | None:
    """Midnight of a date. `day_first` counts only where the spelling leaves the order open."""
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(\.0)?", text):
        text = "-".join(compact.groups()[:3])
    parts = re.findall(r"\d+", text)
    months = [_MONTHS.find(word[:3]) for word in re.findall(r"[A-Z]{3,}", text)]
    if months := [at for at in months if at % 4 == 0]:
        parts.insert(1, str(months[0] // 4 + 1))
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4:
        year, month, day = map(int, parts)
    elif day_first or months or "." in text:
        day, month, year = map(int, parts)
    else:
        month, day, year = map(int, parts)
    if year < 100:
        year += 1900 if year >= 60 else 2000
    with suppress(ValueError, OverflowError):
        return (date(year, month, day) - FIRST_DAY).days * DAY
    return None


def _with_clock(table: Table, midnights: Ints, clocks: pl.Series) -> Stamps:
    if not clocks.count():
        return Stamps(midnights, None)
    clocks = clocks.fill_null("00:00")
    seconds: dict[str, int | None] = {}
    offsets: dict[str, int | None] = {}
    for text in clocks.unique():
        seconds[text] = offsets[text] = None
        if found := _CLOCK.fullmatch(text.strip().upper()):
            hour, minute, second = (int(part or 0) for part in found.groups()[:3])
            if hour < 24 and minute < 60 and second < 60:
                hour = hour % 12 + 12 * (found[4] == "P") if found[4] else hour
                seconds[text] = hour * HOUR + minute * MINUTE + second
                offsets[text] = _offset(found[5])
    written = midnights + _mapped(table, clocks, seconds)
    return _zoned(table, written, _mapped(table, clocks, offsets))


def _offset(text: str) -> int | None:
    if not (found := _ZONE.fullmatch(text.strip())):
        return None
    name, sign, hours, minutes = found.groups()
    if sign:
        return int(f"{sign}1") * (int(hours) * HOUR + int(minutes or 0) * MINUTE)
    return 0 if name in ("Z", "UTC", "GMT") else _NO_ZONE


def _zoned(table: Table, written: Ints, offsets: Ints) -> Stamps:
    bare = offsets == _NO_ZONE
    if bare.all():
        return Stamps(written, None)
    if bare.any():
        raise table.fault(int(bare.argmax()), "this time has no zone, though others have one")
    return Stamps(written, offsets)


def _mapped(table: Table, texts: pl.Series, meanings: dict[str, int | None]) -> Ints:
    values = texts.replace_strict(meanings, return_dtype=pl.Int64)
    if values.null_count():
        row = values.is_null().arg_true()[0]
        cells = [str(table.frame[name][row]) for name in ("time", "clock") if name in table.frame]
        raise table.fault(
            row,
            f"{' '.join(cells)[:60]!r} is not a date or time that fits the other rows; "
            "write it as 2024-03-15 or 2024-03-15 09:30",
        )
    return values.to_numpy()
