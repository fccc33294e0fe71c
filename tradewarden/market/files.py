"""Bars from a file, or from a folder with a file for each symbol."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from tradewarden.core.errors import InputError
from tradewarden.market.adjustments import Actions
from tradewarden.market.calendar import Calendar
from tradewarden.market.reader import read_rows, to_actions, to_series
from tradewarden.market.series import BarSeries
from tradewarden.market.table import SUFFIXES, Table

_ACTIONS = {"dividend": "_DIVIDENDS", "split": "_SPLITS"}
_PAIR = re.compile(r"(?<![A-Z])([A-Z]{3,5})[-_/]?(USD[TC]?|BTC|ETH|EUR)(?![A-Z])")


class FileSource:
    """Reads a symbol's file when it is first asked for, and keeps the series."""

    synthetic = False

    def __init__(self, path: Path, calendar: Calendar, symbols: Sequence[str] = ()) -> None:
        """A single file is taken to hold `symbols`, if that is one name."""
        if not path.exists():
            raise InputError(
                f"there is no file or folder {path}; --data takes sample, yahoo, alpaca or a path"
            )
        self.name, self._path, self._calendar = str(path), path, calendar
        self._is_folder = path.is_dir()
        self._only = symbols[0] if len(symbols) == 1 else None
        self._loaded: dict[str, BarSeries] = {}

    def symbols(self) -> list[str]:
        if not self._is_folder:
            return list(self._tables)
        return sorted(self._stems)

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        for symbol in symbols:
            if symbol not in self._loaded:
                table = self._table(symbol)
                beside = self._actions_beside(table.path, symbol)
                hours = self._calendar.for_symbol(symbol)
                series = to_series(table, symbol, hours, seconds, beside)
                named = [name for name in _by_symbol(table) if not _alike(symbol, name)]
                notes = (f"{table.path.name} holds {name}, used here as {symbol}" for name in named)
                self._loaded[symbol] = replace(series, warnings=(*notes, *series.warnings))
        return {symbol: self._loaded[symbol] for symbol in symbols}

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The folder's files, or those next to the one file."""
        folder = self._path if self._is_folder else self._path.parent
        files: dict[str, list[Path]] = {}
        try:
            for path in sorted(folder.iterdir()):
                if path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~")):
                    files.setdefault(_key(path.stem), []).append(path)
        except OSError as error:
            raise InputError(f"cannot list {folder}: {error.strerror}") from None
        return files

    @cached_property
    def _stems(self) -> dict[str, str]:
        """The names of the folder's bar files, by symbol."""
        stems = (paths[0].stem.upper() for paths in self._files.values())
        endings = tuple(_ACTIONS.values())
        return {_symbol_of(stem): stem for stem in stems if not stem.endswith(endings)}

    @cached_property
    def _tables(self) -> dict[str, Table]:
        """What the one file holds, by symbol."""
        table = read_rows(self._path)
        tables = _by_symbol(table)
        if self._only and len(tables) <= 1:
            return {self._only: table}
        return tables or {_symbol_of(self._path.stem.upper()): table}

    def _file(self, name: str) -> Path | None:
        paths = self._files.get(_key(name), [])
        if len(paths) > 1:  # BRK-B and BRKB may both be symbols
            paths = [path for path in paths if path.stem.upper() == name.upper()] or paths
        if len(paths) > 1:
            raise InputError(f"both {paths[0]} and {paths[1].name} hold {name}; keep one")
        return paths[0] if paths else None

    def _table(self, symbol: str) -> Table:
        if not self._is_folder:
            tables = self._tables
        elif path := self._file(symbol) or self._file(self._stems.get(symbol, symbol)):
            tables = _by_symbol(table := read_rows(path))
            if len(tables) <= 1:
                return table
        else:
            tables = {}
        for name in sorted(tables, key=lambda name: name != symbol):
            if _key(name) == _key(symbol):
                return tables[name]
        known = self.symbols()
        listed = ", ".join(known[:20]) + (f" and {len(known) - 20} more" if known[20:] else "")
        hint = f"add {symbol.replace('/', '-')}.csv or .parquet" if self._is_folder else ""
        raise InputError(
            f"{self._path} has no bars for {symbol}; it has {listed or 'no bar files'}. "
            f"Choose with --symbols{hint and ', or '}{hint}"
        )

    def _actions_beside(self, bars: Path, symbol: str) -> dict[str, Actions]:
        """From the files named after the bar file or else after the symbol."""
        found: dict[str, Actions] = {}
        for field, ending in _ACTIONS.items():
            own = self._file(symbol + ending)
            if not (path := self._file(bars.stem + ending) or own):
                continue
            parts = _by_symbol(table := read_rows(path, (field,)))
            shared = not self._is_folder and len(self._tables) > 1 and path != own
            if shared and not parts and len(table.frame):
                raise InputError(f"{path} needs a symbol column, since {bars.name} holds several")
            if shared or len(parts) > 1:
                rows = (part for name, part in parts.items() if _alike(symbol, name))
                table = next(rows, replace(table, frame=table.frame.clear()))
            found[field] = to_actions(table, field)
        return found


def _by_symbol(table: Table) -> dict[str, Table]:
    """A long table's parts, or nothing if it names no symbols."""
    if "symbol" not in table.frame:
        return {}
    names = table.frame["symbol"].cast(pl.String).str.strip_chars().str.to_uppercase()
    if (blank := names.fill_null("") == "").all():
        return {}
    if blank.any():
        raise table.fault(blank.arg_true()[0], "the symbol is missing")
    parts = table.frame.with_columns(names).partition_by("symbol")
    return {_symbol_of(part["symbol"][0]): replace(table, frame=part) for part in parts}


def _key(name: str) -> str:
    """The same for BTC/USD, BTC-USD and btcusd, and for BRK.B and BRK-B."""
    return re.sub(r"[-_./^ ]", "", name.upper())


def _alike(symbol: str, name: str) -> bool:
    """Whether a file's `name` is the symbol with an exchange or a currency added."""
    return _key(name) in (_key(symbol), _key(symbol) + "T") or symbol in re.split(r"[.: ]", name)


def _symbol_of(name: str) -> str:
    pair = _PAIR.search(name)
    return f"{pair[1]}/{pair[2]}" if pair else name
