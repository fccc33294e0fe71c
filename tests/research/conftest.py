import json

import pytest

from tradewarden.app.settings import load_settings


@pytest.fixture(scope="session")
def hours(calendar):
    return calendar.stocks


@pytest.fixture
def settings(home):
    return load_settings()


@pytest.fixture
def ask(cli):
    """Runs a command that must succeed, and gives its JSON."""

    def ask(*arguments):
        code, out, err = cli(*arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    return ask


@pytest.fixture
def in_process(monkeypatch):
    """Sweeps run their trials in this process, which saves starting workers."""
    from tests.support.sweeps import InlineExecutor

    monkeypatch.setattr("tradewarden.research.sweeps.api.open_executor", InlineExecutor)
