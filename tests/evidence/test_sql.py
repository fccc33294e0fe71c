from datetime import date, datetime

import numpy as np
import pytest

from tests.support.evidence_servers import EvidenceServer
from tradewarden.core.clock import DAY, SimulatedClock, to_instant
from tradewarden.core.errors import InputError
from tradewarden.evidence.sql import Sql
from tradewarden.market.sample import SampleSource
from tradewarden.market.view import MarketView

BEFORE_SPLIT, AFTER_SPLIT = "2023-06-02 09:30", "2023-06-05 09:30"  # GROWTH splits 4 for 1


@pytest.fixture(scope="module")
def view(calendar):
    source = SampleSource(calendar)
    return MarketView(
        SimulatedClock(), calendar, lambda names, seconds: source.load(names, seconds, None, None)
    )


@pytest.fixture(scope="module")
def shared_sql(view):
    yield (sql := Sql(view, memory_mb=256))
    sql.close()


@pytest.fixture
def sql(view, shared_sql):
    view.clock.now = to_instant(BEFORE_SPLIT)
    view.reload(["GROWTH", "DEMO"], DAY)
    return shared_sql


def one(sql, text):
    ((value,),) = sql.run(text, 1).rows
    return value


def test_bars_end_with_the_last_completed_one_and_grow_with_the_clock(sql, view):
    assert one(sql, "SELECT max(time) FROM bars") == datetime(2023, 6, 1, 9, 30)
    view.clock.now = to_instant("2023-06-02 16:00")
    assert one(sql, "SELECT max(time) FROM bars;") == datetime(2023, 6, 2, 9, 30)
    view.clock.now = to_instant("2021-01-05 09:30")
    assert one(sql, "select max(time) from BARS -- earlier") == datetime(2021, 1, 4, 9, 30)


def test_bars_equal_the_views_history_on_both_sides_of_a_split(sql, view):
    for moment in (BEFORE_SPLIT, AFTER_SPLIT, "2023-07-03 09:30"):
        view.clock.now = to_instant(moment)
        rows = sql.run("SELECT * EXCLUDE (symbol, time) FROM bars WHERE symbol = 'GROWTH'", 9999)
        assert np.array_equal(np.array(rows.rows).T, view.history("GROWTH", 9999).values)


def test_row_order_does_not_depend_on_earlier_queries(sql, view):
    for moment in (BEFORE_SPLIT, AFTER_SPLIT, "2023-07-03 09:30"):
        view.clock.now = to_instant(moment)
        stepwise = sql.query("FROM bars")
    view.reload(["DEMO", "GROWTH"], DAY)
    assert sql.query("FROM bars") == stepwise


def test_a_symbol_that_was_only_looked_at_is_not_in_the_table(sql, view):
    view.history("STEADY", 5)
    assert one(sql, "SELECT list(DISTINCT symbol ORDER BY symbol) FROM bars") == ["DEMO", "GROWTH"]


def test_times_are_the_exchanges_and_now_is_the_clocks(sql, view):
    assert one(sql, "SELECT count(DISTINCT time::TIME) FROM bars") == 1  # winter and summer
    assert sql.run("SELECT now(), current_timestamp, current_date, today()", 1).rows == [
        (*[datetime(2023, 6, 2, 9, 30)] * 2, *[date(2023, 6, 2)] * 2)
    ]
    view.reload(["PLAY/USD"], DAY)
    assert one(sql, "SELECT max(time) FROM bars") == datetime(2023, 6, 1)


def test_the_time_of_day_is_the_clocks_too(sql):
    assert one(sql, "SELECT current_time || ' ' || localtime") == "09:30:00 09:30:00"


def test_a_with_clause_may_build_on_earlier_ones_and_on_itself(sql):
    counted = "c(n) AS (FROM a UNION ALL SELECT n + 1 FROM c WHERE n < 3)"
    assert one(sql, f"WITH RECURSIVE a AS (SELECT 1), {counted} SELECT sum(n) FROM c") == 6


def test_ordinary_analysis_is_allowed(sql):
    (row,) = sql.query(
        """WITH r AS (SELECT symbol, time, close / lag(close) OVER (PARTITION BY symbol
                      ORDER BY time) - 1 AS change FROM bars),
                wide AS (PIVOT r ON symbol IN ('DEMO', 'GROWTH') USING first(change) GROUP BY time)
           SELECT corr(DEMO, GROWTH) AS together, count(*) AS days FROM wide, range(1)
           WHERE time > current_date - INTERVAL 7 DAY"""
    )
    assert -1 <= row["together"] <= 1 and row["days"] == 4
    assert [column["column_name"] for column in sql.query("DESCRIBE bars")][:2] == [
        "symbol",
        "time",
    ]


