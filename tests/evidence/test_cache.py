import msgspec
import pytest

from tradewarden.core.errors import DataError, InputError
from tradewarden.evidence.cache import ReplyCache
from tradewarden.evidence.pace import SharedPace


def read(folder, reply, *, now, since, origin="host"):
    def fetch():
        if reply is None:
            raise DataError("offline")
        return reply

    return ReplyCache(folder, origin, lambda: now).get("key", fetch, bytes, since=since)


def test_a_copy_serves_every_moment_before_it_was_fetched(tmp_path):
    read(tmp_path, b"first", now=5000, since=5000)
    assert read(tmp_path, None, now=10**9, since=4000) == b"first"
    assert read(tmp_path, b"second", now=10**9, since=6000) == b"second"


def test_a_running_daemon_refreshes_its_copy_as_time_passes(tmp_path):
    now = 5000
    cache = ReplyCache(tmp_path, "host", lambda: now)
    seen = []
    for now in (5000, 5030, 5100):
        seen.append(cache.get("key", lambda now=now: b"%d" % now, int, since=now))
    assert seen == [5000, 5000, 5100]


def test_a_stale_copy_is_never_served_when_the_source_is_down(tmp_path):
    read(tmp_path, b"first", now=5000, since=5000)
    with pytest.raises(DataError):
        read(tmp_path, None, now=9000, since=9000)


def test_another_host_has_its_own_copies(tmp_path):
    read(tmp_path, b"test server", now=5000, since=0)
    assert read(tmp_path, b"real", now=5000, since=0, origin="other") == b"real"


def test_a_damaged_file_is_fetched_again_and_a_newer_format_is_refused(tmp_path):
    read(tmp_path, b"first", now=5000, since=0)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    assert read(tmp_path, b"again", now=5000, since=0) == b"again"
    path.write_bytes(msgspec.msgpack.encode({"format": 99}))
    with pytest.raises(InputError, match="newer tradewarden"):
        read(tmp_path, b"again", now=5000, since=0)


def test_separate_clients_share_one_rate_limit(tmp_path):
    now, waits = 1000.0, []
    for _ in range(6):
        SharedPace(tmp_path, 4, lambda: now, waits.append).acquire()
    assert waits == [0, 0.25, 0.5, 0.75, 1, 1.25]
    SharedPace(tmp_path, 4, lambda: now + 60, waits.append).acquire()
    assert waits[-1] == 0 and len(list(tmp_path.iterdir())) == 1
