import json

import pytest

from tests.support.alpaca_data import AlpacaDataServer
from tradewarden.app import data
from tradewarden.core.clock import DAY, SimulatedClock, to_instant
from tradewarden.market.sample import SampleSource

BARS = "date,open,high,low,close\n2024-03-08,10,12,9,11\n2024-03-13,11,13,10,12.5\n"


@pytest.fixture
def run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    return lambda line: cli("data", *line.split())


def test_check_gives_the_first_and_last_bar_and_what_is_lacking(run, tmp_path):
    (tmp_path / "prices.csv").write_text(BARS)
    code, out, _ = run("check prices.csv --symbols spy --json")
    [found] = json.loads(out)
    assert (code, found["symbol"], found["missing_days"]) == (0, "SPY", 2)
    assert (found["first"]["time"], found["last"]["close"]) == ("2024-03-08", 12.5)
    assert found["last"]["volume"] is None
    assert "returns leave them out" in run("check prices.csv")[1]


def test_check_reports_every_bad_file_of_a_folder_and_the_good_ones(run, tmp_path):
    for name, text in (("A", BARS), ("B", BARS.replace("13,10", "1,10")), ("C", "")):
        (tmp_path / f"{name}.csv").write_text(text)
    code, out, err = run("check --data .")
    assert code == 2
    assert "2 x 1D" in out
    assert "B.csv, line 3" in err
    assert "C.csv is empty" in err


def test_fetched_prices_are_listed_and_checked_with_the_vendor_gone(run, calendar, monkeypatch):
    clock = SimulatedClock(to_instant("2020-06-30 18:00"))
    monkeypatch.setattr(data, "WallClock", lambda: clock)
    assert "No prices yet" in run("list")[1]
    with AlpacaDataServer(clock, SampleSource(calendar).load(["DEMO"], DAY, None, None)) as server:
        monkeypatch.setenv("ALPACA_DATA_URL", server.url)
        assert "ALPACA_API_KEY is not set" in run("fetch DEMO --data alpaca")[2]
        monkeypatch.setenv("ALPACA_API_KEY", "data-key-id")
        monkeypatch.setenv("ALPACA_API_SECRET", "data-secret")
        code, fetched, progress = run("fetch demo --data alpaca --json")
        assert (code, progress) == (0, "Fetching 1D bars for DEMO from alpaca (1/1)\n")
        clock.now += DAY
        server.failures[:] = [(404, "gone")] * 9
        assert run("fetch DEMO --data alpaca")[0] == 1
        [checked] = json.loads(run("check --data alpaca --json")[1])
    assert checked["digest"] == json.loads(fetched)[0]["digest"]
    [entry] = json.loads(run("list --json")[1])
    assert (entry["symbol"], entry["bars"], entry["last"]) == ("DEMO", 125, "2020-06-30")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fetch", "name what to fetch"),
        ("fetch SPY --data sample", "nothing to fetch from sample"),
        ("check nowhere.csv", "no file or folder nowhere.csv"),
        ("check --data yahoo", "no prices to check"),
        ("check --interval soon", "not a bar length"),
        ("check --start 2024-02-01 --end 2024-01-01", "is after --end"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, line, cause):
    code, _, err = run(line)
    assert code == 2
    assert cause in err