def test_stored_rows_can_be_joined_for_one_query_only(sql):
    weights = [{"symbol": "DEMO", "weight": 0.5, "note": "it's; DROP"}, {"symbol": "NONE"}]
    found = sql.query(
        "SELECT DISTINCT weight, note FROM bars JOIN w USING (symbol)", {"w": weights}
    )
    assert found == [{"weight": 0.5, "note": "it's; DROP"}]
    with pytest.raises(InputError, match="no table 'w'"):
        sql.query("FROM w")
    with pytest.raises(InputError, match="cannot be a table's name"):
        sql.query("FROM bars", {"bars": weights})


def test_no_other_table_file_url_extension_or_setting_is_reachable(sql, tmp_path):
    (file := tmp_path / "future.csv").write_text("close\n31415\n")
    with EvidenceServer() as server:
        for text in (
            "FROM known_bars",
            "FROM information_schema.tables",
            "FROM duckdb_settings()",
            "FROM pg_settings",
            "SELECT current_setting('home_directory')",
            "WITH pg_settings AS (FROM pg_settings) FROM pg_settings",
            "WITH a AS (FROM pg_settings), pg_settings AS (SELECT 1) FROM a",
            "WITH RECURSIVE pg_settings AS (FROM pg_settings UNION FROM pg_settings) "
            "FROM pg_settings",
            "SELECT system.main.now()",
            "FROM bars TABLESAMPLE 5",
            "SHOW ALL TABLES",
            f"FROM '{file}'",
            f"SELECT (SELECT max(close) FROM read_csv('{file}'))",
            f"""FROM (WITH "{file}" AS (SELECT 1) SELECT 1), '{file}'""",
            f"""WITH "{file}" AS (FROM '{file}') FROM '{file}'""",
            f"FROM query('FROM ''{file}''')",
            f"FROM glob('{tmp_path}/*')",
            f"FROM '{server.url}/future.csv'",
            f"FROM read_json('{server.url}/future.json')",
            f"COPY bars TO '{tmp_path}/out.csv'",
            f"ATTACH '{tmp_path}/other.db'",
            f"LOAD '{tmp_path}/made_up.duckdb_extension'",
            "SET enable_external_access = true",
            "PRAGMA database_list",
            "DROP VIEW bars",
            "SELECT 1; DROP VIEW bars",
            "SELECT random()",
            "FROM bars USING SAMPLE 5",
            "",
        ):
            with pytest.raises(InputError) as raised:
                sql.query(text)
            assert "31415" not in str(raised.value).replace(str(tmp_path), ""), text
    assert server.requests == [] and list(tmp_path.iterdir()) == [file]
    assert one(sql, "SELECT count(*) FROM bars") > 1000


def test_a_mistake_is_explained(sql, view):
    with pytest.raises(InputError, match="price"):
        sql.query("SELECT price FROM bars")
    with pytest.raises(InputError, match="syntax error"):
        sql.query("SELEC 1")
    with pytest.raises(InputError, match="share a name"):
        sql.query("SELECT close, close FROM bars")
    view.reload([])
    with pytest.raises(InputError, match="bars has no symbols"):
        sql.query("FROM bars")


def test_rows_and_length_are_limited(sql):
    assert sql.run("FROM range(1000000000000)", 3) == (["range"], [(0,), (1,), (2,)], True)
    with pytest.raises(InputError, match="over 100,000 rows"):
        sql.query("FROM range(100001)")
    with pytest.raises(InputError, match="characters long"):
        sql.query("SELECT 1" + " " * 20_000)


def test_a_query_that_wants_too_much_memory_is_stopped_and_the_next_one_works(sql):
    with pytest.raises(InputError, match="over 256 MB"):
        sql.query("SELECT length(repeat(symbol, 250000000)) FROM bars LIMIT 1")
    assert one(sql, "SELECT count(*) FROM bars") > 1000


def test_a_query_that_never_ends_is_stopped(sql, view):
    with pytest.raises(InputError, match=r"over 0\.2 seconds"):
        Sql(view, timeout_secs=0.2).query(
            "SELECT sum(a.close * b.range) FROM bars a, range(1e12::BIGINT) b"
        )
