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
def at(server, home):
    """Evidence as of a New York time, built afresh each time over one disk cache."""

    def build(moment, **overrides):
        values = {**server.settings, **overrides}
        view = MarketView(SimulatedClock(to_instant(moment)), None, None)
        return build_evidence(Settings(**values), view)

    return build
