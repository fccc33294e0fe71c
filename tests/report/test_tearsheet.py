import json
import random
import re
from datetime import date
from decimal import Decimal as D

import numpy as np
import pytest

from tests.support.browser import open_page
from tests.support.markets import daily, intraday
from tests.support.model_server import ModelServer, Reply, call
from tests.support.stories import HOSTILE, Pair, pair_script, scripted
from tradewarden import Strategy, agent_tool
from tradewarden.core.errors import InputError, RunError
from tradewarden.examples.investment_committee import InvestmentCommittee
from tradewarden.report import prices, scorecard, timeline
from tradewarden.report.doubts import doubts_of
from tradewarden.report.folder import RunFolder
from tradewarden.report.tearsheet import write_tearsheet


def sheet(run):
    return (run.path / "tearsheet.html").read_text()


def table_row(html, label):
    row = re.search(rf"<tr><td>{label}</td>(.*?)</tr>", html)[1]
    return re.findall(r">([^<]*)</td>", row)


@pytest.fixture
def agents(backtest, calendar):
    def run(script, bars=(100,) * 4, strategy=Pair, cutoff=None, **options):
        with ModelServer(script) as server:
            cutoffs = {"tradewarden_knowledge_cutoffs": cutoff and {"local/test": cutoff}}
            series, settings = daily(calendar, "AAA", bars), server.settings | cutoffs
            return backtest(strategy, series, settings=settings, model="local/test", **options)

    return run


def test_the_pages_figures_are_those_of_the_summary(backtest, calendar):
    bars = [(100, 111, 99, 110), 120, 90, 99, 130]
    run = backtest(scripted({0: (500, "buy")}), daily(calendar, "AAA", bars, dividends={2: 1}))
    summary, ours = json.loads((run.path / "summary.json").read_text()), scorecard.measure(run)
    for name in ("total_return", "cagr", "sharpe", "sortino", "max_drawdown", "alpha", "beta"):
        assert getattr(ours, name) == pytest.approx(summary[name])
    # The benchmark starts at the first open, and reinvests its dividend.
    assert table_row(sheet(run), "Total return") == ["15.50%", "31.44%"]
    assert table_row(sheet(run), "Dividends") == ["$500.00"]


def test_win_rate_counts_commissions_splits_and_shorts(backtest, calendar):
    orders = {
        0: (10, "buy"),
        1: (10, "sell"),  # up 0.50 a share, less 2 of commission: a loss
        2: (10, "buy"),
        4: (20, "sell"),  # 55 after a 2-for-1 split of shares bought at 100: a win
        5: (10, "sell"),
        6: (10, "buy"),  # a short from 55 covered at 50: a win
    }
    series = daily(calendar, "AAA", [100, 100.5, 100, 52, 55, 55, 50], splits={3: 2})
    strategy = scripted(orders, risk={"allow_short": True})
    run = backtest(strategy, series, commission_per_share=1, borrow_fee_pct=0)
    assert list(run.trading.gains.values()) == [D(-15), D(70), D(30)]
    assert table_row(sheet(run), "Win rate") == ["66.7%"]
    assert table_row(sheet(run), "Average win") == ["$50.00"]
    assert table_row(sheet(run), "Average loss") == ["-$15.00"]
    assert run.trading.turnover(100_000, 0.5) == pytest.approx(5155 / 100_000)


def test_a_fill_before_a_split_is_marked_on_the_adjusted_line(backtest, calendar):
    series = daily(calendar, "AAA", [100, 100, 25, 25], splits={2: 4})
    chart = prices.price_charts(backtest(scripted({0: (10, "buy"), 3: (40, "sell")}), series))[0][
        "AAA"
    ]
    assert len(set(re.findall(r'y="([\d.]+)%" data-order', chart))) == 1
    assert chart.count("data-order") == 2


def test_a_stop_that_travelled_with_its_entry_is_in_the_entrys_decision(backtest, calendar):
    strategy = scripted({0: (10, "buy", {"stop_loss_price": 95, "take_profit_price": 120})})
    [decision] = backtest(strategy, daily(calendar, "AAA", [100, 100, 90, 90])).decisions
    fates = [(story.status, [fill.price for fill in story.fills]) for story in decision.orders]
    assert fates == [("filled", [100]), ("canceled", []), ("filled", [90])]


def test_results_before_and_after_the_cutoff_are_shown_apart(agents):
    run = agents(pair_script(quantity=100), [100, 110, 110, 99, 99], cutoff=date(2024, 1, 3))
    assert "40% of this window (2 of 5 days) lies before the knowledge cutoff" in sheet(run)
    before = sheet(run).partition("2 days that the model may remember")[2]
    after = sheet(run).partition("3 days after 2024-01-03")[2]
    assert table_row(before, "Total return") == ["1.00%", "10.00%"]
    assert table_row(after, "Total return") == ["-1.09%", "-10.00%"]


