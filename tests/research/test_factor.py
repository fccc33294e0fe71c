import importlib.util
import json
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

from tests.support.universes import MemorySource, bars, day_of, random_walks
from tradewarden.core.errors import InputError
from tradewarden.research.executors.protocol import open_executor
from tradewarden.research.factors.api import factor
from tradewarden.research.factors.book import Book
from tradewarden.research.factors.language import COLUMNS, FUNCTIONS
from tradewarden.research.factors.ranks import rank_rows

FREE = {"slippage_bps": 0, "borrow_fee_pct": 0}
NAN = float("nan")


@pytest.fixture
def run(settings):
    def run(expression, series, **options):
        options = {"source": MemorySource(series), **FREE, **options}
        return factor(expression, settings=settings, **options)

    return run


def test_a_signal_trades_at_the_next_open_and_misses_the_gap(hours, run):
    leader = bars(hours, "A", closes=[20, 33, 36], opens=[20, 30, 33])
    result = run("close", [leader, bars(hours, "B", [10, 10, 10])], long_only=True)
    np.testing.assert_allclose(result.growth, [33 / 30, 36 / 30])
    assert result.start == str(day_of(hours, 1))


def test_a_split_is_no_loss_and_a_dividend_is_earned_by_longs_and_paid_by_shorts(hours, run):
    actions = {"splits": [(day_of(hours, 2), 2)], "dividends": [(day_of(hours, 3), 5)]}
    series = [bars(hours, "A", [100, 100, 50, 50], **actions), bars(hours, "B", [1, 1, 1, 1])]
    np.testing.assert_allclose(run("close", series, long_only=True).growth, [1, 1, 1.1])
    np.testing.assert_allclose(run("-close", series).growth, [1, 1, 0.95])


def test_slippage_commission_and_borrow_fees_are_charged(hours, run):
    series = [bars(hours, "A", [50] * 3, first=3), bars(hours, "B", [10] * 3, first=3)]
    assert run("close", series, slippage_bps=10).growth[0] == pytest.approx(0.999)
    shares = 0.5 / 50 + 0.5 / 10
    assert run("close", series, commission_per_share=0.01).growth[0] == pytest.approx(
        1 - shares / 100
    )
    assert run("close", series, borrow_fee_pct=36).growth[1] == pytest.approx(1 - 0.5 * 0.001)


def test_positions_drift_between_rebalances(hours, run):
    series = [bars(hours, "A", [10, 10, 20, 40]), bars(hours, "B", [1, 1, 1, 1])]
    assert run("close", series).growth[-1] == pytest.approx(1.5 * 1.5)
    assert run("close", series, rebalance_days=5).growth[-1] == pytest.approx(2.5)


def test_a_halted_holding_keeps_its_loss_and_a_halted_symbol_cannot_be_bought(hours, run):
    others = [bars(hours, name, [price] * 5) for name, price in (("B", 5), ("C", 4))]
    held = bars(hours, "A", [10, 10, NAN, 2, 2])
    assert run("close", [held, *others], long_only=True).growth[-1] == pytest.approx(0.2)
    missed = bars(hours, "A", [1, 10, NAN, 50, 50])
    assert run("close", [missed, *others], long_only=True).growth[-1] == pytest.approx(1)


def test_a_delisted_holding_is_cashed_at_its_last_close_and_ends_the_survivor_warning(hours, run):
    others = [bars(hours, name, [price] * 30) for name, price in (("B", 5), ("C", 4))]
    result = run("close", [bars(hours, "A", [10, 10, 8]), *others], long_only=True)
    assert result.growth[-1] == pytest.approx(0.8)
    assert not result.warnings
    late = bars(hours, "A", [10] * 10, first=20)
    assert "only survivors" in run("close", [late, *others]).warnings[0]


def test_a_halted_holding_keeps_its_shares_and_its_quantile_shows_the_loss(hours, run):
    held = bars(hours, "A", [10, 10, 20, NAN, 2, 2], opens=[10, 10, 10, NAN, 2, 2])
    result = run("close", [held, *(bars(hours, n, [1] * 6) for n in "BCD")], quantiles=2)
    # Half the equity in A, shared with a tie, is a quarter. It doubles and then falls to a tenth.
    np.testing.assert_allclose(result.growth[:4], [1, 1.25, 1.25, 1.25 - 0.45])
    assert result.quantile_returns[1] == pytest.approx(-0.8 / 2 / 4 * 252)


