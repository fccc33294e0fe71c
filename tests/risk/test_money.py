from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tradewarden.core.money import to_decimal


@given(st.floats(allow_nan=False))
def test_a_float_becomes_the_decimal_that_it_prints_as(value):
    assert to_decimal(value) == Decimal(repr(value))


def test_what_is_not_a_number_becomes_nan():
    assert all(to_decimal(value).is_nan() for value in (float("nan"), "ten", None, True))
