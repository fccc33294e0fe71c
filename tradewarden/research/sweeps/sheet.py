"""A sweep's tables, for the terminal and the page, and the page itself."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tradewarden.report.deflated import verdict
from tradewarden.report.figures import MISSING, count, excerpt, number, percent, spend
from tradewarden.research.sweeps.plan import label
from tradewarden.research.sweeps.result import SweepResult

_MOST_COLUMNS = 20  # that a page has room for


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def findings(result: SweepResult) -> Iterator[str]:
    if best := result.best:
        where = "on the last training window" if result.folds else "in sample"
        how = "" if best.sharpe is None else f"a Sharpe ratio of {number(best.sharpe)}"
        yield f"Best {where}: {label(best.variant)}, with {how or 'no gain or loss'}."
        yield verdict(best.deflated_sharpe, best.trials)
    if unseen := result.out_of_sample:
        yield (
            f"Out of sample, {unseen.start} to {unseen.end}: Sharpe {number(unseen.sharpe)} "
            f"(95%: {number(unseen.sharpe_low)} to {number(unseen.sharpe_high)}), return "
            f"{percent(unseen.total_return)}, drawdown {percent(unseen.max_drawdown)}."
        )
        yield verdict(unseen.deflated_sharpe, unseen.trials)


def tables(result: SweepResult) -> Iterator[Table]:
    repeated = result.repeats > 1
    shaky = any(row.agent_failures for row in result.variants)
    ranked = sorted(result.variants, key=lambda row: -(row.sharpe or 0))
    yield Table(
        f"In sample{_last_window(result)}",
        ["Variant", "Sharpe", "Return", "Drawdown"]
        + ["Sharpe spread", "Same decision"] * repeated
        + ["Failed agent runs"] * shaky,
        [
            [label(row.variant), number(row.sharpe)]
            + [percent(fraction) for fraction in (row.total_return, row.max_drawdown)]
            + [number(row.sharpe_std), percent(row.agreement, 0)] * repeated
            + [f"{row.agent_failures:,}"] * shaky
            for row in ranked
            if row.completed
        ],
    )
    yield Table(
        "Out of sample, by fold",
        ["Chosen", "Trained on", "Train Sharpe", "Tested on", "Test Sharpe", "Test return"],
        [
            [
                MISSING if fold.chosen is None else label(fold.chosen),
                *(" to ".join(fold.train), number(fold.train_sharpe)),
                *(" to ".join(fold.test), number(fold.test_sharpe), percent(fold.test_return)),
            ]
            for fold in result.folds
        ],
    )
    # A variant that fails the same way in every fold or repeat is listed once.
    failures = {(label(r.variant), r.error): r.experiment_id for r in result.runs if r.error}
    yield Table(
        "Failed trials",
        ["Variant", "Experiment", "Error"],
        [[name, failures[name, error], excerpt(error, 400)] for name, error in failures],
    )


def sweep_sheet(result: SweepResult) -> str:
    from tradewarden.report.charts import Line, heat_map, line_chart
    from tradewarden.report.pages import Tile, card, doubts, page, table, tiles

    figures = [Tile("Trials", f"{result.completed:,}", f"{result.failed:,} failed")]
    for name, found in (("in sample", result.best), ("out of sample", result.out_of_sample)):
        if found:
            tone, after = "good" if found.significant else "warn", count(found.trials, "trial")
            figures += [
                Tile(f"Sharpe {name}", number(found.sharpe)),
                Tile(f"Deflated, {name}", number(found.deflated_sharpe, 3), f"after {after}", tone),
            ]
    if result.cost_usd:
        figures.append(Tile("Model cost", spend(result.cost_usd), f"of {spend(result.budget_usd)}"))
    times, growth = result.curve
    corner, down, across, cells = _grid(result)
    curve = "Out of sample" if result.out_of_sample else "The best variant, in sample"
    return page(
        result.strategy,
        kind="Sweep",
        facts=[
            *([f"{result.start} to {result.end}"] if result.start else []),
            count(len(result.variants), "variant"),
            f"Experiment {result.experiment_id}",
        ],
        body=[
            doubts(result.warnings),
            tiles(figures),
            card("Findings", " ".join(findings(result)) or "No trial completed."),
            card(
                f"Sharpe ratio in sample{_last_window(result)}",
                heat_map(down, across, cells, corner=corner),
            ),
            card(curve, line_chart(times, [Line("Return", np.array(growth) - 1)], unit="percent")),
            *(
                card(title, table(header, rows, text_columns=3 if "Error" in header else 1))
                for title, header, rows in tables(result)
                if rows
            ),
        ],
    )


def _last_window(result: SweepResult) -> str:
    return f", {' to '.join(result.folds[-1].train)}" if result.folds else ""


def _grid(result: SweepResult) -> tuple[str, list[str], list[str], list[list[float | None]]]:
    """The longest axis that fits, or else the shortest, runs across, and the others down."""
    down, sizes = dict(result.axes), {name: len(values) for name, values in result.axes.items()}
    sharpes = np.array([row.sharpe for row in result.variants]).reshape([*sizes.values()])
    corner, across = "", ["Sharpe"]
    if len(varied := [name for name in reversed(sizes) if sizes[name] > 1]) > 1:
        fitting = [name for name in varied if sizes[name] <= _MOST_COLUMNS]
        corner = max(fitting, key=sizes.__getitem__, default=min(varied, key=sizes.__getitem__))
        sharpes = np.moveaxis(sharpes, [*sizes].index(corner), -1)
        across = [str(value) for value in down.pop(corner)]
    rows = [label(dict(zip(down, row, strict=True))) for row in itertools.product(*down.values())]
    return corner, rows, across, sharpes.reshape(-1, len(across)).tolist()
