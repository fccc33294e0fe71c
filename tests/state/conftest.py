from contextlib import ExitStack

import pytest

from tests.support.redis_server import RedisServer
from tradewarden.state.redis_store import RedisStore
from tradewarden.state.sqlite_store import SqliteStore


@pytest.fixture(params=["sqlite", "redis"])
def connect(request, tmp_path):
    """Opens one more connection to the same store each time it is called."""
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield lambda space="a": stack.enter_context(SqliteStore(tmp_path / f"{space}.sqlite"))
        else:
            url = stack.enter_context(RedisServer(tmp_path)).url
            yield lambda space="a": stack.enter_context(RedisStore(url, space))


@pytest.fixture
def store(connect):
    return connect()
