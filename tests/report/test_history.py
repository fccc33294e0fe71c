from decimal import Decimal as D

from tradewarden.agents.records import RunSummary
from tradewarden.core import events
from tradewarden.core.orders import Order, OrderRequest
from tradewarden.report.history import History

BAR = 1_700_000_000


def ran(agent, time):
    return RunSummary(run_id=agent, agent=agent, time=time, zone="UTC", mode="paper", model="m")


def proposed(name, time, **fields):
    order = Order(name, OrderRequest("AAA", "buy", D(1)), "unknown", time, **fields)
    return events.OrderProposed(time, order)


def test_a_slow_and_late_live_wake_is_one_decision_at_the_time_that_it_began():
    journal = [
        events.HaltChanged(BAR + 10, "active", "cli"),
        proposed("by-agent", BAR + 950, run_id="trader", bar=BAR),
        proposed("by-operator", BAR + 955, author="operator"),
        proposed("by-code", BAR + 960, bar=BAR),
        events.Note(BAR + 961, "notification", "done"),
        events.BarDecided(BAR + 962, BAR, "done"),
        events.Fill(BAR + 5000, "by-agent", "AAA", "buy", D(1), D(9)),
    ]
    runs = [ran("researcher", BAR + 900), ran("trader", BAR + 930)]
    resume, wake, operator = History(journal).decisions(runs)
    assert [made.time - BAR for made in (resume, wake, operator)] == [10, 900, 955]
    assert wake.runs == runs
    assert [story.order.id for story in wake.orders] == ["by-agent", "by-code"]
    assert [told.text for told in wake.happenings] == ["done"]
    assert [fill.price for fill in wake.orders[0].fills] == [9]


def test_an_order_is_found_by_the_brokers_id():
    history = History([proposed("ours", BAR), events.OrderUpdated(BAR, "ours", "open", "theirs")])
    assert history.decisions()[0].about("theirs").orders[0].order.id == "ours"


def test_a_bounded_history_ignores_news_of_an_order_that_it_has_let_go():
    journal = [proposed(str(n), BAR + n) for n in range(5)]
    history = History([*journal, events.OrderUpdated(BAR + 9, "0", "canceled")], keep=2)
    assert list(history.orders) == ["3", "4"]
