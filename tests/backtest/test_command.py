"""`tradewarden --mode backtest`, as a user runs it."""

import json
from pathlib import Path

import pytest

from tests.support.backtests import read_rows
from tradewarden import Strategy

PRICES = """Date,Open,High,Low,Close,Volume
2024-01-02,100,101,99,100,1000000
2024-01-03,102,104,101,103,1000000
2024-01-04,104,106,103,105,1000000
"""
STRATEGY = """from tradewarden import Strategy

class Buy(Strategy):
    symbols = ["AAA"]
    parameters = {"quantity": 10, "fail_at": 0, "reason": ""}

    def on_trading_iteration(self):
        if self.get_datetime().day == self.parameters["fail_at"]:
            self.log_message(1 / 0)
        if self.first_iteration:
            order = self.create_order("AAA", self.parameters["quantity"], "buy")
            self.submit_order(order, self.parameters["reason"])
            self.log_message("bought [bold]\\x1b[31m")
"""
RUN = ("--mode", "backtest", "--strategy", "buy.py", "--data", "data", "--slippage-bps", 0)
OUT = Path("out")


@pytest.fixture(autouse=True)
def project(home):
    Path("data").mkdir()
    Path("data/AAA.csv").write_text(PRICES)
    Path("data/AAA_dividends.csv").write_text("Date,Dividend\n2024-01-04,0.5\n")
    Path("buy.py").write_text(STRATEGY)


def test_a_backtest_leaves_its_result_files(cli):
    code, out, _ = cli(*RUN, "--out", OUT)
    assert code == 0
    assert "100,055.00" in out
    assert "bought [bold][31m" in out
    summary = json.loads((OUT / "summary.json").read_text())
    assert (summary["final_equity"], summary["fills"], summary["model_calls"]) == (100_055, 1, 0)
    assert summary["benchmark_return"] == pytest.approx(0.055)
    assert (OUT / "trades.csv").read_text().splitlines() == [
        "time,symbol,side,quantity,price,fee,order_id",
        "2024-01-02T09:30:00-05:00,AAA,buy,10,100,0,buy-20240102T143000-1",
    ]
    assert read_rows(OUT / "equity.csv")[-1] == {
        "time": "2024-01-04T16:00:00-05:00",
        "cash": "99005.00",
        "equity": "100055.00",
    }
    receipt = json.loads((OUT / "receipt.json").read_text())
    assert receipt["strategy"]["source"] == STRATEGY
    assert receipt["policy"]["symbols"] == ["AAA"] == list(receipt["data"]["hashes"])
    assert (OUT / "tearsheet.html").exists()


def test_json_is_all_that_reaches_standard_output(cli):
    Path("buy.py").write_text(STRATEGY.replace("self.log_message", "print"))
    _, out, err = cli(*RUN, "--json", "--no-report")
    assert json.loads(out)["final_equity"] == 100_055
    assert "bought" in err


def test_each_run_gets_its_own_folder(cli):
    cli(*RUN, "--no-report")
    cli(*RUN, "--no-report")
    assert len(list(Path("runs").iterdir())) == 2


def test_a_reused_folder_keeps_the_users_files_and_no_stale_results(cli):
    cli(*RUN, "--out", OUT)
    (OUT / "notes.txt").write_text("mine")
    cli(*RUN, "--out", OUT, "--no-report")
    assert (OUT / "notes.txt").exists()
    assert not (OUT / "tearsheet.html").exists()


def test_a_reason_stays_text_in_a_spreadsheet(cli):
    cli(*RUN, "--out", OUT, "--no-report", "--param", 'reason==SUM(A1), "x"\nmore')
    assert read_rows(OUT / "orders.csv")[0]["reason"] == '\'=SUM(A1), "x"\nmore'


def test_when_every_entry_is_denied_that_is_said_first_with_the_rule(cli):
    code, out, _ = cli(*RUN, "--out", OUT, "--no-report", "--param", "quantity=10000")
    assert code == 0
    assert out.partition("\n\n")[2].startswith("Every entry was denied, all 1, by max_position_pct")
    (row,) = read_rows(OUT / "orders.csv")
    assert (row["verdict"], row["status"], row["max_quantity"]) == ("denied", "denied", "1000")