def test_the_test_ends_when_one_symbol_is_left_and_holds_no_side_alone(hours, run):
    rising = bars(hours, "A", 10 * 1.1 ** np.arange(12))
    gone, late = bars(hours, "B", [1] * 3), bars(hours, "C", [1] * 3, first=9)
    assert run("close", [rising, gone]).end == str(day_of(hours, 2))
    assert np.ptp(run("close", [rising, gone, late]).growth[2:9]) == 0


def test_a_day_with_no_values_is_spent_in_cash(hours, run):
    series = [bars(hours, "A", [10, 11, 10, 5, 6, 7]), bars(hours, "B", [1, 2, 1, 1, 2, 3])]
    growth = run("close + 0 * log(returns)", series, long_only=True).growth
    np.testing.assert_allclose(growth, [1, 0.5, 0.5, 0.5])  # sold at the open of the fall


def test_quantiles_are_of_the_same_days_and_ties_share_them(hours, run):
    market = np.cumprod([10, 1, 1.5, 0.9, 1.2, 1, 1.1, 0.7, 1, 1])
    series = [bars(hours, f"S{n}", market[n:] * (n + 1), first=n) for n in range(5)]
    for expression in ("close", "close > 30"):
        assert np.ptp(run(expression, series).quantile_returns) < 1e-9


def test_survivors_are_not_excused_by_a_fresher_file_or_a_death_before_the_start(hours, run):
    series = [bars(hours, name, np.arange(1, 41) * (n + 1)) for n, name in enumerate("ABCD")]
    fresher, dead = bars(hours, "E", [3] * 70), bars(hours, "F", [3] * 5)
    assert "only survivors" in run("close", [*series, fresher]).warnings[0]
    assert "only survivors" in run("close", [*series, dead], start=day_of(hours, 20)).warnings[0]


def test_a_factor_that_is_never_known_or_never_varies_is_told_so(hours, run):
    series = random_walks(hours, 3, 10, seed=6)
    with pytest.raises(InputError, match="division by zero"):
        run("close / 0", series)
    assert "no rank correlation" in run("close > 1e9", series).warnings[-1]


def test_a_ruined_book_stays_at_zero(hours, run):
    series = [bars(hours, "A", [10] * 5), bars(hours, "B", [1, 1, 9, 1, 1])]
    result = run("close", series)
    assert (result.growth[1:] == 0).all()
    assert result.max_drawdown == 1


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        (range(10), [-0.25, -0.25, 0, 0, 0, 0, 0, 0, 0.25, 0.25]),
        ([3, 1, 2], [0.5, -0.5, 0]),
        ([1, 2, 2, NAN], [-0.5, 0.25, 0.25, 0]),
        ([7, 7, 7], [0, 0, 0]),
        ([1, NAN], [0, 0]),
    ],
)
def test_the_book_takes_a_fifth_on_each_side_and_ties_share_a_place(values, weights):
    np.testing.assert_allclose(Book().weights(rank_rows(np.array([values], float))), [weights])


def test_bars_after_the_window_change_nothing(hours, run):
    series, end = random_walks(hours, 6, 120, seed=3), day_of(hours, 80)
    before = run("rank(momentum_5d)", series, end=end)
    for one in series:
        one.values[:, 81:] *= np.random.default_rng(0).uniform(0.5, 2, 39)
    assert run("rank(momentum_5d)", series, end=end).cached
    after = run("rank(momentum_5d)", series, end=end, fresh=True)
    assert after.trials == 1
    assert (after.curves, after.decay) == (before.curves, before.decay)


def test_an_identical_test_comes_from_the_log_and_is_no_new_trial(hours, run, monkeypatch):
    series = random_walks(hours, 6, 120, seed=4)
    first = run("momentum_20d", series)
    assert run("momentum_20d", series, slippage_bps=1).trials == 2
    monkeypatch.setattr("tradewarden.research.factors.measure.measure", None)
    again = run("close/shift(close,20) - 1", series)
    assert (first.cached, again.cached, again.trials) == (False, True, 2)
    assert (again.experiment_id, again.curves) == (first.experiment_id, first.curves)


