"""The two agents on LumiBot."""

from common import read_frames
from lumibot.strategies import Strategy
from lumibot_setup import run
from pair import Pair, time_backtest


class Agents(Pair, Strategy):
    pass


frames = read_frames()
time_backtest(lambda: run(Agents, frames))
