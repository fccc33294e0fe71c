"""What a series holds and what it lacks, for a person to check."""

import numpy as np
from msgspec import Struct

from tradewarden.core.clock import DAY, format_interval, to_datetime
from tradewarden.market.calendar import Hours
from tradewarden.market.series import VOLUME, BarSeries, sessions_of


class Bar(Struct, frozen=True):
    time: str  # a date, or an intraday bar's start in its market's zone
    open: float
    high: float
    low: float
    close: float
    volume: float | None


class Survey(Struct, frozen=True):
    symbol: str
    interval: str
    bars: int
    first: Bar
    last: Bar
    missing_days: int  # sessions between the first bar and the last that have none
    splits: int
    dividends: int
    dividend_status: str
    digest: str
    warnings: tuple[str, ...]


def survey(series: BarSeries, hours: Hours) -> Survey:
    """`series` has at least one bar."""

    def bar(at: int) -> Bar:
        start = to_datetime(int(series.starts[at]), hours.zone)
        opening, high, low, close, volume = series.values[:, at].tolist()
        time = start.date() if series.seconds == DAY else start
        return Bar(
            time.isoformat(), opening, high, low, close, None if np.isnan(volume) else volume
        )

    sessions = sessions_of(series.starts, hours)
    missing = sessions[0] + np.flatnonzero(np.bincount(sessions - sessions[0]) == 0)
    warnings = list(series.warnings)
    if len(missing):
        warnings.append(
            f"{series.symbol} has no bar on {len(missing)} trading day(s), "
            f"the first {hours.date_of(missing[0])}"
        )
    if series.dividend_status == "missing" and not hours.always_open:
        warnings.append(f"{series.symbol} lists no dividends, so returns leave them out")
    if np.isnan(series.values[VOLUME]).all():
        warnings.append(f"{series.symbol} has no volume, so max_volume_pct cannot be applied")
    return Survey(
        series.symbol,
        format_interval(series.seconds),
        len(series.starts),
        bar(0),
        bar(-1),
        len(missing),
        len(series.splits),
        len(series.dividends),
        series.dividend_status,
        series.digest(),
        tuple(warnings),
    )
