"""A factor's tear sheet."""

import numpy as np

from tradewarden.report.charts import Line, bar_chart, line_chart, monthly_returns
from tradewarden.report.deflated import verdict
from tradewarden.report.figures import count, number, percent, tone
from tradewarden.report.pages import Tile, card, doubts, page, side_by_side, table, tiles
from tradewarden.report.statistics import drawdowns
from tradewarden.research.factors.result import FactorResult


def factor_sheet(result: FactorResult) -> str:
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
            count(len(result.symbols), "symbol"),
            result.book.describe(),
            f"Experiment {result.experiment_id}",
        ],
        body=[
            doubts([*chance, *result.warnings]),
            tiles(headline(result)),
            card("Total return", line_chart(times, curves, unit="percent")),
            card("Drawdown", line_chart(times, under_water, unit="percent", short=True)),
            side_by_side(
                card(
                    "Annual return by quantile",
                    bar_chart(quantiles, result.quantile_returns, unit="percent"),
                    note="Before costs. Quantile 1 has the lowest signals.",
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


def headline(result: FactorResult) -> list[Tile]:
    return [
        Tile("Annual return", percent(result.annual_return), "", tone(result.annual_return)),
        Tile("Annual volatility", percent(result.annual_volatility)),
        Tile("Sharpe", number(result.sharpe), f"{number(result.sharpe_before_costs)} before costs"),
        Tile(
            "Deflated Sharpe",
            number(result.deflated_sharpe, 3),
            f"after {count(result.trials, 'trial')}",
            "good" if result.significant else "warn",
        ),
        Tile("Max drawdown", percent(result.max_drawdown)),
        Tile("Rank correlation", number(result.rank_ic, 4), "with the next day's returns"),
        Tile("Turnover", percent(result.turnover, 1), "of equity a day"),
    ]
