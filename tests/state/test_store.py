"""One suite for both stores, then what is particular to each."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import redis

from tests.support.redis_server import RedisServer, free_port
from tradewarden.core.errors import InputError, JournalError, LeaseLost
from tradewarden.core.events import Note
from tradewarden.state.heartbeat import Heartbeat
from tradewarden.state.journal import StoredJournal, load_snapshot, read_events
from tradewarden.state.redis_store import RedisStore
from tradewarden.state.sqlite_store import SqliteStore
from tradewarden.state.store import ABSENT, Append, Conflict, Put, StoreError


def together(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def expired(store, name="leader"):
    lease = store.acquire(name, "paused", 0.01)
    time.sleep(0.03)
    return lease


def test_a_log_is_read_from_any_position_by_another_connection(connect):
    connect().commit(*(Append("log", bytes([n, 255])) for n in range(5)))
    reader = connect()
    assert reader.length("log") == 5
    assert reader.read("log", 3) == [b"\x03\xff", b"\x04\xff"]
    assert reader.read("log", 1, 1) == [b"\x01\xff"]
    assert reader.read("log", 5) == reader.read("log", 0, 0) == reader.read("other") == []


def test_spaces_share_nothing(connect):
    paper, live = connect("paper"), connect("live")
    paper.commit(Append("log", b"x"), Put("t", "k", b"x"), fence=paper.acquire("leader", "a", 60))
    assert (live.length("log"), live.scan("t"), live.holder("leader")) == (0, [], None)


@pytest.mark.parametrize("stale", [Append("log", b"late", 0), Put("t", "k", b"late", ABSENT)])
def test_a_commit_with_one_stale_change_writes_nothing(store, stale):
    store.commit(Append("log", b"first", 0), Put("t", "k", b"first", ABSENT))
    with pytest.raises(Conflict):
        store.commit(Put("t", "other", b"x"), stale)
    assert store.read("log") == [b"first"]
    assert [(record.key, record.value) for record in store.scan("t")] == [("k", b"first")]


def test_a_record_that_was_deleted_and_written_again_has_a_new_version(store):
    store.commit(Put("t", "a:'é", b""))
    old = store.get("t", "a:'é")
    assert old.value == b""
    store.commit(Put("t", old.key, None, old.version))
    assert store.get("t", old.key) is None
    store.commit(Put("t", old.key, b"1:2"))
    with pytest.raises(Conflict):
        store.commit(Put("t", old.key, b"stale", old.version))
    assert store.get("t", old.key).value == b"1:2"


def test_of_processes_that_start_together_one_gets_the_lease(connect):
    leases = together(lambda n: connect().acquire("leader", f"host:{n}", 60))
    assert [lease for lease in leases if lease] == [connect().holder("leader")]


def test_a_holder_that_wakes_after_failover_can_do_nothing(store):
    old = expired(store)
    new = store.acquire("leader", "paused", 60)
    assert new.token > old.token
    with pytest.raises(LeaseLost):
        store.commit(Append("log", b"x"), fence=old)
    with pytest.raises(LeaseLost):
        store.renew(old, 60)
    store.release(old)
    assert (store.holder("leader"), store.length("log")) == (new, 0)


def test_an_expired_lease_is_lost_even_when_nobody_took_it(store):
    with pytest.raises(LeaseLost):
        store.commit(Append("log", b"x"), fence=expired(store))


def test_a_heartbeat_keeps_a_lease_past_its_term_and_then_releases_it(store):
    lease = store.acquire("leader", "a", 1)
    with Heartbeat(store, lease, 1) as heartbeat:
        time.sleep(1.1)
        assert heartbeat.held
        assert store.acquire("leader", "b", 60) is None
    assert not heartbeat.held
    assert store.acquire("leader", "b", 60)


def test_spenders_that_race_never_pass_the_ceiling(connect):
    def spend(_):
        store = connect()
        return [store.add("tree", Decimal("0.1"), Decimal(2)) for _ in range(10)]

    totals = [total for totals in together(spend) for total in totals if total]
    assert sorted(totals) == [Decimal(n) / 10 for n in range(1, 21)]
    assert connect().total("tree") == 2


def test_workers_that_race_do_each_job_once(connect):
    connect().commit(*(Put("queue", str(n), b"") for n in range(20)))

    def work(n):
        store = connect()
        while claimed := store.claim("queue", f"worker{n}", 60):
            lease, job = claimed
            store.commit(Append("done", job.key.encode()), Put("queue", job.key, None), fence=lease)
            store.release(lease)

    together(work)
    assert sorted(map(int, connect().read("done"))) == list(range(20))


def test_a_dead_workers_job_is_claimed_again_and_a_rewritten_one_waits_its_turn(store):
    store.commit(Put("queue", "a", b""), Put("queue", "b", b""), Put("queue", "c", b""))
    store.commit(Put("queue", "b", b""))
    expired(store, "queue/a")
    assert store.claim("queue", "w", 60, prefix="z") is None
    assert [store.claim("queue", "w", 60)[1].key for _ in range(3)] == ["a", "c", "b"]
    assert store.claim("queue", "w", 60) is None


def test_a_snapshot_and_the_events_after_it_cover_the_journal(store):
    journal = StoredJournal(store, store.acquire("leader", "a", 60), 0)
    notes = [Note(n, "test", "x") for n in range(3)]
    journal.append(notes[0])
    journal.save_snapshot("count", {"notes": 1})
    journal.append(notes[1])
    journal.append(notes[2])
    snapshot = load_snapshot(store, "count", dict[str, int])
    assert snapshot.state == {"notes": 1}
    assert list(read_events(store, snapshot.position)) == notes[1:]
    assert list(read_events(store, 0, 2)) == notes[:2]
    assert load_snapshot(store, "count", list[int]) is None


def test_a_journal_that_is_not_where_its_writer_left_it_takes_no_more(store):
    journal = StoredJournal(store, store.acquire("leader", "a", 60), 1)
    with pytest.raises(Conflict):
        journal.append(Note(0, "test", "x"))
    store.commit(Append("journal", b"{}"))
    with pytest.raises(JournalError, match="closed"):
        journal.append(Note(0, "test", "x"))
    with pytest.raises(InputError, match=r"event 1 .* is damaged"):
        list(read_events(store))


def test_a_newer_sqlite_format_is_refused(tmp_path):
    SqliteStore(path := tmp_path / "s").close()
    assert path.stat().st_mode & 0o077 == 0
    sqlite3.connect(path).execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="format 2"):
        SqliteStore(path)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "s").write_text("notes " * 100)
    with pytest.raises(StoreError, match=str(path)):
        SqliteStore(path)
    assert path.read_text() == "notes " * 100


def test_a_newer_redis_format_is_refused(tmp_path):
    with RedisServer(tmp_path) as server:
        redis.Redis.from_url(server.url).set("tradewarden:a:format", 2)
        with pytest.raises(InputError, match="format 2"):
            RedisStore(server.url, "a")


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"appendonly": "no"}, "appendonly yes"),
        ({"appendfsync": "no"}, "appendfsync always"),
        ({"maxmemory_policy": "allkeys-lru"}, "maxmemory-policy noeviction"),
    ],
)
def test_a_redis_that_may_lose_data_is_refused_by_setting(tmp_path, settings, fix):
    with RedisServer(tmp_path, **settings) as server, pytest.raises(InputError, match=fix):
        RedisStore(server.url, "a")


def test_a_killed_redis_keeps_its_commits_and_its_lease(tmp_path):
    with RedisServer(tmp_path) as server, RedisStore(server.url, "a") as store:
        lease = store.acquire("leader", "a", 60)
        store.commit(Append("log", b"1"), fence=lease)
        server.kill()
        with pytest.raises(StoreError):
            store.commit(Append("log", b"lost"), fence=lease)
        server.start()
        store.commit(Append("log", b"2", 1), fence=lease)
        assert store.read("log") == [b"1", b"2"]


def test_redis_errors_do_not_show_the_password(tmp_path):
    with RedisServer(tmp_path, requirepass="right") as server:
        with pytest.raises(StoreError, match="refused the password") as refused:
            RedisStore(f"redis://:hunter22@127.0.0.1:{server.port}", "a")
        assert "hunter22" not in str(refused.value)


@pytest.mark.parametrize("url", ["127.0.0.1:{}", "redis://127.0.0.1:{}/live"])
def test_a_redis_url_with_no_scheme_or_a_database_that_is_no_number_is_refused(url):
    with pytest.raises(InputError, match="REDIS_URL must look like"):
        RedisStore(url.format(free_port()), "a")
