import re
import sys
import textwrap
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.model_server import ModelServer, call
from tradewarden.app.loading import load_strategy
from tradewarden.app.lookahead import check_lookahead
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.core.clock import to_instant
from tradewarden.evidence.cutting import read_dated_file

STRATEGY = """
import csv, os, random
from pathlib import Path
from tradewarden import Strategy

FILE = "bars/ACME.csv"

def closes(rows):
    return {{str(row["date"]): float(row["close"]) for row in rows}}

def rises_today(self, by_day):
    return by_day.get(f"{{self.get_datetime():%Y-%m-%d}}", 0) > self.get_last_price("ACME")

{top}

class Mine(Strategy):
    symbols = ["ACME"]
    sleeptime = "{bar}"

    def wanted(self):
{wanted}

    def {hook}(self):
        wanted, held = self.wanted(), self.get_position("ACME")
        if wanted and not held:
            self.submit_order(self.create_order("ACME", 10, "buy"))
        elif held and not wanted:
            self.close_position("ACME")

    def on_strategy_end(self):
        self.sell_all()
"""
HONEST = "return self.get_last_price('ACME') > (self.indicators.sma('ACME', 3) or 0)"
INTERNALS = (
    "tape = self._view.tape('ACME')\nreturn tape.closes[tape.count] > tape.opens[tape.count]"
)


@pytest.fixture(autouse=True)
def bars(home, calendar):
    """Twenty days on which the first falls and the second rises. One day is missing."""
    hours = calendar.stocks
    days = [hours.date_of(hours.latest(to_instant("2024-01-03")) + n) for n in range(21) if n != 12]
    closes = 100 + np.random.default_rng(5).choice([-2, 2], 20).cumsum()
    closes[:2] = 98, 102
    opens = np.append(100, closes[:-1])
    frame = pl.DataFrame(
        {"date": days, "open": opens, "high": opens + 20, "low": opens - 20, "close": closes}
    )
    Path("bars").mkdir()
    frame.write_csv(file := Path("bars/ACME.csv"))
    frame.write_parquet("copy.parquet")
    frame.select("date", "close").write_csv("closes.csv")
    before = file.read_bytes()
    yield file
    assert file.read_bytes() == before
    sys.modules.pop("peek", None)


def write(wanted, top="", hook="on_trading_iteration", bar="1D"):
    body = textwrap.indent(wanted, " " * 8)
    Path("mine.py").write_text(STRATEGY.format(top=top, wanted=body, hook=hook, bar=bar))


def check(*code, data="bars", **choices):
    write(*code, **choices)
    options = RunOptions(strategy="mine.py", data=data)
    return check_lookahead(load_strategy("mine.py"), options, load_settings())


@pytest.mark.parametrize(
    "hook", ["on_trading_iteration", "before_market_closes", "after_market_closes"]
)
def test_an_honest_strategy_passes_and_leaves_no_results(hook):
    result = check(HONEST, hook=hook)
    assert result.passed, result.message
    assert not Path("runs").exists()


def test_reading_a_file_but_using_only_its_past_passes():
    Path("notes.csv").write_text("date,price\n2024-01-09,101\n")
    result = check(
        """Path("notes.csv").read_text()
today = f"{self.get_datetime():%Y-%m-%d}"
past = [v for day, v in closes(csv.DictReader(open(FILE))).items() if day < today]
return len(past) > 1 and past[-1] > past[-2]"""
    )
    assert result.passed, result.message
    assert "notes.csv" in result.message


def test_a_file_of_a_format_that_cannot_be_cut_is_named():
    Path("prices.json").write_text("{}")
    assert "Not checked" in (message := check(HONEST, "open('prices.json').close()").message)
    assert "prices.json" in message


