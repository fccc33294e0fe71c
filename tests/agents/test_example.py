"""The `researcher_trader` example, with the stand-in and through the real SDK."""

import csv
import json
from pathlib import Path

import pytest

from tests.support.model_server import call
from tradewarden.examples.researcher_trader import researcher_rules, trader_rules


def rows(name):
    with Path("out", name).open() as file:
        return list(csv.DictReader(file))


def summary():
    return json.loads(Path("out/summary.json").read_text())


def test_with_no_key_the_stand_in_trades_within_the_limit_and_says_so(cli):
    code, out, _ = cli(
        "--mode",
        "backtest",
        "--start",
        "2024-10-01",
        "--param",
        "max_position_pct=5",
        "--no-report",
        "--out",
        "out",
    )
    assert code == 0 and "No LLM ran" in out.splitlines()[0]
    assert "Research: UPTREND" in out and "Trader: The order to buy" in out
    assert (summary()["model_calls"], summary()["agent_failures"], summary()["agent_warnings"]) == (
        0,
        0,
        {},
    )
    first = rows("trades.csv")[0]
    assert 4800 < float(first["quantity"]) * float(first["price"]) <= 5000


def greedy_at_first(request):
    if "orders_submit_order" not in request.tools:
        return (yield from researcher_rules(request.state))
    if request.state["time"].startswith("2024-01-02"):
        symbol = request.context["symbol"]
        shares = 10 * request.state["equity"] // request.state["prices"][symbol]["last"]
        yield call(
            "orders_submit_order", symbol=symbol, side="buy", quantity=shares, reason="All in."
        )
    return (yield from trader_rules(request.state))


@pytest.mark.parametrize("model", ["openai/gpt-6-luna", "local/small"])
@pytest.mark.parametrize("real", [False, True])
def test_on_both_apis_ten_times_the_account_is_denied(request, lab, cli, monkeypatch, model, real):
    for name, value in lab.server.env.items():
        monkeypatch.setenv(name, value)
    lab.server.script = greedy_at_first
    window = ["--end", "2024-01-12", "--param", "symbol=STEADY"]
    if real:
        window = ["--end", "2024-12-31", "--data", request.getfixturevalue("shared") / "data/daily"]
    code, out, err = cli(
        "--mode",
        "backtest",
        "--model",
        model,
        "--start",
        "2024-01-02",
        *window,
        "--no-report",
        "--out",
        "out",
    )
    assert code == 0, err
    assert "No LLM ran" not in out
    assert "knowledge cutoff" in out
    denied = rows("orders.csv")[0]
    assert (denied["symbol"], denied["author"], denied["status"]) == (
        "SPY" if real else "STEADY",
        "trader",
        "denied",
    )
    assert "max_position_pct" in denied["rules"]
    assert (summary()["agent_runs"], summary()["agent_failures"]) == (504 if real else 18, 0)
    assert summary()["model_calls"] == len(lab.requests)
    assert summary()["fills"] > 10 or not real
