import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tradewarden.agents.records import ToolCall
from tradewarden.research.agent.figures import trace_figures

RESULT = {
    "experiment_id": "0123456789ab",
    "name": "momentum_20d",
    "sharpe": -0.3549,
    "total_return": -0.12345,
    "max_drawdown": 0.2718,
    "final_equity": 104_321.5,
    "fills": 14,
    "start": "2023-01-03",
    "best": {"experiment_id": "ba9876543210", "sharpe": 1.618},
}


def traced(answer, result=RESULT, error=""):
    return trace_figures(answer, [ToolCall("1", "tool", {}, json.dumps(result), error)], ["top 7"])


@pytest.mark.parametrize(
    ("answer", "field"),
    [
        ("Sharpe -0.35.", "sharpe"),
        ("Sharpe **\u22120.355**", "sharpe"),
        ("Sharpe _-0.35_", "sharpe"),
        ("It returned -12.3%", "total_return"),
        ("It lost about 12 percent", "total_return"),
        ("a 12.35% loss", "total_return"),
        ("a drawdown of -27%", "max_drawdown"),
        ("ending at $104,322", "final_equity"),
        ("ending at $104.3k", "final_equity"),
        ("with 14 fills", "fills"),
    ],
)
def test_a_rounded_figure_links_to_its_field(answer, field):
    (figure,) = traced(answer)
    assert (figure.experiment_id, figure.field) == ("0123456789ab", field)
    assert answer[: figure.end].endswith(figure.text)


@pytest.mark.parametrize(
    "answer",
    ["Sharpe 0.35", "Sharpe -0.36", "It gained 12.3%", "up 162%", "up 20%", "15 fills", "Sharpe 2"],
)
def test_a_wrong_sign_digit_or_unit_is_flagged(answer):
    assert [figure.tool for figure in traced(answer)] == [""]


def test_names_dates_ids_and_the_users_own_counts_are_not_figures():
    answer = "1. The top 7 by 20-day momentum_20d in 2023, from 2023-01-03: 0123456789ab at 09:30."
    assert traced(answer) == []


def test_indexes_forms_written_dates_and_a_null_of_zero_are_not_figures():
    assert (
        traced("From January 3, 2023 to 29 Dec, unlike the S&P 500 or a 10-K, not above 0.") == []
    )
    assert [f.text for f in traced("In May 12 trades rose from 0.5%")] == ["12", "0.5%"]


def test_a_nested_experiment_has_its_own_link():
    assert traced("1.62")[0].experiment_id == "ba9876543210"


def test_a_failed_call_vouches_for_nothing():
    assert traced("-0.35", error="invalid_arguments")[0].tool == ""


@given(st.floats(-1e7, 1e7), st.sampled_from([".1f", ",.2f", ".4f", ".1%", "+.2%"]))
def test_any_value_is_found_as_it_is_usually_written(value, style):
    (figure,) = traced(f"It was {value:{style}}, in all.", {"x": value})
    assert figure.value == value
