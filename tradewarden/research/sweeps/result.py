"""What a sweep found."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tradewarden.app.experiments import deflation
from tradewarden.research.results import write_results
from tradewarden.research.sweeps.plan import label
from tradewarden.state.experiments import Experiment, ExperimentLog


class TrialRow(Struct, frozen=True, kw_only=True):
    """One backtest. A failed one has an `error` and no figures."""

    experiment_id: str
    variant: dict[str, Any]
    repeat: int
    phase: str  # "all", or in a walk-forward test "train" or "test"
    fold: int
    error: str | None = None
    start: str | None = None
    end: str | None = None
    sharpe: float | None = None
    total_return: float | None = None
    max_drawdown: float | None = None
    final_equity: float | None = None
    fills: int | None = None
    orders_denied: int | None = None
    agent_failures: int | None = None
    cost_usd: float | None = None


class VariantRow(Struct, frozen=True, kw_only=True):
    """One point of the grid, in sample (on the last training window): means over its repeats."""

    variant: dict[str, Any]
    completed: int
    failed: int
    sharpe: float | None
    total_return: float | None
    max_drawdown: float | None
    agent_failures: int  # in all its repeats
    sharpe_std: float | None  # between repeats
    agreement: float | None  # of the bars with an order, the share on which all repeats agreed


class Best(Struct, frozen=True, kw_only=True):
    """The variant with the best mean Sharpe ratio. Its median repeat stands for it."""

    variant: dict[str, Any]
    experiment_id: str
    sharpe: float | None
    trials: int = 0  # on this data, by now
    deflated_sharpe: float | None = None
    significant: bool = False


class Fold(Struct, frozen=True, kw_only=True):
    train: tuple[str, str]
    test: tuple[str, str]
    chosen: dict[str, Any] | None  # by the training window alone
    train_sharpe: float | None
    test_sharpe: float | None
    test_return: float | None


class OutOfSample(Struct, frozen=True, kw_only=True):
    """The test windows' returns, end to end; with repeats, the median repeat's."""

    start: str
    end: str
    sharpe: float | None
    sharpe_low: float | None  # the 95% confidence interval
    sharpe_high: float | None
    total_return: float | None
    annual_return: float | None
    max_drawdown: float | None
    trials: int = 0
    deflated_sharpe: float | None = None
    significant: bool = False


class SweepResult(Struct, frozen=True, kw_only=True):
    experiment_id: str
    strategy: str
    axes: dict[str, list[Any]]
    start: str | None  # of the days that any trial covered
    end: str | None
    repeats: int
    completed: int
    failed: int
    resumed: int  # trials that an earlier, unfinished attempt had completed
    cost_usd: float
    budget_usd: float
    best: Best | None  # in sample; in a walk-forward test, on the last training window
    out_of_sample: OutOfSample | None
    folds: list[Fold]
    variants: list[VariantRow]
    runs: list[TrialRow]
    warnings: list[str]
    curve: tuple[list[int], list[float]] = ([], [])  # of `out_of_sample`, or else of `best`

    def __repr__(self) -> str:
        best = label(self.best.variant) if self.best else None
        return f"SweepResult({self.experiment_id}, {self.completed} trials, best: {best})"

    @property
    def summary(self) -> dict[str, Any]:
        """Every figure, as plain data for JSON."""
        figures: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)
        del figures["curve"]
        return figures

    def tear_sheet(self) -> str:
        """One self-contained HTML page, with the heat map."""
        from tradewarden.research.sweeps.sheet import sweep_sheet

        return sweep_sheet(self)

    def write(self, folder: str | Path, *, report: bool = True) -> None:
        """Write summary.json, trials.csv and tearsheet.html."""
        names = [name for name in TrialRow.__struct_fields__ if name != "variant"]
        rows = (
            [*run.variant.values(), *(getattr(run, name) for name in names)] for run in self.runs
        )
        page = self.tear_sheet() if report else None
        write_results(Path(folder), self.summary, "trials.csv", [[*self.axes, *names], *rows], page)


def logged_sweep(log: ExperimentLog, experiment: Experiment) -> SweepResult:
    """With its Sharpe ratios deflated by the trials that the log holds now."""
    fields = {**experiment.results, "curve": log.detail(experiment.id)}
    if best := fields["best"]:
        fields["best"] = best | deflation(log, log.get(best["experiment_id"]))
    if unseen := fields["out_of_sample"]:
        fields["out_of_sample"] = unseen | deflation(log, experiment)
    return msgspec.convert(fields, SweepResult)
