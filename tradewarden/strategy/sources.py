"""Names for `Strategy.backtest`'s first argument, as LumiBot spells them."""


class YahooDataBacktesting:
    source = "yahoo"


class AlpacaBacktesting:
    source = "alpaca"
