"""Bars from a file, or from a folder with a file for each symbol."""

from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

from tradewarden.core.errors import InputError
from tradewarden.core.text import some
from tradewarden.market.adjustments import Actions
from tradewarden.market.calendar import Calendar
from tradewarden.market.file_actions import to_actions
from tradewarden.market.reader import to_series
from tradewarden.market.rows import by_symbol, read_rows
from tradewarden.market.series import BarSeries
from tradewarden.market.table import SUFFIXES, Table
from tradewarden.market.tickers import may_stand_for, plain_ticker, symbol_of, ticker_in

_ACTIONS = {"dividend": "_DIVIDENDS", "split": "_SPLITS"}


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
        self._action_files: dict[Path, _ActionFile] = {}

    def symbols(self) -> list[str]:
        if not self._is_folder:
            return list(self._tables)
        return sorted(self._stems)

    def load(
        self, symbols: Sequence[str], seconds: int, start: date | None, end: date | None
    ) -> dict[str, BarSeries]:
        for symbol in symbols:
            if symbol not in self._loaded:
                self._loaded[symbol] = self._read(symbol, seconds)
        return {symbol: self._loaded[symbol] for symbol in symbols}

    def _read(self, symbol: str, seconds: int) -> BarSeries:
        table = self._table(symbol)
        beside = self._actions_beside(table.path, symbol)
        series = to_series(table, symbol, self._calendar.for_symbol(symbol), seconds, beside)
        named = table.symbol or ticker_in(table.path.stem)
        if named is None or plain_ticker(symbol) in may_stand_for(named):
            return series
        renamed = f"{table.path.name} holds {named}, used here as {symbol}"
        return replace(series, warnings=(renamed, *series.warnings))

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The folder's files, or those next to the one file."""
        folder = self._path if self._is_folder else self._path.parent
        files: dict[str, list[Path]] = {}
        try:
            for path in sorted(folder.iterdir()):
                if path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~")):
                    files.setdefault(plain_ticker(path.stem), []).append(path)
        except OSError as error:
            raise InputError(f"cannot list {folder}: {error.strerror}") from None
        return files

    @cached_property
    def _stems(self) -> dict[str, str]:
        """The names of the folder's bar files, by symbol."""
        stems = (paths[0].stem.upper() for paths in self._files.values())
        endings = tuple(_ACTIONS.values())
        return {symbol_of(stem): stem for stem in stems if not stem.endswith(endings)}

    @cached_property
    def _tables(self) -> dict[str, Table]:
        """What the one file holds, by symbol."""
        table = read_rows(self._path)
        tables = by_symbol(table)
        if self._only and len(tables) <= 1:
            return {self._only: next(iter(tables.values()), table)}
        return tables or {symbol_of(self._path.stem.upper()): table}

    def _file(self, name: str) -> Path | None:
        paths = self._files.get(plain_ticker(name), [])
        if len(paths) > 1:  # BRK-B and BRKB may both be symbols
            paths = [path for path in paths if path.stem.upper() == name.upper()] or paths
        if len(paths) > 1:
            raise InputError(f"both {paths[0]} and {paths[1].name} hold {name}; keep one")
        return paths[0] if paths else None

    def _table(self, symbol: str) -> Table:
        if not self._is_folder:
            tables = self._tables
        elif path := self._file(symbol) or self._file(self._stems.get(symbol, symbol)):
            tables = by_symbol(table := read_rows(path))
            if len(tables) <= 1:
                return next(iter(tables.values()), table)
        else:
            tables = {}
        if symbol in tables:
            return tables[symbol]
        for name, table in tables.items():
            if plain_ticker(name) == plain_ticker(symbol):
                return table
        raise self._no_bars(symbol)

    def _no_bars(self, symbol: str) -> InputError:
        listed = some(self.symbols(), 20)
        hint = f", or add {symbol.replace('/', '-')}.csv or .parquet" if self._is_folder else ""
        return InputError(
            f"{self._path} has no bars for {symbol}; it has {listed or 'no bar files'}. "
            f"Choose with --symbols{hint}"
        )

    def _actions_beside(self, bars: Path, symbol: str) -> dict[str, Actions]:
        """From the files named after the bar file or else after the symbol."""
        found: dict[str, Actions] = {}
        for field, ending in _ACTIONS.items():
            own = self._file(symbol + ending)
            if not (path := self._file(bars.stem + ending) or own):
                continue
            file = self._action_files.get(path) or _ActionFile(path, field)
            shared = not self._is_folder and len(self._tables) > 1 and path != own
            if shared and not file.parts and len(file.table.frame):
                raise InputError(f"{path} needs a symbol column, since {bars.name} holds several")
            if shared or len(file.parts) > 1:
                self._action_files[path] = file
                rows = file.rows_of(symbol, others=self._stems if self._is_folder else self._tables)
                found[field] = to_actions(rows, field) if rows else {}
            else:
                found[field] = to_actions(file.table, field)
        return found


class _ActionFile:
    """A file of dividends or splits, which may list those of many symbols."""

    def __init__(self, path: Path, field: str) -> None:
        self.table = read_rows(path, (field,))
        self.parts = by_symbol(self.table)
        self._names: dict[str, list[str]] = {}  # the file's own, by plain ticker
        for name in self.parts:
            for ticker in may_stand_for(name):
                self._names.setdefault(ticker, []).append(name)

    def rows_of(self, symbol: str, others: Container[str]) -> Table | None:
        """A name in `others` has bars of its own, so it is no spelling of `symbol`."""
        if symbol in self.parts:
            return self.parts[symbol]
        ticker = plain_ticker(symbol)
        names = self._names.get(ticker, [])
        respelt = [name for name in names if plain_ticker(name) == ticker]
        names = respelt or [name for name in names if name not in others]
        return self.parts[names[0]] if names else None
