"""Bar files as people really save them."""

import os
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from tradewarden.core.clock import DAY, MINUTE, to_instant
from tradewarden.core.errors import InputError
from tradewarden.market import table
from tradewarden.market.files import FileSource
from tradewarden.market.series import CLOSE, OPEN, VOLUME

HEAD = "Date,Open,High,Low,Close,Volume\n"
ROWS = [
    "2024-03-08,1200.5,1210.25,1190,1205.75,1500000",
    "2024-03-11,1206,1220,1201.5,1215,2500000",
    "2024-03-13,1215,1216,1180.25,1185.5,1250000",
]
CLEAN = HEAD + "\n".join(ROWS) + "\n"
DAYS = [datetime(2024, 3, day) for day in (8, 11, 13)]


@pytest.fixture
def load(tmp_path, calendar):
    def load(text, symbol="X", seconds=DAY, **beside):
        (path := tmp_path / "bars.csv").write_bytes(text if type(text) is bytes else text.encode())
        for kind, content in beside.items():
            (tmp_path / f"bars_{kind}.csv").write_text(content)
        return FileSource(path, calendar, [symbol]).load([symbol], seconds, None, None)[symbol]

    return load


def dated(spell):
    rows = (f'"{spell(day)}"{row[10:]}\n' for day, row in zip(DAYS, ROWS, strict=True))
    return HEAD + "".join(rows)


def flat(titles, *rows):
    """Rows of a date, one price for the whole bar, and any further cells."""
    lines = (",".join(map(str, (day, *[price] * 4, *rest))) for day, price, *rest in rows)
    return f"date,open,high,low,close,{titles}\n" + "\n".join(lines)


def amounts(series):
    return [float(dividend.amount) for dividend in series.dividends]


def test_a_clean_file_gives_its_bars_at_each_sessions_open(load):
    series = load(CLEAN)
    assert series.starts.tolist() == [to_instant(day.replace(hour=9, minute=30)) for day in DAYS]
    assert series.values[:, 0].tolist() == [1200.5, 1210.25, 1190, 1205.75, 1_500_000]
    assert (series.seconds, series.dividend_status, series.warnings) == (DAY, "missing", ())


SAME = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "european thousands": CLEAN.replace(",", ";").replace(".", ",").replace(";12", ";1.2", 4),
    "quoted thousands": CLEAN.replace("1200.5", '"$1,200.50"').replace("1500000", '"1,500,000"'),
    "scaled volume": CLEAN.replace("1500000", "1.5M").replace("2500000", "2500K"),
    "upper case": CLEAN.upper(),
    "titles": "sep=,\nDaily prices, open to close\n\n" + CLEAN,
    "latin-1 title": ("Kurse für März\n" + CLEAN).encode("cp1252"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "units": CLEAN.replace(HEAD, HEAD + ",USD,USD,USD,-,shares\n"),
    "footer": CLEAN + "Exported 2024-03-14 by a vendor\n",
    "total": CLEAN + "Total,1,2,3,4,5\n",
    "newest first": HEAD + "\n".join(reversed(ROWS)),
    "joined twice": CLEAN + CLEAN,
    "no header": "\n".join(ROWS),
    "unnamed index": CLEAN.replace("Date", ""),
    "row numbers": "," + HEAD + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
    "german": CLEAN.replace(HEAD, "Datum,Eröffnung,Hoch,Tief,Schluss,Volumen\n"),
    "month first": dated(lambda d: f"{d.month}/{d.day}/{d:%y}"),
    "day first": dated(lambda d: f"{d:%d/%m/%Y}"),
    "day first, short year": dated(lambda d: f"{d:%d-%m-%y}"),
    "dotted": dated(lambda d: f"{d:%d.%m.%Y}"),
    "compact": dated(lambda d: f"{d:%Y%m%d}"),
    "month names": dated(lambda d: f"{d:%A, %B %d, %Y}"),
    "spreadsheet names": dated(lambda d: f"{d:%d-%b-%y}"),
    "spreadsheet numbers": dated(lambda d: (d - datetime(1899, 12, 30)).days),
    "at the open": dated(lambda d: f"{d:%Y-%m-%d} 09:30"),
    "at the close": dated(lambda d: f"{d:%m/%d/%Y} 4:00 PM"),
    "utc midnight": dated(lambda d: f"{d:%Y-%m-%d}T00:00:00.000Z"),
    "local midnight": dated(lambda d: f"{d} {'-05:00' if d.day < 10 else '-04:00'}"),
    "local midnight as unix time": dated(to_instant),
    "unix nanoseconds": dated(lambda d: to_instant(f"{d:%Y-%m-%d}T00:00Z") * 10**9),
}


