"""Starts a LumiBot backtest on the bar files, with all that is optional turned off."""

from datetime import timedelta

from common import CASH, has_minutes
from lumibot.backtesting import PandasDataBacktesting
from lumibot.entities import Asset, Data

OFF = (
    *("show_plot", "show_tearsheet", "save_tearsheet", "show_indicators", "show_progress_bar"),
    *("analyze_backtest", "save_stats_file"),
)


def run(strategy_class, frames):
    step, data = "minute" if has_minutes(frames) else "day", {}
    for name, frame in frames.items():
        frame = frame.rename(columns=str.lower).tz_localize("America/New_York")
        data[Asset(name)] = Data(Asset(name), frame, timestep=step)
    first, last = (frame.index[at].normalize().to_pydatetime() for at in (0, -1))
    _, strategy = strategy_class.run_backtest(
        PandasDataBacktesting,
        first,
        last + timedelta(days=1),
        pandas_data=data,
        budget=CASH,
        risk_free_rate=0.0,
        benchmark_asset=None,
        parameters={"symbols": list(frames), "step": step},
        **dict.fromkeys(OFF, False),
    )
    return strategy
