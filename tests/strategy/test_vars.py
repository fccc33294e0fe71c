from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.backtests import backtest
from tests.support.markets import daily
from tradewarden import Strategy
from tradewarden.core.errors import InputError
from tradewarden.strategy.variables import Vars, encode_vars, restore_vars

keys = st.integers() | st.sampled_from(["dict", "set", "date", "x"]) | st.dates()
leaves = keys | st.none() | st.floats(allow_nan=False) | st.datetimes() | st.decimals(0, 99)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner) | st.sets(keys),
    max_leaves=8,
)


def restored(value):
    before, after = Vars(), Vars()
    before.value = value
    restore_vars(after, encode_vars(before))
    return after.value


@given(values)
def test_a_value_comes_back_equal_and_of_its_type(value):
    assert restored(value) == value
    assert type(restored(value)) is type(value)


def test_arrays_and_bounded_queues_come_back():
    assert restored(np.array([1.5, 2])).tolist() == [1.5, 2]
    assert restored(np.int64(3)) == 3
    assert restored(deque([1, 2], 2)).maxlen == 2


def test_a_backtest_refuses_what_the_daemon_could_not_save(calendar):
    class Keeper(Strategy):
        def on_trading_iteration(self):
            self.vars.thing = object()

    with pytest.raises(InputError, match=r"vars\.thing holds a object"):
        backtest(Keeper, daily(calendar, "AAA", [10, 11]))