@pytest.mark.parametrize("form", SAME)
def test_a_resaved_file_gives_the_same_series(load, form):
    series = load(SAME[form])
    assert (series.digest(), series.warnings) == (load(CLEAN).digest(), ())


BAD = {
    "is empty": "",
    "has no bars for X": HEAD,
    "no column for close": CLEAN.replace("Close", "Shut"),
    "no column for date": "open,high,low,close\n1,1,1,1",
    "2 columns for close": CLEAN.replace("Volume", "close"),
    "has no header": "a,b,c,d,e,f\n" + "\n".join(ROWS),
    "not UTF-8": CLEAN.encode("utf-16"),
    "line 2: '03/08/2024' may be month first": flat("x", ("03/08/2024", 1), ("03/11/2024", 1)),
    "line 3: '2024-02-30' is not a date": CLEAN.replace("03-11", "02-30"),
    "line 3: the date is missing": CLEAN.replace("2024-03-11", ""),
    "line 5: .* also at line 3": CLEAN + ROWS[1].replace("1215", "1214"),
    "line 3: impossible bar: the high is below": CLEAN.replace("1220", "1100"),
    "line 3: impossible bar: the close is outside": CLEAN.replace("1215,25", "12150,25"),
    "line 2: impossible bar: a price is not above zero": CLEAN.replace("1190", "0"),
    "line 4: impossible bar: the low is missing": CLEAN[:-24],
    "line 2: impossible bar: the volume": CLEAN.replace("1500000", "-5"),
    "line 6: open '#DIV/0!' is not a number": "Title\n\n" + CLEAN.replace("13,1215", "13,#DIV/0!"),
    "line 5: open 'b' is not a number": CLEAN + "a,b,c,d,e,f\n",
    "line 2: more cells": CLEAN.replace("1500000", "1,500,000"),
    "line 2: the comma in open": "date;open;high;low;close\n2024-03-08;1,234;1,234;1,234;1,234",
    "line 3: open '1206,5' is not a number": CLEAN.replace("1206", '"1206,5"'),
    "line 3: this time has no zone": flat("x", ("2024-03-08 15:00Z", 1), ("2024-03-08 15:01", 1)),
    "line 2: '24-03-11' may start with its year": flat("x", ("24-03-11", 1), ("24-03-12", 1)),
    "opposite way": flat("split", ("2024-03-11", 100, 1), ("2024-03-12", 50, "1:2")),
    "weekly or longer": flat("x", *((f"2024-0{month}-01", 1) for month in range(2, 9))),
    "no bar falls in the exchange's regular hours": flat("x", ("2024-03-09", 1)),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_name_line_and_cause(load, cause):
    with pytest.raises(InputError, match=rf"bars\.csv.*{cause}"):
        load(BAD[cause])


def test_a_file_past_the_limit_is_refused_unread(tmp_path, calendar):
    (path := tmp_path / "X.csv").touch()
    os.truncate(path, table.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 1 GiB"):
        FileSource(path, calendar).symbols()


@pytest.mark.parametrize("time", ["", " 00:00:00", " 09:30:00", "T16:00:00-05:00", "T21:00:00Z"])
def test_one_bar_is_enough(load, time):
    series = load(flat("volume", (f"2024-01-02{time}", 10, 5)))
    assert (series.seconds, series.starts.tolist()) == (DAY, [to_instant("2024-01-02 09:30")])


@pytest.mark.parametrize(
    "text", [flat("x", ("2024-03-08", 1)), flat("volume", ("2024-03-08", 1, 0))]
)
def test_no_volume_or_only_zeros_is_unknown(load, text):
    assert np.isnan(load(text).values[VOLUME]).all()


def test_holidays_and_unpriced_rows_are_left_out_with_a_warning(load):
    series = load(CLEAN + "2024-03-29,1,1,1,1,1\n2024-03-14,null,null,null,null,null\n")
    assert len(series.starts) == 3
    assert "no prices, the first at line 6" in series.warnings[0]
    assert "closed or before 1970, the first on 2024-03-29" in series.warnings[1]


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-08 09:25", "2024-03-08 09:30", "2024-03-08 09:35", "2024-03-11 09:30"],
        ["2024-03-08T14:30:00Z", "2024-03-08T14:35:00Z", "2024-03-11T13:30:00Z"],
        ["3/8/2024 9:30 AM", "3/8/2024 9:35 AM", "3/11/2024 9:30 AM", "3/13/2024 7:00 PM"],
        ["20240308 093000", "20240308 093500", "20240311 093000"],
        [1709908200, 1709908500, 1710163800],
    ],
)
def test_intraday_times_without_a_zone_are_the_exchanges(load, times):
    series = load(flat("x", *((time, 1) for time in times)))
    expected = ["2024-03-08 09:30", "2024-03-08 09:35", "2024-03-11 09:30"]
    assert (series.seconds, series.starts.tolist()) == (5 * MINUTE, list(map(to_instant, expected)))


