import pytest

from tests.support.markets import FixedSource
from tradewarden.app.backtest import run_backtest
from tradewarden.app.options import RunOptions
from tradewarden.app.settings import load_settings
from tradewarden.report.folder import RunFolder


@pytest.fixture
def backtest(tmp_path):
    """Runs a strategy on the given bars with no slippage, and reads its folder back."""

    def run(strategy, *series, name="run", settings=None, **options):
        options = RunOptions(**{"out": tmp_path / name, "slippage_bps": 0, **options})
        run_backtest(
            strategy, options, load_settings(**settings or {}), source=FixedSource(*series)
        )
        return RunFolder(options.out)

    return run