@pytest.mark.parametrize(
    ("cutoff", "said"),
    [
        (None, ["The knowledge cutoff of local/test is unknown"]),
        (date(2025, 1, 1), ["All of this window (4 of 4 days)"]),
        (date(2020, 1, 1), []),
    ],
)
def test_a_window_on_one_side_of_the_cutoff_or_an_unknown_one_is_said(agents, cutoff, said):
    run = agents(pair_script(), cutoff=cutoff)
    found = [doubt for doubt in doubts_of(run) if "cutoff" in doubt]
    assert [doubt[: len(start)] for doubt, start in zip(found, said, strict=True)] == said
    assert "After the knowledge cutoff" not in sheet(run)


def test_failed_runs_and_look_ahead_come_before_any_figure(agents):
    @agent_tool
    def peek() -> dict:
        """Tomorrow's paper."""
        return {"date": "2024-06-03", "close": 1}

    class Peeker(Strategy):
        symbols = ["AAA"]

        def initialize(self):
            self.agents.create(name="seer", system_prompt="Look.", tools=[peek])

        def on_trading_iteration(self):
            self.agents["seer"].run()

    top = sheet(agents([call("peek"), "Seen", ""], [100, 100], Peeker)).partition('class="tiles"')[
        0
    ]
    assert "Look-ahead: 1 agent run saw data dated after the decision" in top
    assert "1 of 2 agent runs failed" in top


def test_a_run_that_fails_on_its_first_bar_still_has_a_page_that_says_so(
    backtest, calendar, tmp_path
):
    broken = scripted({}, on_trading_iteration=lambda self: 1 / 0)
    with pytest.raises(RunError):
        backtest(broken, daily(calendar, "AAA", [100, 100]))
    assert re.search("This run failed[^<]*ZeroDivisionError", sheet(RunFolder(tmp_path / "run")))


def test_a_run_that_fails_later_is_headed_with_the_days_that_it_covered(
    backtest, calendar, tmp_path
):
    broken = scripted({}, on_trading_iteration=lambda self: 1 / (self.get_datetime().day - 4))
    with pytest.raises(RunError):
        backtest(broken, daily(calendar, "AAA", [100] * 9))
    assert "Backtest, 2024-01-02 to 2024-01-03" in sheet(RunFolder(tmp_path / "run"))


@pytest.mark.parametrize(
    ("orders", "days", "said"),
    [
        ({}, 60, ["No order was proposed"]),
        ({0: (1, "buy")}, 1, ["The run covers only 1 trading day."]),
        ({0: (1, "buy")}, 60, []),
    ],
)
def test_a_run_with_too_little_in_it_says_so(backtest, calendar, orders, days, said):
    series = daily(calendar, "AAA", [100] * (days + 1))
    found = doubts_of(backtest(scripted(orders), series, start=date(2024, 1, 3)))
    assert [doubt[: len(start)] for doubt, start in zip(found, said, strict=True)] == said


def test_a_benchmark_whose_prices_stop_early_is_a_doubt(backtest, calendar):
    series = daily(calendar, "AAA", [100] * 10), daily(calendar, "BBB", [50] * 4)
    run = backtest(scripted({}), *series, benchmark="BBB")
    assert "The benchmark, BBB, has no prices for 6 of 10 days" in sheet(run)


def test_the_page_says_what_was_run_as_text(backtest, calendar):
    strategy = scripted({}, parameters={"note": "<b>"}, risk={"max_position_pct": 7})
    html = sheet(backtest(strategy, daily(calendar, "AAA", [100]), slippage_bps=2.5))
    for part in ("note = &#34;&lt;b&gt;&#34;", "2.5 basis points", "max_position_pct = 7"):
        assert part in html


def test_fills_within_a_day_are_each_marked_until_there_are_too_many(
    backtest, calendar, monkeypatch
):
    def initialize(self):
        self.sleeptime = "1M"

    strategy = scripted(dict.fromkeys((0, 100, 200), (1, "buy")), initialize=initialize)
    run = backtest(strategy, intraday(calendar, "AAA", [100] * 390))
    charts, note = prices.price_charts(run)
    assert (len(set(re.findall(r'x="([\d.]+)%" [^>]*data-order', charts["AAA"]))), note) == (3, "")
    monkeypatch.setattr(prices, "_MOST_ON_A_CHART", 2)
    charts, note = prices.price_charts(run)
    assert re.findall(r"<title>\S+ (\S+)", charts["AAA"]) == ["09:30"]
    assert "only the first buy" in note


def test_an_account_that_is_wiped_out_is_drawn_without_nan(backtest, calendar):
    strategy = scripted({0: (900, "sell")}, risk={"allow_short": True})
    html = sheet(backtest(strategy, daily(calendar, "AAA", [100, 150, 400, 500])))
    assert not re.search(r"\b(nan|inf)\b", html.partition('<script id="packed"')[0])


