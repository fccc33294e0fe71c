import pytest

from tests.support.research import Lab
from tradewarden.app.settings import load_settings
from tradewarden.app.store import open_store


@pytest.fixture
def lab(cli, monkeypatch):
    with Lab(cli) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def store(home):
    with open_store(load_settings(), "research") as opened:
        yield opened