def test_a_date_and_a_time_may_have_a_column_each(load):
    rows = "2024.03.08,09:30,1,1,1,1,5\n2024.03.08,09:31,1,1,1,1,5"
    for text in (rows, "Date,Time,Open,High,Low,Close,Volume\n" + rows):
        assert load(text).ends.tolist() == [to_instant(f"2024-03-08 09:3{n}") for n in (1, 2)]


def test_bars_stamped_at_their_end_are_moved_to_their_start(load):
    series = load(flat("x", *((f"2024-03-08 {n // 2}:{n % 2 * 3}0", n) for n in range(20, 33))))
    assert (series.starts[0], series.values[OPEN, 0]) == (to_instant("2024-03-08 09:30"), 20)
    assert len(series.starts) == 13
    assert "stamped at their end" in series.warnings[0]


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ns"), pl.Datetime("us", "UTC"), pl.String])
def test_parquet_gives_the_same_series(load, tmp_path, calendar, kind):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True).cast({"Date": kind})
    frame.write_parquet(path := tmp_path / "a[1].parquet")
    series = FileSource(path, calendar, ["X"]).load(["X"], DAY, None, None)["X"]
    assert series.digest() == load(CLEAN).digest()


LONG = flat("ticker", ("2024-03-08", 1, "aa"), ("2024-03-08", 2, "BB"), ("2024-03-11", 3, "BB"))
WIDE = (
    "Price,Close,Close,High,High,Low,Low,Open,Open\nTicker,AA,BB,AA,BB,AA,BB,AA,BB\n"
    "Date,,,,,,,,\n2024-03-08,1,2,1,2,1,2,1,2\n2024-03-11,,3,,3,,3,,3\n"
)


@pytest.mark.parametrize("text", [LONG, WIDE])
def test_one_table_holds_many_symbols(load, text):
    assert load(text, "AA").values[CLOSE].tolist() == [1]
    assert load(text, "BB").values[CLOSE].tolist() == [2, 3]
    with pytest.raises(InputError, match="no bars for CC; it has AA, BB"):
        load(text, "CC")