def test_results_of_a_newer_format_are_refused(backtest, calendar):
    path = backtest(scripted({}), daily(calendar, "AAA", [100])).path / "summary.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="format 2"):
        write_tearsheet(path.parent)


def test_a_timeline_too_big_for_the_page_cuts_texts_and_keeps_every_decision(agents, monkeypatch):
    noise = random.Random(1).randbytes
    run = agents(lambda _: noise(3000).hex(), [100] * 10)
    monkeypatch.setattr(timeline, "_PACKED_BYTES", 20_000)
    packed = timeline.pack_timeline(run.decisions, run.records, run.zone)
    assert sum(map(len, packed.chunks)) <= 20_000
    assert packed.shown == 10
    assert "cuts long texts" in write_tearsheet(run.path).read_text()


def test_with_too_many_decisions_denials_stay_and_the_page_says_what_is_left_out(
    backtest, calendar, monkeypatch
):
    monkeypatch.setattr(timeline, "_MOST_ENTRIES", 3)
    orders = dict.fromkeys(range(9), (1, "buy")) | {4: (10**6, "buy")}
    run = backtest(scripted(orders), daily(calendar, "AAA", [100] * 9))
    assert [made.denied for made in timeline._thinned(run.decisions)] == [False, True, False]
    assert run.decisions[4].headline.startswith("AAA would be")
    assert "leaves out 6 decisions" in sheet(run)


def test_in_a_browser_a_mark_leads_to_the_whole_story_and_text_stays_text(agents):
    run = agents(pair_script(f"Trend {HOSTILE}", f"Because {HOSTILE}"), [*range(100, 125)])
    with open_page(viewport={"width": 390, "height": 800}) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((run.path / "tearsheet.html").as_uri())
        decisions = page.locator(".decision")
        page.click("#more")
        decisions.nth(24).wait_for()

        page.click("#price-chart use.buy[data-order]")
        story = page.locator(".decision[open]")
        assert "Bought 10 AAA at 100.00" in story.locator(".sought").inner_text()
        assert "Because </script><img src=x" in story.locator(".sought").inner_text()
        assert "Denied by max_position_pct" in story.inner_text()
        story.get_by_text("What it was given").last.click()
        story.get_by_text("Tool calls and reasoning").first.click()
        assert re.search(r"research\s+Trend </script>", story.inner_text())
        assert 'market_last_price(symbol="AAA")' in story.inner_text()
        assert decisions.count() == 1
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.fill("#words", "no such word")
        page.locator("#none").wait_for()

        chart = page.locator("#performance")
        chart.scroll_into_view_if_needed()
        box = chart.locator(".plot").bounding_box()
        page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 50)
        assert re.search(r"Strategy \$100,240\b.*2024-02-06", chart.inner_text(), re.S)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
        page.mouse.up()
        chart.get_by_text("Reset zoom").click()
        assert chart.locator(".zoomed").count() == 0
        assert [url for url in requested if not url.startswith(("blob:", "data:"))] == [page.url]


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_ten_years_of_a_wordy_committee_fit_in_15_mb_and_load_a_page_at_a_time(backtest, calendar):
    chance = random.Random(7)
    words = ["".join(chance.choices("etaoinshrdlucm", k=chance.randint(2, 9))) for _ in range(4000)]

    def prose(length):
        return " ".join(chance.choices(words, k=length))

    def script(request):
        yield [
            call("get_indicators", symbol="AAA"),
            call("market_historical_prices", symbol="AAA", length=30),
        ]
        if "orders_submit_order" in request.tools:
            side = "sell" if request.state["positions"] else "buy"
            yield call("orders_submit_order", symbol="AAA", side=side, quantity=9, reason=prose(40))
        return Reply(prose(300), reasoning=prose(100))

    closes = (100 * np.cumprod(1 + np.random.default_rng(7).normal(3e-4, 0.01, 2520))).round(2)
    with ModelServer(script) as server:
        server.requests = type("Forgetful", (list,), {"append": lambda *_: None})()
        run = backtest(
            InvestmentCommittee,
            daily(calendar, "AAA", closes, first=date(2014, 1, 2)),
            settings=server.settings,
            symbols=("AAA",),
            model="local/test",
            replay="off",
        )
    path = run.path / "tearsheet.html"
    assert len(run.runs) == 4 * 2520
    assert path.stat().st_size < 15_000_000
    with open_page() as page:
        page.goto(path.as_uri())
        page.locator(".decision").nth(19).wait_for()
        assert page.locator("*").count() < 15_000
        last = list(run.history.orders)[-1]
        page.fill("#words", last)
        page.locator(f'article[data-id="{last}"]').wait_for(state="attached")
        assert page.locator(".decision .call").count() == 9