def test_an_exception_shows_the_users_line_and_keeps_the_results_so_far(cli):
    code, _, err = cli(*RUN, "--out", OUT, "--param", "fail_at=4")
    assert code == 1
    assert "2024-01-04 09:30: ZeroDivisionError" in err
    assert "buy.py, line 9" in err
    assert "self.log_message(1 / 0)" in err
    assert "cycle.py" not in err
    assert len(read_rows(OUT / "equity.csv")) == 2
    assert json.loads((OUT / "summary.json").read_text())["status"] == "failed"


def test_an_exception_on_the_first_bar_is_reported_too(cli):
    code, _, err = cli(*RUN, "--param", "fail_at=2")
    assert (code, "ZeroDivisionError" in err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "files", "cause"),
    [
        (["--data", "nowhere"], {}, "nowhere"),
        (["--strategy", "gone.py"], {}, "no strategy file gone.py"),
        (["--strategy", "buy.py:Sell"], {}, "no Strategy class Sell"),
        (["--symbols", "ZZZ"], {}, "ZZZ"),
        (["--benchmark", "ZZZ"], {}, "ZZZ"),
        (["--param", "size=1"], {}, "no parameter size"),
        (["--param", "size"], {}, "key=value"),
        (["--start", "2030-01-01"], {}, "AAA runs from 2024-01-02 to 2024-01-04"),
        (["--start", "2024-01-04", "--end", "2024-01-02"], {}, "is after --end"),
        (["--start", "1/2/2024"], {}, "not a date"),
        (["--cash", "nan"], {}, "--cash"),
        (["--slippage-bps", "-1"], {}, "--slippage-bps"),
        (["--frobnicate"], {}, "--frobnicate"),
        (["--out", "buy.py"], {}, "cannot make the folder"),
        (["--risk", "no.toml"], {}, "no.toml"),
        (["--risk", "r.toml"], {"r.toml": "max_postion_pct = 1"}, "did you mean max_position_pct"),
        ([], {"data/AAA.csv": "Date,Open,High,Low\n2024-01-02,1,1,1\n"}, "close"),
        ([], {"buy.py": "import nonesuch"}, "No module named 'nonesuch'"),
        ([], {"buy.py": "class Buy(:"}, "SyntaxError"),
        ([], {"buy.py": "x = 1"}, "no subclass"),
        ([], {"buy.py": STRATEGY + "    sleeptime = 'often'"}, "not a bar length"),
        ([], {"buy.py": STRATEGY + "    risk = {'leverage': 2}"}, "unknown policy key"),
        ([], {".env": "TRADEWARDEN_LOG_LEVEL=loud"}, "TRADEWARDEN_LOG_LEVEL"),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(cli, arguments, files, cause):
    for name, text in files.items():
        Path(name).write_text(text)
    code, _, err = cli(*RUN, *arguments)
    assert code == 2
    assert cause.lower() in err.lower()
    assert "Traceback" not in err
    assert not Path("runs").exists()


def test_with_no_mode_the_help_is_printed(cli):
    code, out, _ = cli()
    assert (code, "--mode" in out, "flatten" in out) == (0, True, True)


def test_a_backtest_starts_from_python(capsys):
    class Hold(Strategy):
        def on_trading_iteration(self):
            if self.first_iteration:
                self.rebalance({"AAA": 1})

    result = Hold.backtest("data", "2024-01-03", budget=1020, slippage_bps=0, report=False)
    assert result["final_equity"] == 1055
    assert "1,055.00" in capsys.readouterr().out


def test_a_file_that_begins_after_the_open_first_wakes_at_its_first_bar(cli):
    rows = (f"2024-01-02 10:{minute},100,101,99,100,1000000\n" for minute in range(30, 40))
    Path("data/AAA.csv").write_text("Date,Open,High,Low,Close,Volume\n" + "".join(rows))
    Path("buy.py").write_text(STRATEGY.replace("    symbols", '    sleeptime = "1M"\n    symbols'))
    assert cli(*RUN, "--out", OUT)[0] == 0
    assert [row["time"] for row in read_rows(OUT / "trades.csv")] == ["2024-01-02T10:30:00-05:00"]


def test_a_strategy_that_names_no_symbols_has_those_of_the_folder():
    class Each(Strategy):
        def on_trading_iteration(self):
            self.rebalance(dict.fromkeys(self.symbols, 0.5))

    assert Each.backtest("data", quiet=True, report=False).fills[0].symbol == "AAA"