@pytest.mark.parametrize("spelling", ["('{title}', '{ticker}')", "('{ticker}', '{title}')"])
def test_yfinances_columns_load_from_parquet(tmp_path, calendar, spelling):
    columns = {
        spelling.format(title=title, ticker=ticker): [price]
        for title in ("Close", "High", "Low", "Open")
        for ticker, price in (("AA", 1.0), ("BB", 2.0))
    }
    pl.DataFrame({**columns, "Date": DAYS[:1]}).write_parquet(path := tmp_path / "both.parquet")
    loaded = FileSource(path, calendar).load(["AA", "BB"], DAY, None, None)
    assert [series.values[CLOSE, 0] for series in loaded.values()] == [1, 2]
    assert loaded["AA"].dividend_status == "in_prices"


def test_a_dividend_file_of_many_symbols_pays_each_only_its_own(load):
    listed = "symbol,date,dividend\nBB,2024-03-11,0.5\nCC,2024-03-11,0.7\nX,2024-03-13,0.9"
    assert amounts(load(CLEAN, dividends=listed)) == [0.9]
    assert amounts(load(LONG, "BB", dividends=listed)) == [0.5]
    assert amounts(load(CLEAN, "ZZ", dividends=listed)) == []
    with pytest.raises(InputError, match="needs a symbol column"):
        load(LONG, "BB", dividends="date,dividend\n2024-03-11,0.5")


@pytest.mark.parametrize(
    ("symbol", "listed", "paid"),
    [
        ("WM", "WMT", []),
        ("B", "BRK.B", []),
        ("L", "VOD.L", []),
        ("BRK-B", "BRK.B", [2]),
        ("AAPL", "NASDAQ:AAPL", [2]),
        ("AAPL", "aapl.us", [2]),
    ],
)
def test_a_symbol_is_paid_under_its_other_spellings_but_not_a_similar_ticker(
    load, symbol, listed, paid
):
    dividends = f"symbol,date,dividend\n{listed},2024-03-11,2\nOTHER,2024-03-13,3\n"
    assert amounts(load(CLEAN, symbol, dividends=dividends)) == paid


def test_a_share_class_with_bars_of_its_own_keeps_its_dividends(load):
    bars = "symbol," + HEAD + "".join(f"{s},{row}\n" for s in ("BAC", "BAC.PRL") for row in ROWS)
    dividends = "symbol,date,dividend\nBAC.PRL,2024-03-11,18\n"
    assert amounts(load(bars, "BAC", dividends=dividends)) == []
    assert amounts(load(bars, "BAC.PRL", dividends=dividends)) == [18]


def test_two_spellings_of_one_pair_are_refused_rather_than_one_dropped(load):
    bars = f"symbol,{HEAD}BTC-USD,{ROWS[0]}\nBTCUSD,{ROWS[1]}\n"
    with pytest.raises(InputError, match="line 3: BTCUSD is another spelling of BTC/USD"):
        load(bars, "BTC/USD")


def test_a_long_tables_dividend_file_is_read_once(tmp_path, calendar):
    bars = "symbol," + HEAD + "".join(f"{symbol},{row}\n" for symbol in "XY" for row in ROWS)
    (tmp_path / "all.csv").write_text(bars)
    (dividends := tmp_path / "all_dividends.csv").write_text("symbol,date,dividend\nY,2024-03-11,2")
    source = FileSource(tmp_path / "all.csv", calendar)
    source.load(["X"], DAY, None, None)
    dividends.unlink()
    assert amounts(source.load(["Y"], DAY, None, None)["Y"]) == [2]


def test_side_by_side_columns_may_differ_in_type(tmp_path, calendar):
    prices = {f"('{name}', 'X')": [10.5] for name in ("Open", "High", "Low", "Close")}
    prices |= {name.replace("X", "Y"): [20] for name in prices}
    pl.DataFrame({"Date": DAYS[:1], **prices}).write_parquet(path := tmp_path / "wide.parquet")
    loaded = FileSource(path, calendar).load(["X", "Y"], DAY, None, None)
    assert [series.values[CLOSE, 0] for series in loaded.values()] == [10.5, 20]


