import json
from datetime import date

import pytest

from tests.support.markets import daily
from tests.support.model_server import ModelServer
from tests.support.stories import HOSTILE, Pair, pair_script, scripted


@pytest.fixture
def pair(backtest, calendar):
    def run(name="run", **script):
        with ModelServer(pair_script(**script)) as server:
            series = daily(calendar, "AAA", [100, 101, 102])
            options = {"settings": server.settings, "model": "local/test", "replay": "off"}
            return backtest(Pair, series, name=name, report=False, **options)

    return run


@pytest.fixture
def plain(backtest, calendar):
    def run(name, orders, first=date(2024, 1, 2), **options):
        series = daily(calendar, "AAA", [100] * 8, first=first)
        return backtest(scripted(orders), series, name=name, report=False, **options).path

    return run


def test_why_tells_an_order_from_research_to_fill(cli, pair):
    run = pair()
    code, out, _ = cli("why", list(run.history.orders)[1], run.path)
    assert code == 0
    for part in (
        "Buy 10 AAA  filled",
        "Momentum is strong",
        "Allowed",
        "Bought 10 AAA at 100.00",
        "research: The trend is up at 100",
        'market_last_price(symbol="AAA")',
    ):
        assert part in out
    assert "Buy 500 AAA" not in out


def test_why_for_a_symbol_includes_denials_and_has_a_json_form(cli, pair):
    run = pair()
    assert "Denied by max_position_pct" in cli("why", "aaa", "--out", run.path)[1]
    [decision] = json.loads(cli("why", "AAA", run.path, "--json")[1])["decisions"]
    assert [order["status"] for order in decision["orders"]] == ["denied", "filled"]
    assert decision["agent_runs"][1]["context"] == {"research": "The trend is up at 100.0"}


def test_a_models_text_reaches_the_terminal_as_text(cli, pair):
    out = cli("why", "AAA", pair(reason=HOSTILE, finding=HOSTILE).path)[1]
    assert "[bold]x[/bold]" in out
    assert "\x1b" not in out
    assert "\u202e" not in out


def test_long_texts_are_cut_unless_the_whole_is_asked_for(cli, pair):
    run = pair(finding="word " * 200 + "ENDING")
    assert "ENDING" not in cli("why", "AAA", run.path)[1]
    assert "ENDING" in cli("why", "AAA", run.path, "--full")[1]


def test_why_with_no_folder_reads_the_newest_backtest_and_its_last_decisions(cli, plain, home):
    plain("x", dict.fromkeys(range(8), (1, "buy")), out=home.parent / "runs" / "only")
    out = cli("why", "AAA", "--last", 2)[1]
    assert "AAA in runs/only: the last 2 of 8 decisions" in out
    assert out.count("Buy 1 AAA") == 2


def test_why_names_what_there_is_when_it_finds_nothing(cli, plain, tmp_path):
    code, _, err = cli("why", "ZZZ", plain("a", {0: (1, "buy")}))
    assert (code, "it has orders in AAA" in err) == (2, True)
    assert "no deployment and no backtest" in cli("why", "ZZZ")[2]
    code, _, err = cli("why", "ZZZ", tmp_path / "absent")
    assert (code, "name the folder that a backtest wrote" in err) == (2, True)


def test_compare_shows_the_settings_that_differ_and_where_the_runs_part(cli, plain):
    first = plain("a", {0: (5, "buy"), 3: (5, "sell")})
    second = plain("b", {0: (5, "buy"), 2: (7, "buy")}, cash=50_000)
    out = cli("compare", first, second)[1]
    assert "They first part at 2024-01-04 09:30" in out
    assert out.index("No such order") < out.index("Buy 7 AAA")
    result = json.loads(cli("compare", first, second, "--json")[1])
    assert [difference["name"] for difference in result["differences"]] == ["cash"]
    assert result["first_difference"]["a"]["orders"] == []
    assert result["b"]["final_equity"] == 50_000


def test_runs_that_differ_only_in_costs_part_at_the_first_fill(cli, plain):
    runs = plain("a", {1: (5, "buy")}), plain("b", {1: (5, "buy")}, slippage_bps=10)
    assert "They first part at 2024-01-03 09:30" in cli("compare", *runs)[1]


def test_equal_runs_and_runs_with_no_common_day_are_told_apart(cli, plain):
    first, same = plain("a", {0: (5, "buy")}), plain("b", {0: (5, "buy")})
    later = plain("c", {0: (5, "buy")}, first=date(2024, 6, 3))
    assert "They make the same orders" in cli("compare", first, same)[1]
    assert "They have no day in common" in cli("compare", first, later)[1]


def test_agents_that_word_it_differently_but_trade_alike_do_not_part(cli, pair):
    out = cli("compare", pair("a").path, pair("b", finding="It is rising").path)[1]
    assert "agents first say different things at 2024-01-02 09:30" in out
    assert "They make the same orders" in out


def test_runs_part_when_only_one_cancels_a_resting_order(cli, backtest, calendar):
    def run(name, cancel_on):
        def iterate(self):
            if self.first_iteration:
                self.submit_order(self.create_order("AAA", 1, "buy"))
                resting = self.create_order("AAA", 5, "buy", limit_price=95, time_in_force="gtc")
                self.resting = self.submit_order(resting)
            if self.get_datetime().day == cancel_on:
                self.cancel_order(self.resting)

        series = daily(calendar, "AAA", [100, 100, 100, 90, 90])
        return backtest(scripted({}, on_trading_iteration=iterate), series, name=name).path

    out = cli("compare", run("a", 4), run("b", None))[1]
    assert "They first part at 2024-01-04 09:30" in out
    assert out.index("Buy 5 AAA  canceled") < out.index("Buy 5 AAA  filled")
    assert "Buy 1 AAA" not in out


def test_compare_stays_short_on_many_symbols_and_says_when_the_days_differ(cli, backtest, calendar):
    names = tuple(f"S{n}" for n in range(30))

    def run(name, price, days):
        weights = dict.fromkeys(names, 0.01)
        strategy = scripted({}, on_trading_iteration=lambda self: self.rebalance(weights))
        series = (daily(calendar, symbol, [price] * days) for symbol in names)
        return backtest(strategy, *series, name=name, symbols=names, report=False).path

    out = cli("compare", run("a", 100, 2), run("b", 50, 3))[1]
    assert "They cover different days" in out
    assert out.count("data.hashes") == 1
    assert out.count("And 20 more orders") == 2
    assert " \n" not in out


def test_why_takes_the_path_that_a_backtest_prints_and_tells_of_automatic_approval(
    cli, backtest, calendar
):
    bracket = {0: (10, "buy", {"stop_loss_price": 95, "take_profit_price": 120})}
    strategy = scripted(bracket, risk={"approval_above_notional": 0})
    run = backtest(strategy, daily(calendar, "AAA", [100, 100]))
    assert "Automatic in a backtest" in cli("why", "AAA", run.path / "tearsheet.html")[1]
    assert "approved 1 order that would wait" in run.summary.doubts[-1].text


def test_a_damaged_prices_file_is_named(cli, plain):
    run = plain("a", {})
    (run / "closes.parquet").write_bytes(b"torn")
    code, _, err = cli("compare", run, run)
    assert (code, "closes.parquet is damaged" in err) == (2, True)
