import json
import re
import signal
import stat
import subprocess
import sys

import httpx2
import pytest

from tests.support.browser import open_page
from tests.support.consoles import BEARER, TOKEN, daemon_with_console
from tests.support.model_server import ModelServer, call
from tests.support.stories import HOSTILE
from tests.support.webhook import open_webhook
from tradewarden import Strategy
from tradewarden.app.settings import load_settings
from tradewarden.console import feed
from tradewarden.console.access import stored_token
from tradewarden.console.launch import serve
from tradewarden.core import events
from tradewarden.core.errors import InputError


class Cautious(Strategy):
    """One small order goes through, and two large ones wait for a person."""

    symbols = ["DEMO", "STEADY", "CYCLIC"]
    risk = {"approval_above_notional": 5_000, "max_position_pct": 40, "max_daily_loss_pct": 5}

    def initialize(self):
        self.sleeptime = "1D"

    def on_trading_iteration(self):
        for symbol, quantity in (("CYCLIC", 10), ("DEMO", 100), ("STEADY", 200)):
            self.submit_order(self.create_order(symbol, quantity, "buy"))


class Advised(Cautious):
    def initialize(self):
        self.sleeptime = "1D"
        self.agents.create(name="trader", allow_trading=True, system_prompt="Trade.")

    def on_trading_iteration(self):
        self.agents["trader"].run(context={"research": "Earnings beat"})


@pytest.fixture
def daemon():
    with daemon_with_console(Cautious) as running:
        yield running


def held(daemon):
    return {position.symbol: position.quantity for position in daemon.operator.status().positions}


def test_in_a_browser_an_operator_approves_an_order_and_halts_the_daemon(daemon):
    with open_page() as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept("too soon"))
        page.goto(daemon.url)
        assert "DEMO" not in page.content()
        page.fill("#token", "not-the-token-at-all")
        page.keyboard.press("Enter")
        page.get_by_text("That token was not accepted").wait_for()

        page.goto(f"{daemon.url}/#token={TOKEN}")
        page.locator(".decision summary").first.click()
        assert TOKEN not in page.url
        page.locator(".approval", has_text="Buy 100 DEMO").get_by_text("Approve").click()
        page.locator("#positions").get_by_text("DEMO").wait_for()
        assert held(daemon) == {"CYCLIC": 10, "DEMO": 100}
        assert "approved by console" in page.locator(".decision[open]").inner_text()

        page.get_by_role("button", name="Reject").click()
        page.locator(".decision[open]", has_text="rejected by console: too soon").wait_for()

        page.get_by_role("button", name="Halt").click()
        page.locator("#trading-state", has_text="Halted").wait_for()
        assert daemon.operator.status().state == "halted"

        daemon.operator.resume("another person")  # the page follows with no click
        page.locator("#trading-state", has_text="Active").wait_for()
        daemon.stop()
        page.locator("#offline").wait_for()
    halts = [e for e in daemon.operator.events() if isinstance(e, events.HaltChanged)]
    assert (halts[0].state, halts[0].by) == ("halted", "console")
    assert len(daemon.world.sim.placed()) == 2
    assert all(url.startswith((daemon.url, "data:")) for url in requested)


def test_a_request_without_the_token_reads_nothing_and_changes_nothing(daemon):
    http, order_id = daemon.http, daemon.operator.status().approvals[0].id
    cookie = http.post("/session", headers=BEARER).headers["set-cookie"]
    assert TOKEN not in cookie
    assert "httponly" in cookie.lower() and "samesite=strict" in cookie.lower()
    http.cookies.clear()
    before = daemon.operator.events()

    for path in ("/", "/decisions", "/runs", "/research", "/openapi.json", f"/?token={TOKEN}"):
        reply = http.get(path)
        assert (reply.status_code, "DEMO" in reply.text) == (401, False)
    refused = [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": "Bearer caf\xe9".encode("latin-1")}, 401),
        ({"Cookie": cookie.partition(";")[0]}, 401),  # all that another site's form could send
        ({**BEARER, "Origin": "http://127.0.0.1:1"}, 403),
        ({**BEARER, "Origin": "null"}, 403),
        ({**BEARER, "Host": "rebound.example"}, 403),
    ]
    for action in ("approve", "reject", "halt", "resume", "flatten"):
        for headers, status in refused:
            reply = http.post(f"/actions/{action}", json={"order_id": order_id}, headers=headers)
            assert reply.status_code == status
        assert http.get(f"/actions/{action}", headers=BEARER).status_code == 405

    assert daemon.operator.events() == before
    assert len(daemon.world.sim.placed()) == 1
    assert len(daemon.operator.status().approvals) == 2
    reply = http.get("/", headers={"Cookie": cookie.partition(";")[0]})
    assert (reply.status_code, reply.headers["x-frame-options"]) == (200, "DENY")
    assert TOKEN not in reply.text


