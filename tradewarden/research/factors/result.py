"""What a factor test found. It is rebuilt whole from the experiment log."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tradewarden.app.experiments import deflation
from tradewarden.core.clock import DAY
from tradewarden.market.calendar import Ints
from tradewarden.market.series import Floats
from tradewarden.research.factors.book import Book
from tradewarden.research.results import write_results
from tradewarden.state.experiments import Experiment, ExperimentLog


class Correlation(msgspec.Struct, frozen=True):
    """Between a signal's ranks and those of one later day's returns, from open to open."""

    day: int  # 1 is the day that starts with the trade
    mean: float | None
    t_stat: float | None


class FactorResult(msgspec.Struct, frozen=True, kw_only=True):
    """Returns are fractions and are after costs, unless a name says otherwise."""

    experiment_id: str
    cached: bool  # answered from the log
    expression: str
    book: Book
    symbols: list[str]
    start: str
    end: str
    days_per_year: int
    total_return: float | None
    annual_return: float | None
    annual_volatility: float | None
    sharpe: float | None
    sharpe_low: float | None  # the 95% confidence interval
    sharpe_high: float | None
    sharpe_before_costs: float | None
    max_drawdown: float | None
    trials: int  # on this data, by now
    deflated_sharpe: float | None
    significant: bool
    rank_ic: float | None  # the first day of `decay`
    decay: list[Correlation]
    quantile_returns: list[float | None]  # a year, before costs; lowest signal first
    turnover: float  # of equity a day; selling one holding to buy another counts once
    mean_symbols: float
    warnings: list[str]
    curves: Mapping[str, bytes]

    def __repr__(self) -> str:
        return f"FactorResult({self.experiment_id}, {self.expression!r}, sharpe={self.sharpe})"

    @property
    def times(self) -> Ints:
        """Midnight UTC of each trading day."""
        return np.frombuffer(self.curves["days"], np.int64) * DAY

    @property
    def growth(self) -> Floats:
        """At each day's close, what 1 has become."""
        return np.frombuffer(self.curves["growth"])

    @property
    def growth_before_costs(self) -> Floats:
        return np.frombuffer(self.curves["gross_growth"])

    @property
    def summary(self) -> dict[str, Any]:
        """Every figure, as plain data for JSON."""
        figures: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, curves={}))
        del figures["curves"]
        return figures

    def tear_sheet(self) -> str:
        """One self-contained HTML page."""
        from tradewarden.research.factors.sheet import factor_sheet

        return factor_sheet(self)

    def write(self, folder: str | Path, *, report: bool = True, cash: float = 100_000) -> None:
        """Write summary.json, equity.csv and tearsheet.html."""
        days = np.datetime_as_string(self.times.astype("datetime64[s]"), "D").tolist()
        rows = zip(days, (self.growth * cash).round(2).tolist(), strict=True)
        page = self.tear_sheet() if report else None
        write_results(Path(folder), self.summary, "equity.csv", [("time", "equity"), *rows], page)

    def export(self, path: str | Path) -> Path:
        """Write a strategy file that trades this factor through the gate."""
        from tradewarden.research.factors.export import export_strategy

        return export_strategy(self, Path(path))


def logged_factor(log: ExperimentLog, experiment: Experiment, *, cached: bool) -> FactorResult:
    fields = {
        **experiment.results,
        **deflation(log, experiment),
        "experiment_id": experiment.id,
        "cached": cached,
        "curves": log.detail(experiment.id),
    }
    return msgspec.convert(fields, FactorResult)
