"""A factor test as a page, and as lines for the terminal."""

from collections.abc import Iterator

import numpy as np

from tradewarden.report.deflated import verdict
from tradewarden.report.figures import count, number, percent, tone
from tradewarden.report.statistics import drawdowns
from tradewarden.research.factors.result import FactorResult


def factor_sheet(result: FactorResult) -> str:
    from tradewarden.report.charts import Line, bar_chart, line_chart, monthly_returns
    from tradewarden.report.pages import Tile, card, doubts, page, side_by_side, table, tiles

    equity, times = np.append(1, result.growth), result.times
    chance = [] if result.significant else [verdict(result.deflated_sharpe, result.trials)]
    curves = [
        Line("After costs", result.growth - 1),
        Line("Before costs", result.growth_before_costs - 1, "muted"),
    ]
    under_water = [Line("Drawdown", -drawdowns(equity)[1:], "bad", filled=True)]
    quantiles = [str(n + 1) for n in range(len(result.quantile_returns))]
    decay = [(f"Day {c.day}", number(c.mean, 4), number(c.t_stat)) for c in result.decay]
    return page(
        result.expression,
        kind="Factor test",
        facts=[
            f"{result.start} to {result.end}",
            _universe(result),
            result.book.describe(),
            f"Experiment {result.experiment_id}",
        ],
        body=[
            doubts([*chance, *result.warnings]),
            tiles([Tile(*figure) for figure in _headline(result)]),
            card("Total return", line_chart(times, curves, unit="percent")),
            card("Drawdown", line_chart(times, under_water, unit="percent", short=True)),
            side_by_side(
                card(
                    "Annual return by quantile",
                    bar_chart(quantiles, result.quantile_returns, unit="percent"),
                    note="Daily means, before costs. 1 has the lowest signals.",
                ),
                card(
                    "Rank correlation and its decay",
                    table(["Return on", "Mean correlation", "t-statistic"], decay),
                    note="Day 1 runs from the open after the signal to the next open.",
                ),
            ),
            card("Monthly returns", monthly_returns(times, equity)),
        ],
    )


def factor_lines(result: FactorResult) -> Iterator[str]:
    yield f"{result.expression} on {_universe(result)}, {result.start} to {result.end}."
    yield f"{result.book.describe()}."
    yield from result.warnings
    yield ""
    yield from (
        f"  {name:<20}{text:>10}  {note}".rstrip() for name, text, note, _ in _headline(result)
    )
    decay = ", ".join(f"day {found.day} {number(found.mean, 4)}" for found in result.decay)
    quantiles = ", ".join(percent(mean, 1) for mean in result.quantile_returns)
    yield f"\nRank correlation by day: {decay}"
    yield f"Annual return by quantile, lowest signal first: {quantiles}"
    yield verdict(result.deflated_sharpe, result.trials)
    yield f"Experiment {result.experiment_id}{', answered from the log' if result.cached else ''}."


def _universe(result: FactorResult) -> str:
    ranked, symbols = round(result.mean_symbols), len(result.symbols)
    fewer = f" ({ranked:,} ranked on an average day)" if ranked < symbols else ""
    return count(symbols, "symbol") + fewer


def _headline(result: FactorResult) -> list[tuple[str, str, str, str]]:
    """Each figure's name, value, note and tone."""
    gross, trials = number(result.sharpe_before_costs), count(result.trials, "trial")
    sure = "good" if result.significant else "warn"
    return [
        ("Annual return", percent(result.annual_return), "", tone(result.annual_return)),
        ("Annual volatility", percent(result.annual_volatility), "", ""),
        ("Sharpe", number(result.sharpe), f"{gross} before costs", ""),
        ("Deflated Sharpe", number(result.deflated_sharpe, 3), f"after {trials}", sure),
        ("Max drawdown", percent(result.max_drawdown), "", ""),
        ("Rank correlation", number(result.rank_ic, 4), "with the next day's returns", ""),
        ("Turnover", percent(result.turnover, 1), "of equity a day", ""),
    ]
