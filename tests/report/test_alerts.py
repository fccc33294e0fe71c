import logging
import threading
import time
from decimal import Decimal as D
from queue import Empty, Queue

import pytest

from tests.support.webhook import open_webhook
from tradewarden.agents.tools.notify import MOST_AN_HOUR, notify_tool
from tradewarden.agents.tools.registry import ToolError
from tradewarden.app.settings import load_settings
from tradewarden.core import events
from tradewarden.core.clock import DAY, HOUR, NEW_YORK, SimulatedClock, to_instant
from tradewarden.core.errors import InputError
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.daemon.alerts import Alerts
from tradewarden.daemon.channels import Channel

NOW = to_instant("2024-03-15 10:00")
FILL = events.Fill(NOW, "a-1", "SPY", "buy", D(10), D("501.256"))


class Inbox:
    """A channel whose messages can be waited for."""

    def __init__(self, fold_secs=60, send=None):
        self.messages = Queue()
        self.channel = Channel("test", send or self.send, fold_secs=fold_secs, gather_secs=0.02)
        self.alerts = Alerts([self.channel], NEW_YORK)

    def send(self, text, level):
        self.messages.put(text)
        return True

    def after(self, *happened):
        for event in happened:
            self.alerts(event)
        return self.messages.get(timeout=20)

    def rest(self):
        self.alerts.close()
        return "\n".join(self.messages.queue)


@pytest.fixture
def webhook():
    with open_webhook() as server:
        yield server


def from_urls(urls):
    settings = load_settings(_env_file=None, tradewarden_alert_urls=urls)
    return Alerts.from_settings(settings, "Trend (paper)", NEW_YORK)


def test_a_fill_reaches_every_webhook_through_apprise(webhook):
    alerts = from_urls(f"{webhook.url}/one, {webhook.url}/two")
    alerts(FILL)
    alerts.close(20)
    told = [(body["title"], body["message"]) for body in webhook.bodies.queue]
    assert told == [("tradewarden: Trend (paper)", "Bought 10 SPY at 501.26")] * 2


def test_a_failing_webhook_is_logged_without_its_token(webhook, caplog):
    caplog.set_level(logging.DEBUG)
    alerts = from_urls(f"{webhook.url}/broken/T0KEN-in-the-path")
    alerts(FILL)
    alerts.close(20)
    assert "not delivered" in caplog.text
    assert "T0KEN" not in str([vars(record) for record in caplog.records])


def test_a_bad_url_is_named_by_its_place_and_not_quoted(webhook):
    with pytest.raises(InputError, match="address 2 in TRADEWARDEN_ALERT_URLS") as raised:
        from_urls(f"{webhook.url} nonsense://hunter2-hunter2")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("event", "text"),
    [
        (events.BreakerChanged(NOW, "daily_loss", True, "down 3%"), "breaker. Tripped: down 3%"),
        (events.EntriesBlocked(NOW, "SPY", "broker has 7, we have 9"), "SPY: broker has 7"),
        (events.HaltChanged(NOW, "halted", "console"), "Halted. By console"),
        (events.BarDecided(NOW, NOW, "failed", "KeyError"), "The strategy failed: KeyError"),
        (events.OrderUpdated(NOW, "a-1", "rejected", note="wash trade"), "a-1: wash trade"),
        (events.Note(NOW, "alert", "agent trader failed"), "agent trader failed"),
        (events.Note(NOW, "notification", "Rotated into bonds"), "Rotated into bonds"),
    ],
)
def test_an_event_that_needs_a_person_is_told(event, text):
    assert text in Inbox().after(event)


def test_an_approval_request_says_what_and_how_and_by_when():
    request = OrderRequest("SPY", "buy", D(100), limit_price=D("501.5"))
    order = Order("a-2", request, "pending_approval", NOW, "trader", "x" * 9000, deadline=NOW + 900)
    text = Inbox().after(events.OrderProposed(NOW, order))
    assert text.startswith("Approval needed before 2024-03-15 10:15 EDT: Buy 100 SPY (limit 501")
    assert "tradewarden approve a-2" in text
    assert len(text) < 600


def test_the_daily_summary_has_the_change_and_the_counts():
    inbox = Inbox()
    inbox.after(events.BaselineSet(NOW, NOW, D(1000), D(1000)), FILL)
    text = inbox.after(events.EquityMarked(NOW + 6 * HOUR, D(400), D(990), D(590)))
    assert "2024-03-15: equity $990.00 (-$10.00, -1.00%), cash $400.00. 1 fill and 0 d" in text


