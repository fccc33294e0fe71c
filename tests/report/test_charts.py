import re
from datetime import date
from decimal import Decimal as D

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tradewarden.core.clock import to_instant
from tradewarden.core.text import register_secret, some
from tradewarden.market.calendar import day_number
from tradewarden.report import charts, figures, pages
from tradewarden.report.axes import day_ticks, value_ticks

amounts = st.floats(-1e12, 1e12).map(lambda amount: round(amount, 8))


@given(amounts, amounts, st.sampled_from(["number", "money", "percent"]))
def test_ticks_enclose_the_values_and_each_has_its_own_label(one, other, unit):
    low, high = sorted((one, other))
    values, labels = zip(*value_ticks(low, high, unit), strict=True)
    slack = (values[-1] - values[0]) * 1e-6
    assert values[0] - slack <= low <= high <= values[-1] + slack
    assert 2 <= len(set(labels)) == len(labels) <= 8


@given(st.integers(0, 20_000), st.integers(1, 20_000))
def test_any_span_of_days_gets_a_few_ticks_inside_it(first, length):
    days = [day for day, _ in day_ticks(first, first + length)]
    assert 2 <= len(days) <= 9
    assert first <= min(days) <= max(days) <= first + length


def test_a_decade_is_labelled_in_years():
    ticks = day_ticks(day_number(date(2015, 1, 2)), day_number(date(2024, 12, 31)))
    assert [label for _, label in ticks] == ["2016", "2018", "2020", "2022", "2024"]


def test_monthly_returns_compound_to_the_year_and_count_the_first_day():
    days = ("2023-12-29", "2024-01-02", "2024-01-31", "2024-03-01")
    times = [to_instant(f"{day} 16:00") for day in days]
    html = charts.monthly_returns(times, np.array([100, 90, 120, 99, 108.9]))
    assert re.findall(r">(-?[\d.]+%)<", html) == ["-10.0%", "-10.0%", "10.0%", "10.0%", "21.0%"]


def test_every_part_of_a_page_escapes_its_strings():
    text = "<b>&"
    body = [
        pages.doubts([text]),
        pages.tiles([pages.Tile(text, text, text)]),
        pages.side_by_side(pages.card(text, text, pages.table([text], [[text]]), note=text)),
        charts.line_chart([0, 86400], [charts.Line(text, np.array([1.0, 2.0]))]),
        charts.bar_chart([text, text], [1, float("nan")]),
        charts.heat_map([text], [text, text], [[0.5, None]], corner=text),
    ]
    html = pages.page(text, facts=[text], body=body, kind=text)
    assert text not in html
    assert html.count("&lt;b&gt;&amp;") == 21


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        (figures.money(-0.001), "$0.00"),
        (figures.money(D("-1234.5")), "-$1,234.50"),
        (figures.percent(-1e-9), "0.00%"),
        (figures.percent(D("-0.00002"), signed=True), "0.00%"),
        (figures.rough(D("129.965965413")), "129.97"),
        (figures.rough(D("0.000439658")), "0.0004397"),
        (some(list("ABCDEFG")), "A, B, C, D, E and 2 more"),
        (figures.spend(0.0004), "$0.0004"),
        (figures.price(D("0.00001234")), "0.00001234"),
        (figures.quantity(D("1200.50")), "1,200.5"),
        (figures.quantity(D("1e300")), "1e+300"),
        (figures.quantity(D("NaN")), "NaN"),
    ],
)
def test_figures_read_as_a_person_would_write_them(shown, text):
    assert shown == text


def test_a_secret_that_straddles_a_cut_is_not_half_shown():
    register_secret("straddling-secret-value")
    assert "stradd" not in figures.excerpt("x" * 90 + "straddling-secret-value" + "y" * 50, 100)


def test_a_curve_that_grows_a_hundredfold_is_drawn_on_a_log_scale():
    line = charts.Line("Equity", np.array([1e5, 1e6, 1e7]))
    html = charts.line_chart([0, 86400, 172800], [line], unit="money")
    assert 'points="0,-500 1,-600 2,-700"' in html
    assert re.findall(r">(\$\w+)<", html) == ["$100k", "$300k", "$1M", "$3M", "$10M"]


def test_an_axis_spends_no_room_on_ticks_far_beyond_the_curve():
    line = charts.Line("Equity", np.array([92e3, 402e3]))
    html = charts.line_chart([0, 86400], [line], unit="money")
    assert re.findall(r">(\$\w+)<", html) == ["$100k", "$200k", "$300k", "$400k"]