def test_a_single_file_is_the_symbol_asked_for_and_says_if_it_names_another(load):
    text = flat("symbol", ("2024-03-08", 1, "AAPL"))
    assert load(text, "AAPL").warnings == ()
    assert load(text, "X").warnings == ("bars.csv holds AAPL, used here as X",)


@pytest.mark.parametrize(
    ("stem", "symbol", "warnings"),
    [
        ("SPY", "QQQ", ("SPY.csv holds SPY, used here as QQQ",)),
        ("BRK-B", "BRK.B", ()),
        ("BTCUSDT", "BTC/USD", ()),
        ("prices", "QQQ", ()),
    ],
)
def test_a_file_named_after_another_ticker_says_so(tmp_path, calendar, stem, symbol, warnings):
    (path := tmp_path / f"{stem}.csv").write_text(CLEAN)
    loaded = FileSource(path, calendar, [symbol]).load([symbol], DAY, None, None)
    assert loaded[symbol].warnings == warnings


def test_every_symbol_that_a_folder_lists_can_be_loaded(tmp_path, calendar):
    (tmp_path / "export_ADABTC-1d.csv").write_text(CLEAN)
    source = FileSource(tmp_path, calendar)
    assert list(source.load(source.symbols(), DAY, None, None)) == ["ADA/BTC"]


def test_a_session_written_in_utc_with_no_zone_gets_a_warning(load):
    series = load(flat("x", *((f"2024-03-11 {hour}:30", 1) for hour in range(13, 20))))
    assert "none is in the morning" in series.warnings[0]


def test_a_single_file_is_one_symbol_only(tmp_path, calendar):
    (path := tmp_path / "whatever.csv").write_text(CLEAN)
    source = FileSource(path, calendar, ["SPY"])
    assert source.symbols() == ["SPY"]
    with pytest.raises(InputError, match="no bars for QQQ"):
        source.load(["QQQ"], DAY, None, None)


@pytest.mark.parametrize("name", ["BTC-USD.csv", "BTC_USD.csv", "btcusd.CSV"])
def test_a_folder_reads_only_the_files_asked_for(tmp_path, calendar, name):
    (tmp_path / name).write_text(flat("x", ("2024-03-09", 5)))
    (tmp_path / "BRK-B.csv").write_text(CLEAN)
    (tmp_path / "BRK-B_dividends.csv").write_text("Date,Dividend\n2024-03-11,0.5")
    (tmp_path / "BROKEN.csv").write_text("nonsense")
    source = FileSource(tmp_path, calendar)
    assert source.symbols() == ["BRK-B", "BROKEN", "BTC/USD"]
    loaded = source.load(["BTC/USD", "BRK.B"], DAY, None, None)
    assert loaded["BTC/USD"].starts.tolist() == [to_instant("2024-03-09T00:00Z")]
    assert amounts(loaded["BRK.B"]) == [0.5]
    with pytest.raises(InputError, match=r"add SPY\.csv"):
        source.load(["SPY"], DAY, None, None)


@pytest.mark.parametrize(
    ("text", "paid"),
    [
        ("", []),
        ("Date,Dividend\n", []),
        ("2024-03-11,0.5\n", [0.5]),
        ("Date;Dividend\n;-\n2024-03-11;1,638", [1.638]),
        ("Dividend history, by date\nEx-date;Pay date;Amount\n11.03.2024;20.03.2024;0,50", [0.5]),
        ("Date,Dividends\n2024-03-11 00:00:00-04:00,$0.50\n2025-01-02 00:00:00-05:00,9", [0.5]),
    ],
)
def test_a_dividend_file_is_paid_even_if_it_lists_none(load, text, paid):
    series = load(CLEAN, dividends=text)
    assert (series.dividend_status, amounts(series)) == ("paid", paid)