def test_on_random_walks_nothing_is_found_but_a_planted_signal_is(hours, run):
    noise = random_walks(hours, 20, 1260, seed=5)
    yesterday = run("returns", noise)
    assert abs(yesterday.sharpe) < 0.6  # its standard error over five years is 0.45
    assert abs(yesterday.rank_ic) < 0.015

    names = [f"{name}_{n}d" for name in ("momentum", "mean_reversion") for n in range(2, 102)]
    best = max((run(name, noise) for name in names[1:]), key=lambda result: result.sharpe)
    best = run(best.expression, noise)
    assert best.trials == 200
    assert best.sharpe > 0.5
    assert not best.significant
    assert "not significant" in best.tear_sheet()

    source = MemorySource(random_walks(hours, 20, 1260, seed=5, carry=0.1), "planted")
    planted = run("returns", (), source=source)
    assert (planted.trials, planted.significant) == (1, True)
    assert planted.sharpe > 3
    assert planted.quantile_returns == sorted(planted.quantile_returns)
    assert planted.decay[0].t_stat > 8 > 3 > abs(planted.decay[3].t_stat)


def test_a_universe_that_cannot_be_ranked_is_refused(hours, run, settings):
    series = random_walks(hours, 3, 10, seed=6)
    with pytest.raises(InputError, match="from 2 to 65,536 symbols"):
        run("close", series[:1])
    with pytest.raises(InputError, match="up to 21 earlier bars"):
        run("momentum_20d", series)
    with pytest.raises(InputError, match="one kind at a time"):
        factor("close", data="sample", symbols="DEMO,PLAY/USD", settings=settings)


def test_the_benchmark_agrees_with_pandas(hours, capsys):
    path = Path(__file__).parents[2] / "benchmarks" / "factor.py"
    spec = importlib.util.spec_from_file_location("factor_benchmark", path)
    spec.loader.exec_module(benchmark := importlib.util.module_from_spec(spec))
    benchmark.compare(benchmark.random_market(hours, 25, 2), runs=1)
    assert capsys.readouterr().out.count("The results agree") == 2


def test_a_factor_computed_on_an_executor_is_the_same_and_is_logged_here(hours, run):
    series = random_walks(hours, 4, 40, seed=7)
    with closing(open_executor(workers=1)) as executor:
        there = run("momentum_5d", series, executor=executor)
    assert run("momentum_5d", series).experiment_id == there.experiment_id
    assert run("momentum_5d", series, fresh=True).curves == there.curves


def random_expression(random, depth):
    if not depth or random.random() < 0.15:
        return random.choice([*COLUMNS, "returns", "0", "2", "-1.5", "1e200"])
    if random.random() < 0.4:
        left, right = (random_expression(random, depth - 1) for _ in range(2))
        return f"({left} {random.choice('+-*/<>')} {right}) ** {random.choice([1, 1, 0.5, -300])}"
    name = random.choice(list(FUNCTIONS))
    arguments = (
        str(random.choice([2, 5, 99])) if kind == "n" else random_expression(random, depth - 1)
        for kind in FUNCTIONS[name]
    )
    return f"{name}({', '.join(arguments)})"


@pytest.mark.filterwarnings("error")
def test_any_expression_on_any_window_gives_finite_figures_or_a_clear_refusal(hours, run):
    random, series = Random(8), random_walks(hours, 4, 30, seed=8)
    series.append(bars(hours, "ODD", [5, 5, NAN, 5] * 5, splits=[(day_of(hours, 9), 2)], volumes=0))
    answered = 0
    for _ in range(60):
        start = day_of(hours, random.choice([0, 10, 28, 29]))
        with suppress(InputError):
            result = run(random_expression(random, 3), series, start=start)
            answered += 1
            assert np.isfinite(result.growth).all()
            json.dumps(result.summary, allow_nan=False)
            assert result.experiment_id in result.tear_sheet()
    assert answered > 20