@pytest.mark.parametrize(
    ("read", "signal", "hook"),
    [
        ("read_csv(FILE)", "close.diff().shift() > 0", "before_market_opens"),
        ("read_csv(FILE)", "open > open.shift()", "on_trading_iteration"),
        ("read_parquet('copy.parquet')", "open > open.shift()", "on_trading_iteration"),
    ],
)
def test_a_signal_worked_out_ahead_from_what_each_day_knew_passes(read, signal, hook):
    top = f"""import polars as pl
def signals(frame, open=pl.col("open"), close=pl.col("close")):
    return dict(frame.select(pl.col("date").cast(str), signal={signal}).rows())
SIGNAL = signals(pl.{read})"""
    wanted = "day = f'{self.get_datetime():%Y-%m-%d}'\nreturn day != '2024-01-19' and SIGNAL[day]"
    result = check(wanted, top, hook=hook)
    assert result.passed, result.message


@pytest.mark.parametrize(
    ("wanted", "top"),
    [
        (INTERNALS, ""),
        ("return rises_today(self, closes(csv.DictReader(open(FILE))))", ""),
        ("return rises_today(self, ALL)", "ALL = closes(csv.DictReader(Path(FILE).open()))"),
        ("return rises_today(self, peek.ALL)", "import peek"),
        (
            "return rises_today(self, ALL)",
            "import pandas\nALL = closes(pandas.read_csv(FILE).to_dict('records'))",
        ),
        (
            "return rises_today(self, ALL)",
            "from polars import scan_parquet\n"
            "ALL = closes(scan_parquet(source='copy.parquet').collect().to_dicts())",
        ),
        ("return rises_today(self, closes(csv.DictReader(open('closes.csv'))))", ""),
    ],
    ids=["internals", "open", "on import", "module beside", "pandas", "polars", "closes only"],
)
def test_a_cheat_is_caught_at_its_first_order(wanted, top, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("peek.py").write_text(
        "import csv\nALL = {r['date']: float(r['close']) "
        "for r in csv.DictReader(open('bars/ACME.csv'))}"
    )
    result = check(wanted, top)
    assert not result.passed
    assert "first decision that differs is at 2024-01-03 09:30" in result.message
    assert re.search("all the data: buy 10 ACME.*\n +cut data: none", result.message)


def test_a_peek_at_the_open_from_before_the_open_is_caught():
    wanted = "tape = self._view.tape('ACME')\nreturn tape.opens[tape.count] == 100"
    assert "differs is at 2024-01-02 08:30" in check(wanted, hook="before_market_opens").message


def test_a_cheat_that_crashes_without_the_future_is_shown_its_line():
    result = check(
        "tape = self._view.tape('ACME')\nreturn tape.closes[min(tape.count + 2, 19)] < 0"
    )
    assert not result.passed and "IndexError" in result.message and "mine.py" in result.message


@pytest.mark.parametrize(
    "top",
    [
        "os.close(os.open(FILE, os.O_RDONLY))",
        pytest.param(
            "import polars\npolars.read_csv('bars/*.csv')",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs inotify"),
        ),
    ],
)
def test_a_read_that_cannot_be_cut_fails_and_names_the_file(top):
    result = check(HONEST, top)
    assert not result.passed and re.search(r"read .*ACME\.csv, future rows", result.message)


@pytest.mark.parametrize(
    "top",
    [
        "Path(FILE).write_bytes(Path(FILE).read_bytes())",
        "import polars\npolars.read_csv(FILE).write_csv(FILE)",
        "Path('new').write_bytes(Path(FILE).read_bytes())\nos.replace('new', FILE)",
    ],
)
def test_code_that_saves_its_data_again_never_saves_a_cut_copy(top, bars):
    rows = bars.read_text().count("\n")
    check(HONEST, top)
    assert bars.read_text().count("\n") == rows


def test_a_random_strategy_is_told_so_and_not_accused():
    result = check("return random.random() < 0.5")
    assert not result.passed and "two runs on the same data differ" in result.message


def test_intraday_strategies_are_checked_too(cli):
    for wanted, expected in ((HONEST, 0), (INTERNALS, 1)):
        write(wanted, bar="1H")
        Path("mine.py").write_text(Path("mine.py").read_text().replace("ACME", "DEMO"))
        window = ("--start", "2024-03-07", "--end", "2024-03-11", "--no-report")
        code, out, err = cli(
            "--mode", "backtest", "--strategy", "mine.py", *window, "--check-lookahead"
        )
        assert code == expected
        assert ("Look-ahead found" in err) if expected else ("check passed" in out)


RESTING = """
from tradewarden import Strategy

class Mine(Strategy):
    def before_market_opens(self):
        if self.get_datetime().day % 3 == 0:
            self.sell_all()

    def on_trading_iteration(self):
        (symbol,) = self.symbols
        price = self.get_last_price(symbol)
        legs = {"take_profit_price": price * 1.005, "stop_loss_price": price * 0.995}
        terms = {} if "/" in symbol else legs
        if not self.get_position(symbol):
            self.submit_order(self.create_order(symbol, 1, "buy", **terms))
"""


@pytest.mark.parametrize("symbol", ["GROWTH", "PLAY/USD"])
def test_brackets_splits_and_hooks_at_midnight_raise_no_false_alarm(symbol):
    Path("mine.py").write_text(RESTING)
    window = {"start": date(2023, 6, 1), "end": date(2023, 6, 9)}
    options = RunOptions(strategy="mine.py", symbols=(symbol,), **window)
    result = check_lookahead(load_strategy("mine.py"), options, load_settings())
    assert result.passed, result.message


AGENT = """
import csv
from tradewarden import Strategy

class Mine(Strategy):
    symbols = ["ACME"]

    def initialize(self):
        self.agents.create(name="trader", allow_trading=True, builtin_tools=["orders_rebalance"],
                           tools=[self.latest_close])

    def latest_close(self) -> float:
        today = f"{self.get_datetime():%Y-%m-%d}"
        rows = [row for row in csv.DictReader(open("bars/ACME.csv")) if row["date"] COMPARED today]
        return float(rows[-1]["close"]) if rows else 0

    def on_trading_iteration(self):
        self.agents["trader"].run()
"""


@pytest.mark.parametrize(("compared", "expected"), [("<", 0), ("<=", 1)])
def test_custom_tools_run_afresh_and_the_cuts_call_no_model(compared, expected, cli, monkeypatch):
    def script(request):
        close = yield call("latest_close")
        yield call("orders_rebalance", weights={"ACME": 0.5 if close > 100 else 0.1})
        return "Done."

    Path("mine.py").write_text(AGENT.replace("COMPARED", compared))
    with ModelServer(script) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        code, out, err = cli(
            *("--mode", "backtest", "--strategy", "mine.py", "--data", "bars", "--no-report"),
            *("--end", "2024-01-08", "--check-lookahead"),
        )
    assert code == expected, err
    assert len(model.requests) == 5 * 3
    assert ("the result of latest_close" in err) if expected else ("agent runs: 5" in out)
    assert "Not checked" not in out


def test_a_cut_copy_keeps_the_files_own_form(calendar, tmp_path):
    head = b"\xef\xbb\xbfPrices of Acme\r\n\r\nDate;Open;High;Low;Close\r\n"
    rows = [b"%d.01.2024;1,5;2;1;1,5\r\n" % day for day in (18, 17, 16)]
    (file := tmp_path / "acme.csv").write_bytes(head + b"".join(rows))
    dated = read_dated_file(file, calendar.stocks)
    dated.write_cut(to_instant("2024-01-17 15:59"), copy := tmp_path / "cut.csv")
    assert copy.read_bytes() == head + b"17.01.2024;1,5;1,5;1,5;1,5\r\n" + rows[2]
    dated.write_cut(to_instant("2024-01-17 09:00"), copy)
    assert copy.read_bytes() == head + b"17.01.2024;1;1;1;1\r\n" + rows[2]


def test_every_real_format_can_be_cut(calendar, shared, tmp_path):
    for file in (shared / "data" / "formats").iterdir():
        dated = read_dated_file(file, calendar.stocks)
        middle = int(np.median(dated.known_at))
        dated.write_cut(middle, copy := tmp_path / file.name)
        left = read_dated_file(copy, calendar.stocks).known_at
        assert sorted(left)[:-1] == sorted(dated.known_at[dated.known_at <= middle]), file.name
