import os

import pytest

from tests.support.evidence_servers import EvidenceServer
from tradewarden.app.evidence import build_evidence
from tradewarden.app.settings import Settings
from tradewarden.core.clock import SimulatedClock, to_instant
from tradewarden.market.view import MarketView


@pytest.fixture
def server():
    with EvidenceServer() as running:
        yield running


@pytest.fixture
def at(server, tmp_path, monkeypatch):
    """Evidence as of a New York time, built afresh each time over one disk cache."""
    for name in set(map(str.upper, server.settings)) & set(os.environ):
        monkeypatch.delenv(name)

    def build(moment, **overrides):
        values = {**server.settings, "tradewarden_home": tmp_path / "home", **overrides}
        view = MarketView(SimulatedClock(to_instant(moment)), None, None)
        return build_evidence(Settings(_env_file=None, **values), view)

    return build
