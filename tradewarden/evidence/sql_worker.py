"""The process that runs SQL. It is sent only completed bars, and holds no secret.

DuckDB's own memory limit and interrupt do not reach inside a function such as `repeat`, so the
limits are the process's. Requests and replies are pickles on its standard input and output.
"""

import faulthandler
import json
import os
import pickle
import re
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import duckdb

LARGEST_RESULT = 32 << 20
_INTERPRETER_MB = 512

_SCHEMA = """
CREATE TABLE known_bars (symbol VARCHAR, time TIMESTAMP, open DOUBLE, high DOUBLE, low DOUBLE,
    close DOUBLE, volume DOUBLE, splits_then DOUBLE, splits_now DOUBLE);
CREATE VIEW bars AS SELECT symbol, time, open * scale AS open, high * scale AS high,
    low * scale AS low, close * scale AS close, volume / scale AS volume
    FROM (SELECT *, splits_then / splits_now AS scale FROM known_bars);
SET TimeZone = 'America/New_York';
SET enable_progress_bar = false;
SET temp_directory = '';
SET enable_external_access = false;
SET lock_configuration = true;
"""
# DuckDB's clock functions, which are made to give the run's time as these types.
_CLOCKS = {
    **dict.fromkeys(("now", "get_current_timestamp", "current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(("today", "current_date"), "DATE"),
    **dict.fromkeys(("get_current_time", "current_localtime"), "TIME"),
}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest"}
# These read the engine's settings or state, the real time, or a random source.
_REFUSED_FUNCTION = re.compile(
    r"random|.*uuid.*|setseed|nextval|currval|setval|stats|vector_type|write_log|sleep_ms|version"
    r"|age|ago|txid_current|transaction_timestamp|get_block_size|pg_.*"
    r"|json_serialize_.*|current_.*"
)


class Refused(Exception):
    pass


class Database:
    def __init__(self, memory_mb: int) -> None:
        self._db = duckdb.connect(
            config={
                "python_enable_replacements": False,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": f"{memory_mb}MiB",
                "threads": 1,  # so that sums and unordered rows come out the same each time
            }
        )
        self._allowed: deque[tuple[str, ...]] = deque(maxlen=32)  # strategies repeat queries
        self._db.execute(_SCHEMA)
        for name, kind in _CLOCKS.items():
            self._db.execute(f"""CREATE MACRO "{name}"() AS getvariable('now')::{kind}""")

    def clear(self) -> None:
        self._db.execute("TRUNCATE known_bars; CHECKPOINT")

    def append(self, symbols: list[str], columns: dict[str, Any]) -> None:
        self._db.register("arrivals", columns)
        self._db.execute(
            "INSERT INTO known_bars SELECT (?::VARCHAR[])[symbol + 1], make_timestamp(time), "
            "open, high, low, close, volume, splits_then, splits_now FROM arrivals",
            [symbols],
        )
        self._db.unregister("arrivals")

    def split(self, symbol: str, factor: float) -> None:
        self._db.execute("UPDATE known_bars SET splits_now = ? WHERE symbol = ?", [factor, symbol])

    def set_time(self, now: str) -> None:
        self._db.execute(f"SET VARIABLE now = TIMESTAMP '{now}'")

    def select(self, sql: str, most_rows: int, tables: dict[str, str]) -> tuple[list[str], Any]:
        """Column names and up to `most_rows` rows. `tables` are JSON arrays of objects."""
        if (query := (sql, *tables)) not in self._allowed:
            self._check(sql, {"bars", *tables})
            self._allowed.append(query)
        try:
            for name, rows in tables.items():
                structure = self._value("SELECT json_structure(?)", rows)
                self._db.execute(
                    f'CREATE TABLE "{name}" AS SELECT unnest(item) '
                    "FROM (SELECT unnest(from_json(?, ?)) AS item)",
                    [rows, structure],
                )
            result = self._db.execute(sql)
            return [column[0] for column in result.description], result.fetchmany(most_rows)
        finally:
            for name in tables:
                self._db.execute(f'DROP TABLE IF EXISTS "{name}"')

    def _value(self, sql: str, argument: str) -> Any:
        return self._db.execute(sql, [argument]).fetchall()[0][0]

    def _check(self, sql: str, tables: set[str]) -> None:
        tree = json.loads(self._value("SELECT json_serialize_sql(?, skip_null := true)", sql))
        if tree.get("error_type") == "parser":
            raise Refused(tree["error_message"])
        if tree["error"] or len(tree["statements"]) != 1:
            raise Refused("only one SELECT statement can be run (a PIVOT needs an IN list)")
        for node, visible in _nodes(tree, tables):
            kind, name = node.get("type"), str(node.get("function_name", "")).lower()
            if "sample" in node:
                raise Refused("sampling is not allowed: a query must be repeatable")
            if kind == "BASE_TABLE":
                if node["table_name"].lower() not in visible or node.get("schema_name"):
                    known = ", ".join(sorted(tables))
                    raise Refused(f"there is no table {node['table_name']!r}; there is: {known}")
            elif kind == "TABLE_FUNCTION":
                if (name := node["function"].get("function_name")) not in _TABLE_FUNCTIONS:
                    raise Refused(f"{name}() is not allowed; select from bars")
            elif kind == "SHOW_REF" and "query" not in node:
                raise Refused(f"SHOW is not allowed; the tables are: {', '.join(sorted(tables))}")
            elif name in _CLOCKS:
                if node.get("schema") or node.get("catalog"):  # DuckDB's own, with the real time
                    raise Refused(f"write {name}() with no schema")
            elif _REFUSED_FUNCTION.fullmatch(name):
                raise Refused(f"{name} is not allowed: a query must be repeatable")


def _nodes(value: Any, tables: set[str]) -> Iterator[tuple[dict[str, Any], set[str]]]:
    """Every object of a parse tree, with the tables that it may name.

    A WITH name counts only where it is defined: anywhere else it would be a system table's.
    """
    if isinstance(value, list):
        for child in value:
            yield from _nodes(child, tables)
    elif isinstance(value, dict):
        for cte in value.get("cte_map", {}).get("map", ()):
            yield from _nodes(cte, tables)
            tables = tables | {cte["key"].lower()}
        yield value, tables
        for key, child in value.items():
            if key == "right" and value["type"] == "RECURSIVE_CTE_NODE":
                yield from _nodes(child, tables | {value["cte_name"].lower()})
            elif key != "cte_map" and isinstance(child, dict | list):
                yield from _nodes(child, tables)


def _answer(database: Database, method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        reply = pickle.dumps(("ok", getattr(database, method)(*arguments)))
    except (duckdb.OutOfMemoryException, MemoryError):
        return pickle.dumps(("memory", None))
    except Exception as error:  # whatever a query raises is the query's fault
        return pickle.dumps(("error", str(error)[:500]))
    if len(reply) > LARGEST_RESULT:
        return pickle.dumps(("error", f"the result is over {LARGEST_RESULT >> 20} MB"))
    return reply


def main(memory_mb: int, timeout_secs: float) -> None:
    if sys.platform == "linux":
        import resource

        most = (memory_mb + _INTERPRETER_MB) << 20
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.modules["pandas"] = None  # type: ignore[assignment]  # DuckDB imports it if it can
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever DuckDB prints must not land among the replies
    database = Database(memory_mb)
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)  # ends with the parent's pipe
        if method == "select":
            faulthandler.dump_traceback_later(timeout_secs, exit=True)
        reply = _answer(database, method, arguments)
        faulthandler.cancel_dump_traceback_later()
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
