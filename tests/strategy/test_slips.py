"""Ordinary mistakes get a message that names the cause, and LumiBot's habits work."""

from decimal import Decimal

import numpy as np
import pytest

from tradewarden import Strategy
from tradewarden.core.errors import InputError


def run(attributes=(), **options):
    mine = type("Mine", (Strategy,), {"symbols": ["DEMO"], **dict(attributes)})
    return mine.backtest("sample", "2024-12-23", **{"quiet": True, "report": False, **options})


def nothing(self):
    pass


def hourly(self):
    self.sleep_time = "1H"


async def waiting(self):
    pass


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"on_trading_iteraton": nothing}, "did you mean on_trading_iteration"),
        ({"initialise": nothing}, "did you mean initialize"),
        ({"on_filled_orders": nothing}, "did you mean on_filled_order"),
        ({"on_trading_iteration": waiting}, "cannot be async"),
        ({"risks": {"max_position_pct": 5}}, "did you mean risk"),
        ({"initialize": hourly}, "did you mean sleeptime"),
    ],
)
def test_what_would_silently_do_nothing_is_refused(attributes, message):
    with pytest.raises(InputError, match=message):
        run(attributes)


def test_names_that_only_look_alike_are_the_users_own():
    own = {"initialize": nothing, "reinitialize": nothing, "symbol": "DEMO", "risk_by": {"A": 1}}
    assert run(own)["status"] == "completed"


@pytest.mark.parametrize("name", ["reinitialize", "on_failed_order"])
def test_a_helper_that_the_strategy_calls_is_no_misspelt_hook(name):
    def iterate(self):
        return lambda: (self.reinitialize, self.on_failed_order)

    assert run({name: nothing, "on_trading_iteration": iterate})["status"] == "completed"


def test_a_lumibot_hook_that_is_never_called_and_a_run_with_no_order_are_told(capsys):
    run({"before_starting_trading": nothing}, quiet=False)
    said = capsys.readouterr().out
    assert "before_starting_trading has no effect" in said and "No order was submitted" in said


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda s: s.create_order("DEMO", 1, "buy", stop=5), "no stop; its terms are notional"),
        (lambda s: s.create_order("DEMO", 1, "buy", type="limit"), "a market order, not a limit"),
        (lambda s: s.submit_order([s.create_order("DEMO", 1, "buy")]), "submit_orders"),
        (lambda s: s.rebalance(["DEMO"]), "weights by symbol"),
        (lambda s: s.get_historical_prices("DEMO", 2.5), "whole number"),
    ],
)
def test_a_wrong_call_says_what_would_be_right(slip, message):
    with pytest.raises(InputError, match=message):
        run({"on_trading_iteration": slip})


def test_initialize_gets_the_parameters_that_it_names():
    def initialize(self, size=1):
        self.size = size

    def buy(self):
        self.submit_order(self.create_order("DEMO", self.size, "buy", order_type="market"))

    hooks = {"parameters": {"size": 2}, "initialize": initialize, "on_trading_iteration": buy}
    assert run(hooks, parameters={"size": 3}).fills[0].quantity == 3


def test_amounts_may_be_any_kind_of_number_and_the_result_is_a_mapping():
    result = run(cash=np.int64(5000), slippage_bps=Decimal(2))
    assert dict(result) == result.summary and result.final_equity == 5000
    with pytest.raises(InputError, match="cash must be a number"):
        run(cash="10,000")


def test_ctrl_c_reaches_the_caller_after_the_results_are_written(tmp_path):
    def interrupt(self):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run({"on_trading_iteration": interrupt}, out=tmp_path)
    assert '"stopped"' in (tmp_path / "summary.json").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--strategy", "sma_cross"], "add --mode"),
        (["--mode", "backtest", "--symbols", "SPY", "QQQ"], "--symbols SPY,QQQ"),
        (["--mode", "paper", "--strategy", "sma_cross"], "--broker paper"),
    ],
)
def test_a_command_line_slip_gets_its_fix(cli, words, message):
    code, _, errors = cli(*words)
    assert code == 2 and message in errors