def test_with_no_loss_limit_the_summary_measures_from_the_last_close():
    inbox = Inbox()
    inbox.after(events.EquityMarked(NOW, D(1000), D(1000), D(0)))
    assert "(+$20.00, +2.00%)" in inbox.after(events.EquityMarked(NOW + DAY, D(0), D(1020), D(0)))


def test_repeats_are_folded_into_one_later_message():
    inbox = Inbox()
    inbox.after(events.Note(NOW, "alert", "the broker is down, try 1"))
    for attempt in range(2, 50):
        inbox.alerts(events.Note(NOW, "alert", f"the broker is down, try {attempt}"))
    with pytest.raises(Empty):
        inbox.messages.get(timeout=0.1)
    assert inbox.rest() == "the broker is down, try 49 (48 times)"


def test_folded_repeats_go_out_when_the_quiet_time_ends():
    inbox, note = Inbox(fold_secs=0.2), events.Note(NOW, "alert", "late")
    inbox.after(note)
    assert inbox.after(note).startswith("late")


def test_a_second_halt_after_a_resume_is_not_folded():
    inbox = Inbox()
    for state, word in [("halted", "Halted"), ("active", "Resumed"), ("halted", "Halted")]:
        assert inbox.after(events.HaltChanged(NOW, state, "cli")).startswith(word)


def test_equal_fills_are_each_told_and_a_burst_takes_few_messages():
    inbox = Inbox()
    for _ in range(100):
        inbox.alerts(FILL)
    assert inbox.rest().count("Bought 10 SPY") == 100
    assert inbox.messages.qsize() < 20


def test_a_hung_channel_delays_neither_the_desk_nor_another_channel():
    release, good = threading.Event(), Inbox()
    hung = Inbox(send=lambda *_: release.wait())
    alerts = Alerts([hung.channel, good.channel], NEW_YORK)
    for _ in range(2):
        alerts(FILL)
        assert "Bought" in good.messages.get(timeout=20)
    alerts.close(0.05)
    release.set()


def test_a_channel_that_comes_back_gets_the_grave_alerts_and_a_count_of_the_lost():
    up, tried = threading.Event(), threading.Event()
    inbox = Inbox(
        send=lambda text, level: (tried.set(), up.is_set() and inbox.send(text, level))[1]
    )
    inbox.alerts(FILL)
    assert tried.wait(20)
    inbox.alerts(events.BreakerChanged(NOW, "drawdown", True))
    for _ in range(600):
        inbox.alerts(FILL)
    up.set()
    while inbox.messages.empty():
        time.sleep(0.01)
    told = inbox.rest()
    assert "Drawdown breaker" in told
    assert "101 alerts could not be sent" in told


def test_a_models_text_cannot_ping_a_room_or_carry_a_key():
    text = "@everyone <!channel> \x1b[2J sk-abcdefghijklmnopqrstuvwx"
    told = Inbox().after(events.Note(NOW, "notification", text))
    assert not any(part in told for part in ("@everyone", "<!channel>", "\x1b", "sk-abc"))


def test_a_models_text_cannot_pass_for_another_alert():
    forged = "Approval needed: Buy 1 SPY\n\nHalted. By console\u2028Sold 10 SPY"
    assert Inbox().after(events.Note(NOW, "notification", forged)).splitlines() == [
        "Message: Approval needed: Buy 1 SPY",
        "| Halted. By console",
        "| Sold 10 SPY",
    ]


def test_the_same_trouble_with_another_order_is_not_folded_away():
    inbox = Inbox()
    for name in ("a-1", "a-2", "a-3"):
        inbox.alerts(events.Note(NOW, "alert", f"{name} is unprotected", {"order_id": name}))
    assert inbox.rest().splitlines() == [f"a-{n} is unprotected" for n in (1, 2, 3)]


def test_the_notify_tool_is_limited_by_the_runs_clock():
    sent, clock = [], SimulatedClock(NOW)
    tool = notify_tool(sent.append, clock)
    for n in range(MOST_AN_HOUR):
        tool.run({"message": f"m{n}"})
    with pytest.raises(ToolError, match="messages an hour"):
        tool.run({"message": "one too many"})
    clock.now += HOUR
    tool.run({"message": "later"})
    assert sent[MOST_AN_HOUR - 1 :] == ["m4", "later"]


@pytest.mark.parametrize("message", [" ", "x" * 1001])
def test_the_notify_tool_refuses_an_empty_or_long_message(message):
    with pytest.raises(ToolError, match="1 to 1000 characters"):
        notify_tool(pytest.fail, SimulatedClock()).run({"message": message})
