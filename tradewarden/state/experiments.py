"""The experiment log: every factor test, backtest and trial, in one SQLite file."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec

from tradewarden.core.errors import InputError, RunError
from tradewarden.core.text import redact

FORMAT = 1
Kind = Literal["factor", "backtest", "trial", "sweep"]
Status = Literal["done", "failed", "unfinished"]

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS experiments (
    id TEXT NOT NULL UNIQUE, created INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
    status TEXT NOT NULL, parent TEXT, key TEXT NOT NULL, data_hash TEXT NOT NULL,
    first_day TEXT NOT NULL, last_day TEXT NOT NULL, sharpe REAL, years REAL NOT NULL,
    results TEXT NOT NULL, inputs TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS details (id TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS data_tags (
    tag TEXT, data_hash TEXT, PRIMARY KEY (tag, data_hash)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tags_by_data ON data_tags (data_hash);
CREATE INDEX IF NOT EXISTS by_key ON experiments (key);
CREATE INDEX IF NOT EXISTS by_parent ON experiments (parent);
CREATE INDEX IF NOT EXISTS by_data
    ON experiments (data_hash, first_day, last_day, years, key, sharpe);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TRIALS = """
SELECT count(*), count(sharpe), total(years * (sharpe IS NOT NULL)), total(years * sharpe),
       total(years * sharpe * sharpe)
FROM (
    SELECT DISTINCT key, round(sharpe, 9) AS sharpe, years FROM experiments
    WHERE years > 0 AND first_day <= :last AND last_day >= :first AND data_hash IN (
        SELECT data_hash FROM data_tags
        WHERE tag IN (SELECT tag FROM data_tags WHERE data_hash = :data)
    )
)
"""


def fingerprint(value: Any) -> str:
    """A hash of JSON-like data that does not depend on the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(_plain(value, str), order="sorted")).hexdigest()


class DataUsed(NamedTuple):
    source: str  # a vendor's name or an absolute path
    digests: Mapping[str, str]  # by symbol

    @property
    def hash(self) -> str:
        return fingerprint(dict(self.digests))

    def tags(self) -> list[str]:
        """What makes a series "the same data": its content, or its place once it has grown."""
        return [*self.digests.values(), *(f"{self.source}|{symbol}" for symbol in self.digests)]


class Experiment(msgspec.Struct, frozen=True, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: os.urandom(6).hex())
    created: int = msgspec.field(default_factory=lambda: int(time.time()))
    kind: Kind
    name: str
    status: Status = "done"
    parent: str | None = None  # a trial's sweep
    key: str  # the same for experiments with the same inputs
    data_hash: str = ""
    first_day: str = ""
    last_day: str = ""
    sharpe: float | None = None  # annual
    years: float = 0  # of returns; an experiment with none is not counted as a trial
    results: dict[str, Any] = {}
    inputs: dict[str, Any] = {}


_COLUMNS = ", ".join(Experiment.__struct_fields__)
_SAVE = f"""
INSERT INTO experiments ({_COLUMNS}) VALUES (:{", :".join(Experiment.__struct_fields__)})
ON CONFLICT (id) DO UPDATE SET status = :status, results = :results, inputs = :inputs,
    data_hash = :data_hash, first_day = :first_day, last_day = :last_day, sharpe = :sharpe
"""
_SAVE_DETAIL = "REPLACE INTO details VALUES (?, ?)"
_SAVE_TAG = "INSERT OR IGNORE INTO data_tags VALUES (?, ?)"


class Trials(NamedTuple):
    total: int
    variance: float  # of their annual Sharpe ratios


