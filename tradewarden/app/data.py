"""Choosing where prices come from."""

from collections.abc import Sequence
from pathlib import Path

from tradewarden.app.settings import Settings
from tradewarden.market.calendar import Calendar
from tradewarden.market.series import BarSource


def open_source(
    spec: str | None, settings: Settings, calendar: Calendar, symbols: Sequence[str] = ()
) -> BarSource:
    """`spec` is "sample", "yahoo", "alpaca" or a path; None means the configured source."""
    spec = spec or settings.backtesting_data_source or "sample"
    if spec.lower() == "sample":
        from tradewarden.market.sample import SampleSource

        return SampleSource(calendar)
    from tradewarden.market.files import FileSource

    return FileSource(Path(spec).expanduser(), calendar, symbols)