# One history, told five ways: a dividend of 2 at a price of 100, then a 2-for-1 split.
D1, D2, D3 = "2024-03-11", "2024-03-12", "2024-03-13"
TOLD = {
    "raw": flat(
        "dividend_amount,split_coefficient", (D1, 100, 0, 1), (D2, 98, 2, 1), (D3, 49, 0, 2)
    ),
    "raw, adjusted close too": flat(
        "adj close,ex-dividend,split ratio",
        (D1, 100, 49, 0, 1),
        (D2, 98, 49, 2, 1),
        (D3, 49, 49, 0, 2),
    ),
    "raw, adjusted close only": flat("adj close", (D1, 100, 49), (D2, 98, 49), (D3, 49, 49)),
    "split-adjusted": flat(
        "adj close,dividends,stock splits",
        (D1, 50, 49, 0, 0),
        (D2, 49, 49, 1, 0),
        (D3, 49, 49, 0, 2),
    ),
    "raw under yfinance's names": flat(
        "dividends,stock splits", (D1, 100, 0, 0), (D2, 98, 2, 0), (D3, 49, 0, 2)
    ),
    "ratio as text": flat("dividend,split", (D1, 50, "", ""), (D2, 49, 1, ""), (D3, 49, "", "2:1")),
}


@pytest.mark.parametrize("form", TOLD)
def test_splits_and_dividends_count_once_however_they_are_told(load, form):
    series = load(TOLD[form])
    assert series.values[CLOSE].tolist() == [100, 98, 49]
    assert series.splits == ((to_instant(f"{D3} 09:30"), 2, 1),)
    assert (amounts(series), series.dividend_status, series.warnings) == ([2], "paid", ())
    assert series.total_return() == pytest.approx([100, 100, 100])


def test_prices_tell_whether_a_five_for_four_split_is_already_in_them(load):
    raw = load(flat("x", (D1, 100), (D2, 80)), splits=f"date,split\n{D2},5:4")
    assert raw.values[CLOSE].tolist() == [100, 80]
    adjusted = load(flat("split", (D1, 80, 1), (D2, 80, 1.25)))
    assert adjusted.values[CLOSE].tolist() == [100, 80]


def test_a_dividend_in_a_column_and_in_a_file_is_paid_once_or_disputed(load):
    assert amounts(load(TOLD["raw"], dividends=f"date,dividend\n{D2},2")) == [2]
    with pytest.raises(InputError, match=f"disagree about {D2}"):
        load(TOLD["raw"], dividends=f"date,dividend\n{D3},2")


@pytest.mark.parametrize(
    ("amount", "cause"),
    [("", "line 2: the dividend is missing"), ("-1", "line 2: .* negative"), ("5000", "not below")],
)
def test_an_impossible_dividend_is_refused(load, amount, cause):
    with pytest.raises(InputError, match=cause):
        load(CLEAN, dividends=f"date,dividend\n{D1},{amount}")


def test_fully_adjusted_prices_pay_nothing_more(load):
    text = flat("dividends,stock splits", (D1, 49, 0, 0), (D2, 49, 1, 0))
    series = load(text, dividends=f"date,dividend\n{D2},1")
    assert (series.dividend_status, series.dividends) == ("in_prices", ())
    assert "file was not used" in series.warnings[0]
    same = flat("adj close,dividend", (D1, 49, 49, 0), (D2, 49, 49, 1))
    assert (load(same).dividend_status, load(same).dividends) == ("in_prices", ())
    only_adjusted = CLEAN.replace(HEAD, "date,adj open,adj high,adj low,adj close,volume\n")
    assert load(only_adjusted).dividend_status == "in_prices"


def test_yfinances_intraday_prices_hold_no_dividends(load):
    rows = (f"{D1} 15:30", 50, 0, 0), (f"{D2} 09:30", 49, 1, 0), (f"{D2} 10:30", 49, 0, 0)
    assert amounts(load(flat("dividends,stock splits", *rows))) == [1]


def test_an_unlisted_split_gets_a_warning_and_a_crash_does_not(load):
    split, crash = (flat("volume", (D1, 100, 10), (D2, 50.5, volume)) for volume in (20, 400))
    assert f"as if it had split on {D2}" in load(split).warnings[0]
    assert load(crash).warnings == ()
    assert load(split, splits=f"Date,Stock Splits\n{D2},2:1").warnings == ()