class ExperimentLog:
    """Safe to open from many processes at once. Use it as a context manager, on one thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=60)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                self._db.close()
                raise InputError(f"{path} was written by a newer tradewarden; upgrade to read it")
            if not version:
                self._db.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def save(
        self, experiment: Experiment, data: DataUsed | None = None, detail: Any = None
    ) -> None:
        """Add or update an experiment. `detail` is bulky, and is read only by `detail`."""
        row = msgspec.structs.asdict(experiment)
        row.update(
            {
                part: msgspec.json.encode(_plain(row[part], redact)).decode()
                for part in ("results", "inputs")
            }
        )
        row["name"] = _plain(experiment.name, redact)
        with self._errors(), self._db:
            self._db.execute(_SAVE, row)
            if data is not None:
                tags = [(redact(tag), experiment.data_hash) for tag in data.tags()]
                self._db.executemany(_SAVE_TAG, tags)
            if detail is not None:
                content = zlib.compress(msgspec.msgpack.encode(detail), 1)
                self._db.execute(_SAVE_DETAIL, (experiment.id, content))

    def get(self, identifier: str) -> Experiment:
        """The experiment whose id is, or alone starts with, `identifier`."""
        found = self._select("id >= ? AND id < ?", (identifier, f"{identifier}~"), 2)
        if len(found) != 1 or not identifier:
            problem = "matches more than one experiment" if found else "is not in the log"
            raise InputError(f"{identifier!r} {problem}; `tradewarden experiments` lists the ids")
        return found[0]

    def latest(self, key: str) -> Experiment | None:
        return next(iter(self._select("key = ?", (key,), 1)), None)

    def recent(
        self,
        *,
        kind: str | None = None,
        parent: str | None = None,
        limit: int = -1,
        trials: bool = True,
    ) -> list[Experiment]:
        """Newest first. Without `trials`, a sweep stands for its own."""
        wanted = {name: value for name, value in (("kind", kind), ("parent", parent)) if value}
        tests = ["1" if trials else "parent IS NULL", *(f"{name} = ?" for name in wanted)]
        where = " AND ".join(tests)
        return self._select(where, tuple(wanted.values()), limit)

    def detail(self, identifier: str) -> Any:
        with self._errors():
            query = "SELECT content FROM details WHERE id = ?"
            row = self._db.execute(query, (identifier,)).fetchone()
        return msgspec.msgpack.decode(zlib.decompress(row[0])) if row else None

    def export(self, identifier: str) -> bytes:
        """An experiment with its trials, for another machine's log to `adopt`."""
        family = "FROM experiments WHERE :id IN (id, parent)"
        queries = (
            f"SELECT {_COLUMNS} {family} ORDER BY rowid",
            f"SELECT id, content FROM details WHERE id IN (SELECT id {family})",
            f"SELECT tag, data_hash FROM data_tags WHERE data_hash IN (SELECT data_hash {family})",
        )
        wanted = {"id": self.get(identifier).id}
        with self._errors():
            tables = [self._db.execute(query, wanted).fetchall() for query in queries]
        return zlib.compress(msgspec.msgpack.encode([FORMAT, *tables]), 1)

    def adopt(self, exported: bytes) -> None:
        """Doing it twice changes nothing."""
        version, *tables = msgspec.msgpack.decode(zlib.decompress(exported))
        if version != FORMAT:
            raise InputError("an experiment came from another release of tradewarden; upgrade both")
        experiments, details, tags = tables
        with self._errors(), self._db:
            rows = (
                dict(zip(Experiment.__struct_fields__, row, strict=True)) for row in experiments
            )
            self._db.executemany(_SAVE, rows)
            self._db.executemany(_SAVE_DETAIL, details)
            self._db.executemany(_SAVE_TAG, tags)

    def trials(self, experiment: Experiment, years: float) -> Trials:
        """The distinct trials that share a series and a day with a saved experiment.

        A short trial's Sharpe ratio is noisier, so each deviation is rescaled to `years`. When
        all are equally long, the result is the ordinary sample variance.
        """
        scope = {
            "data": experiment.data_hash,
            "first": experiment.first_day,
            "last": experiment.last_day,
        }
        with self._errors():
            total, rated, weight, first, second = self._db.execute(_TRIALS, scope).fetchone()
        if rated < 2 or not years:
            return Trials(total, 0.0)
        return Trials(total, max(0.0, second - first**2 / weight) / (rated - 1) / years)

    def _select(self, where: str, values: tuple[str, ...], limit: int) -> list[Experiment]:
        query = f"SELECT {_COLUMNS} FROM experiments WHERE {where} ORDER BY rowid DESC LIMIT ?"
        with self._errors():
            rows = self._db.execute(query, (*values, limit)).fetchall()
        found = []
        for row in rows:
            fields = dict(zip(Experiment.__struct_fields__, row, strict=True))
            fields.update({key: msgspec.json.decode(fields[key]) for key in ("results", "inputs")})
            found.append(Experiment(**fields))
        return found

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise RunError(f"cannot use the experiment log {self.path}: {error}") from error


def _plain(value: Any, clean: Callable[[str], str]) -> Any:
    """Any value of a user's as JSON's types. Text is cleaned before JSON escapes it."""
    if isinstance(value, str):
        return clean(value.encode(errors="replace").decode())
    if value is None or type(value) in (bool, int, float):
        return value
    if hasattr(value, "tolist"):  # NumPy's and pandas's
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(str(key), clean): _plain(item, clean) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, clean) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, clean) for item in value), key=str)
    try:
        return _plain(msgspec.to_builtins(value, enc_hook=str), clean)
    except (TypeError, ValueError):
        return _plain(str(value), clean)
