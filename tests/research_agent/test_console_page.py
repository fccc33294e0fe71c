import re

import httpx2
import pytest

from tests.support.consoles import BEARER, TOKEN
from tests.support.research import act, factor_call, final, in_order
from tradewarden.app.settings import load_settings
from tradewarden.console.research import research
from tradewarden.console.server import ConsoleServer, make_app


@pytest.fixture
def http():
    server = ConsoleServer(make_app([research(load_settings())], TOKEN), 0)
    server.start()
    with httpx2.Client(base_url=server.url, headers=BEARER, trust_env=False) as client:
        yield client
    server.stop()


def test_a_figure_links_to_its_tear_sheet_and_the_models_text_stays_text(lab, http):
    assert "none yet" in http.get("/research").text
    lab.agent = in_order(
        act(factor_call()), lambda r: final(f"<i>Sharpe</i> {r.results[0]['sharpe']:.2f}, or 77.7%")
    )
    run = lab.research("Is <script>this</script> good?")
    assert f'href="/research/{run["id"]}"' in http.get("/research").text
    page = http.get(f"/research/{run['id']}").text
    assert "<i>" not in page and "<script>this" not in page
    assert re.search(r"<mark[^>]*>77.7%</mark>", page)
    link = re.search(r'href="([^"]+)" title="sharpe = ', page)[1]
    assert "momentum_20d" in http.get(link).text
    assert http.get(f"/research/{run['id']}/experiments/0").status_code == 404
    assert http.get("/research/none").status_code == 404


def test_a_waiting_run_shows_the_command_that_approves_it(lab, http):
    (waiting,) = lab.research("Go", "--semi-automated")["awaiting"]
    page = http.get(f"/research/{waiting['id']}").text
    assert f"research approve {waiting['id']} {waiting['code']}" in page