def test_reading_a_file_and_an_indicator_imports_no_pandas(tmp_path, calendar):
    (tmp_path / "X.csv").write_text(CLEAN)
    np.save(tmp_path / "hours.npy", [calendar.stocks.opens, calendar.stocks.closes])
    script = """
import pathlib, sys, numpy
from tradewarden.core.clock import NEW_YORK
from tradewarden.market import calendar, files, technical
hours = calendar.Hours(*numpy.load("hours.npy"), NEW_YORK, always_open=False)
source = files.FileSource(pathlib.Path(), calendar.Calendar(hours, hours))
technical.compute("rsi", {}, source.load(["X"], 86400, None, None)["X"].values, 252)
assert "pandas" not in sys.modules
import pandas, talib
assert talib.SMA(pandas.Series([1.0, 3.0]), 2).iloc[-1] == 2
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


# The first bar's start and open, the last one's start and close, and what became of dividends.
REAL = [
    "alpaca_df_AAPL_5min AAPL 2026-07-01T10:30 293.06 2026-07-01T15:55 294.25 missing",
    "alphavantage_daily_IBM X 2023-07-21T09:30 138.21 2023-12-11T09:30 163.51 missing",
    "binance_ADABTC-1m-2021-11-27 A/B 2021-11-27T00:00Z 2853e-8 2021-11-27T00:09Z 2865e-8 missing",
    "investing_SPY X 2014-04-14T09:30 182.93 2021-06-14T09:30 423.18 missing",
    "metatrader_EURUSD_Daily X 2025-01-02T09:30 1.03504 2025-12-04T09:30 1.16437 missing",
    "nasdaq_AAPL X 2010-03-01T09:30 29.3928 2020-02-28T09:30 273.36 missing",
    "quandl_wiki_AAPL X 1980-12-12T09:30 28.75 2016-08-04T09:30 105.87 paid",
    "stooq_polish_spy_us_d X 2005-02-25T09:30 92.7949 2025-07-28T09:30 636.94 in_prices",
    "tradingview_SPX_5min X 2025-02-10T09:30 6046.4 2026-02-13T15:55 6835.07 missing",
    "yahoo_download_SPY X 2020-09-01T09:30 350.21 2021-01-12T09:30 378.77 paid",
    "yfinance_actions_TLT X 2019-01-02T09:30 121.66 2019-12-31T09:30 135.48 paid",
    "yfinance_multiheader_XLK XLK 2018-01-02T09:30 29.62837 2026-03-31T09:30 132.9 in_prices",
]


@pytest.mark.parametrize("case", REAL, ids=lambda case: case.split()[0])
def test_each_vendors_file_gives_the_right_first_and_last_bar(shared, calendar, case):
    name, symbol, first, opening, last, closing, status = case.split()
    source = FileSource(shared / f"data/formats/{name}.csv", calendar, [symbol])
    series = source.load([symbol], DAY, None, None)[symbol]
    assert series.starts[[0, -1]].tolist() == [to_instant(first), to_instant(last)]
    prices = series.values[OPEN, 0], series.values[CLOSE, -1]
    assert prices == pytest.approx((float(opening), float(closing)), rel=1e-6)
    assert series.dividend_status == status


@pytest.mark.parametrize("symbol", ["AAPL", "MSFT", "V"])
def test_an_adjusted_close_implies_the_actions_that_its_vendor_lists(shared, load, symbol):
    frame = pl.read_csv(shared / f"data/raw/{symbol}.csv", infer_schema=False)
    listed = load(frame.write_csv())
    implied = load(frame.drop("dividend_amount", "split_coefficient").write_csv())
    assert implied.splits == listed.splits
    assert [d.time for d in implied.dividends] == [d.time for d in listed.dividends]
    np.testing.assert_allclose(implied.total_return(), listed.total_return(), rtol=0.005)
    assert listed.warnings == ()
    assert listed.ends[-1] == to_instant(date(2020, 9, 1)) + 16 * 3600
