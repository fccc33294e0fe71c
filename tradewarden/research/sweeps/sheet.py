"""A sweep's tables, for the terminal and the page, and the page itself."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tradewarden.report.deflated import verdict
from tradewarden.report.figures import MISSING, count, excerpt, number, percent, spend
from tradewarden.research.sweeps.plan import label
from tradewarden.research.sweeps.result import SweepResult

_MOST_COLUMNS = 16


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def findings(result: SweepResult) -> Iterator[str]:
    if best := result.best:
        where = "on the last training window" if result.folds else "in sample"
        yield f"Best {where}: {label(best.variant)}, with a Sharpe ratio of {number(best.sharpe)}."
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
    ranked = sorted(result.variants, key=lambda row: (not row.completed, -(row.sharpe or 0)))
    yield Table(
        "In sample, over the training windows" if result.folds else "In sample",
        ["Variant", "Sharpe", "Return", "Drawdown", *["Sharpe spread", "Same decision"] * repeated],
        [
            [label(row.variant), number(row.sharpe)]
            + [percent(fraction) for fraction in (row.total_return, row.max_drawdown)]
            + [number(row.sharpe_std), percent(row.agreement, 0)] * repeated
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
        facts=[count(len(result.variants), "variant"), f"Experiment {result.experiment_id}"],
        body=[
            doubts(result.warnings),
            tiles(figures),
            card("Findings", " ".join(findings(result)) or "No trial completed."),
            card("Sharpe ratio in sample", heat_map(down, across, cells, corner=corner)),
            card(curve, line_chart(times, [Line("Return", np.array(growth) - 1)], unit="percent")),
            *(
                card(title, table(header, rows, text_columns=3 if "Error" in header else 1))
                for title, header, rows in tables(result)
                if rows
            ),
        ],
    )


def _grid(result: SweepResult) -> tuple[str, list[str], list[str], list[list[float | None]]]:
    """The last axis runs across if it fits, and every combination of the others down."""
    down = dict(result.axes)
    fits = len(down) > 1 and len([*down.values()][-1]) <= _MOST_COLUMNS
    corner, across = down.popitem() if fits else ("", ["Sharpe"])
    rows = [label(dict(zip(down, row, strict=True))) for row in itertools.product(*down.values())]
    sharpes = [row.sharpe for row in result.variants]
    cells = [sharpes[at : at + len(across)] for at in range(0, len(sharpes), len(across))]
    return corner, rows, [str(value) for value in across], cells