def test_each_action_does_its_work_once_and_is_in_the_timeline(daemon):
    def act(action, **body):
        return daemon.http.post(f"/actions/{action}", json=body or None, headers=BEARER)

    first, second = (order.id for order in daemon.operator.status().approvals)
    assert "is filled" in act("approve", order_id=first).json()["message"]
    again = act("approve", order_id=first)
    assert (again.status_code, "not waiting for approval" in again.text) == (409, True)
    assert act("reject", order_id=second, reason="too large").status_code == 200
    assert held(daemon) == {"CYCLIC": 10, "DEMO": 100}
    assert act("explode").status_code == 422
    assert act("flatten").status_code == 200
    assert held(daemon) == {}
    assert act("resume").status_code == 200
    timeline = daemon.http.get("/decisions", headers=BEARER).text
    for told in ("approved by console", "rejected by console: too large", "By console: flatten"):
        assert told in timeline
    assert "Resumed" in timeline
    one = daemon.http.get("/decisions", params={"about": second}, headers=BEARER).text
    assert re.findall('data-id="(.*?)"', one) == [second]


def test_an_agents_order_is_told_by_the_console_by_why_and_as_text(cli):
    order = call("orders_submit_order", symbol="DEMO", side="buy", quantity=100, reason=HOSTILE)
    with (
        ModelServer([order, "Asked for DEMO"]) as model,
        daemon_with_console(Advised, "2024-03-15 11:00", "local/test", **model.settings) as daemon,
    ):
        overview = daemon.http.get("/", headers=BEARER).text
        about = daemon.http.get("/decisions", params={"about": "demo"}, headers=BEARER).text
        other = daemon.http.get("/decisions", params={"about": '"><img>'}, headers=BEARER).text
    assert "<img" not in overview + about + other
    for part in (
        "1 order waiting",
        "about $12,",
        "&lt;img src=x",
        "$100,000",
        "of 40%",
        "Orders above $5,000 wait for approval",
        "<polyline",
        "2024-03-18",
    ):
        assert part in overview
    assert re.findall("<time>(.*?)</time>", about) == ["2024-03-15 11:00"]
    assert "Earnings beat" in about
    assert "No recent decision" in other
    code, out, _ = cli("why", "DEMO")
    assert (code, "in the paper journal of" in out) == (0, True)
    assert "Needed from a person" in out
    assert "research: Earnings beat" in out


def test_the_feed_pages_back_and_holds_only_the_latest(daemon, monkeypatch):
    monkeypatch.setattr(feed, "KEPT", 5)
    for _ in range(4):
        for act in (daemon.operator.halt, daemon.operator.resume):
            daemon.world.clock.now += 60
            act("a test")
    recent, zone = feed.Feed(daemon.operator), daemon.operator.hours.zone
    first, older = recent.timeline(zone, 4)
    rest, oldest = recent.timeline(zone, 4, before=older)
    minutes = re.findall(r"<time>\S+ 09:(\d+)", "".join(first + rest))
    assert (minutes, oldest) == (["38", "37", "36", "35", "34", "30"], None)


def test_a_daemon_sends_its_approvals_and_fills_as_alerts():
    with (
        open_webhook() as webhook,
        daemon_with_console(Cautious, tradewarden_alert_urls=webhook.url),
    ):
        pass
    told = "\n".join(body["message"] for body in webhook.bodies.queue)
    assert "Bought 10 CYCLIC" in told
    assert told.count("Approval needed") == 2


def test_past_runs_are_listed_and_their_tear_sheets_served_in_a_sandbox(cli, home):
    runs = home.parent / "runs"
    cli("--mode", "backtest", "--strategy", "sma_cross", "--out", runs / "a b", "--no-report")
    (runs / "torn").mkdir()
    for name in ("summary.json", "journal.jsonl"):
        (runs / "torn" / name).write_text("{")
    server = serve(load_settings(tradewarden_console_token=TOKEN), None, 0, runs)
    try:
        with httpx2.Client(base_url=server.url, headers=BEARER, trust_env=False) as http:
            listing = http.get("/", follow_redirects=True).text
            sheet = http.get("/runs/a%20b")
            assert http.get("/runs/%2E%2E").status_code == 404
            assert http.post("/actions/halt").status_code == 404
        with pytest.raises(InputError, match=f"cannot listen on port {server.port}"):
            serve(load_settings(), None, server.port, runs)
    finally:
        server.stop()
    gain = json.loads((runs / "a b" / "summary.json").read_text())["total_return"]
    assert f"{gain:+.2%}" in listing
    assert "is damaged" in listing
    assert "Monthly returns" in sheet.text
    assert sheet.headers["content-security-policy"] == "sandbox allow-scripts"


def test_the_made_token_is_private_and_lasts(cli, home):
    code, out, _ = cli("console", "--link")
    token = stored_token(home / "console-token")
    assert (code, out) == (0, f"http://127.0.0.1:8750/#token={token}\n")
    assert stat.S_IMODE((home / "console-token").stat().st_mode) == 0o600


def test_a_short_or_emptied_token_is_refused(cli, home, monkeypatch):
    (home / "console-token").write_text("\n")
    assert "too short" in cli("console")[2]
    monkeypatch.setenv("TRADEWARDEN_CONSOLE_TOKEN", "guessable")
    code, _, err = cli("console")
    assert (code, "TRADEWARDEN_CONSOLE_TOKEN" in err, "guessable" in err) == (2, True, False)


def test_the_command_serves_until_ctrl_c_even_with_polars_loaded():
    start = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "import polars; from tradewarden.cli.main import main; main()"
    )
    command = [sys.executable, "-c", start, "console", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            url, _, token = process.stdout.readline().strip().partition("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            listing = httpx2.get(f"{url}runs", headers=headers, trust_env=False, timeout=60)
            assert "There are none yet" in listing.text
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
