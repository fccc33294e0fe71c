"""The store in Redis, for processes on several machines. Leases run on the server's clock."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis

from tradewarden.core.errors import InputError
from tradewarden.state.store import (
    STORE_FORMAT,
    Append,
    Change,
    Lease,
    Record,
    Store,
    StoreError,
    conflict,
    lost,
)

_TIMEOUT_SECS = 2

# A record is stored as "version:value", and a lease as "token:holder" in a key that expires.
# KEYS: the sequence, the fence, then one key a change. ARGV: the fence's value or "", then for
# each change its kind, field, value and the version or length that it expects, or -1.
_COMMIT = """
if ARGV[1] ~= '' and redis.call('GET', KEYS[2]) ~= ARGV[1] then return -1 end
for i = 1, #KEYS - 2 do
  local kind, field, expected = ARGV[4 * i - 2], ARGV[4 * i - 1], tonumber(ARGV[4 * i + 1])
  if expected >= 0 then
    local found
    if kind == 'append' then
      found = redis.call('LLEN', KEYS[i + 2])
    else
      found = tonumber(string.match(redis.call('HGET', KEYS[i + 2], field) or '0', '^%d+'))
    end
    if found ~= expected then return i end
  end
end
local version = redis.call('INCRBY', KEYS[1], #KEYS - 2) - (#KEYS - 2)
for i = 1, #KEYS - 2 do
  local kind, field, value = ARGV[4 * i - 2], ARGV[4 * i - 1], ARGV[4 * i]
  if kind == 'append' then
    redis.call('RPUSH', KEYS[i + 2], value)
  elseif kind == 'put' then
    redis.call('HSET', KEYS[i + 2], field, string.format('%d:', version + i) .. value)
  else
    redis.call('HDEL', KEYS[i + 2], field)
  end
end
return 0
"""
_ACQUIRE = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
local token = redis.call('INCR', KEYS[1])
redis.call('SET', KEYS[2], string.format('%d:', token) .. ARGV[1], 'PX', ARGV[2])
return token
"""
_EXPIRE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class RedisStore(Store):
    def __init__(self, url: str, space: str) -> None:
        """`space` keeps this store's keys apart from every other's on the server."""
        try:
            parts = urlsplit(url := url.strip())
            # redis-py would read a database that is no number as 0, which may be another's.
            if parts.scheme != "unix" and not re.fullmatch(r"/?\d*/?", parts.path):
                raise ValueError
            # A client from a URL never retries, and it must not: a write could be repeated.
            self._redis: Any = redis.Redis.from_url(
                url, socket_timeout=_TIMEOUT_SECS, socket_connect_timeout=_TIMEOUT_SECS
            )
        except ValueError:
            raise InputError("REDIS_URL must look like redis://HOST:6379/0") from None
        where = self._redis.connection_pool.connection_kwargs
        server = where.get("path") or f"{where.get('host')}:{where.get('port', 6379)}"
        self.location = f"Redis {server} ({space})"
        self._prefix = f"tradewarden:{space}:"
        self._sequence = f"{self._prefix}sequence"
        self._commit, self._acquire, self._expire = map(
            self._redis.register_script, (_COMMIT, _ACQUIRE, _EXPIRE)
        )
        with self._guarded():
            self._refuse_if_lossy()
            self._redis.set(f"{self._prefix}format", STORE_FORMAT, nx=True)
            self._check_format(int(self._redis.get(f"{self._prefix}format") or STORE_FORMAT))

    def commit(self, *changes: Change, fence: Lease | None = None) -> None:
        keys = [self._sequence, self._key("lease", fence.name if fence else "")]
        values: list[str | bytes | int] = [_lease_value(fence) if fence else ""]
        for change in changes:
            if isinstance(change, Append):
                keys.append(self._key("log", change.log))
                values += ["append", "", change.entry]
                expected = change.after
            else:
                keys.append(self._key("table", change.table))
                kind = "delete" if change.value is None else "put"
                values += [kind, change.key, change.value or b""]
                expected = change.version
            values.append(-1 if expected is None else expected)
        with self._guarded():
            failed = self._commit(keys, values)
        if failed:
            raise lost(fence) if fence and failed < 0 else conflict(changes[failed - 1])

    def get(self, table: str, key: str) -> Record | None:
        with self._guarded():
            stored = self._redis.hget(self._key("table", table), key)
        return None if stored is None else _record(key, stored)

    def scan(self, table: str) -> list[Record]:
        with self._guarded():
            stored = self._redis.hgetall(self._key("table", table))
        records = (_record(key.decode(), value) for key, value in stored.items())
        return sorted(records, key=lambda record: record.version)

    def read(self, log: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        if limit == 0:
            return []
        last = -1 if limit is None else after + limit - 1
        with self._guarded():
            return list(self._redis.lrange(self._key("log", log), after, last))

    def length(self, log: str) -> int:
        with self._guarded():
            return int(self._redis.llen(self._key("log", log)))

    def acquire(self, name: str, holder: str, ttl_secs: float) -> Lease | None:
        keys = [self._sequence, self._key("lease", name)]
        with self._guarded():
            token = self._acquire(keys, [holder, max(1, round(ttl_secs * 1000))])
        return Lease(name, holder, token) if token else None

    def renew(self, lease: Lease, ttl_secs: float) -> None:
        if not self._expire_in(lease, ttl_secs):
            raise lost(lease)

    def holder(self, name: str) -> Lease | None:
        with self._guarded():
            stored = self._redis.get(self._key("lease", name))
        if stored is None:
            return None
        token, _, holder = stored.decode().partition(":")
        return Lease(name, holder, int(token))

    def release(self, lease: Lease) -> None:
        self._expire_in(lease, 0)

    def close(self) -> None:
        self._redis.close()

    def weakness(self) -> str:
        always = self._fsync_policy() == "always"
        return "" if always else "without `appendfsync always` a power cut can lose its last second"

    def _fsync_policy(self) -> str | None:
        """The server's `appendfsync`, or None where it does not allow CONFIG."""
        with self._guarded():
            try:
                return str(self._redis.config_get("appendfsync")["appendfsync"])
            except (redis.ResponseError, KeyError):
                return None

    def _refuse_if_lossy(self) -> None:
        info = self._redis.info()
        faults = []
        if not info.get("aof_enabled"):
            faults.append("would forget orders when it restarts: set `appendonly yes`")
        elif self._fsync_policy() == "no":
            faults.append("would forget orders in a power cut: set `appendfsync always`")
        if info.get("maxmemory_policy") != "noeviction":
            faults.append("may evict the journal: set `maxmemory-policy noeviction`")
        if faults:
            self.close()
            raise InputError(f"{self.location} {'; and it '.join(faults)}")

    def _expire_in(self, lease: Lease, secs: float) -> bool:
        with self._guarded():
            key = self._key("lease", lease.name)
            return bool(self._expire([key], [_lease_value(lease), round(secs * 1000)]))

    def _key(self, kind: str, name: str) -> str:
        return f"{self._prefix}{kind}:{name}"

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            raise StoreError(f"{self.location} refused the password in REDIS_URL") from None
        except redis.RedisError as error:
            raise StoreError(f"cannot use the store at {self.location}: {error}") from error


def _lease_value(lease: Lease) -> str:
    return f"{lease.token}:{lease.holder}"


def _record(key: str, stored: bytes) -> Record:
    version, _, value = stored.partition(b":")
    return Record(key, value, int(version))
