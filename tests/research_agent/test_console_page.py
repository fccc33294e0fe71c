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


def test_markdown_is_laid_out_but_brings_no_link_image_or_tag(lab, http):
    foreign = "[here](http://a.test) ![x](http://a.test/x.png) <b>no</b> \ue0009\ue000"
    lab.agent = final(f"**Bold** close*volume*open\n\n|A|B|\n|-|-|\n|x|7.7%|\n\n{foreign}")
    page = http.get(f"/research/{lab.research('Go')['id']}").text
    assert "<strong>Bold</strong> close*volume*open" in page and "<td><mark" in page
    assert not re.search(r'(href|src)="http://a.test|<b>no', page)


def test_a_one_shot_reply_is_shown(lab, http):
    lab.router = {"action": "Ask Clarity", "input": {"questions": "- Which **year**?"}}
    assert "<strong>year</strong>" in http.get(f"/research/{lab.research('Go')['id']}").text


def test_a_waiting_run_shows_the_command_that_approves_it(lab, http):
    (waiting,) = lab.research("Go", "--semi-automated")["awaiting"]
    page = http.get(f"/research/{waiting['id']}").text
    assert f"research approve {waiting['id']} {waiting['code']}" in page
