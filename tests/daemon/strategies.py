"""Strategies for the daemon's tests, and where they note what happened to them."""

from tradewarden import Strategy


def scripted(on_bar=lambda self: None, *, sleeptime="5M", symbols=("SPY",), **members):
    """A strategy that runs `on_bar`. Its `seen` lists each wake and hook with its time."""
    seen = []

    def noting(name, then=lambda self: None):
        def method(self):
            seen.append((name, f"{self.get_datetime():%m-%d %H:%M}"))
            then(self)

        return method

    hooks = ("before_market_opens", "before_market_closes", "after_market_closes")
    members = {
        "symbols": list(symbols),
        "sleeptime": sleeptime,
        "seen": seen,
        "wakes": staticmethod(lambda: [time for name, time in seen if name == "wake"]),
        "on_trading_iteration": noting("wake", on_bar),
        **{name: noting(name) for name in hooks},
        **members,
    }
    return type("Scripted", (Strategy,), {"__module__": __name__, **members})


def buy(self, quantity=10, symbol="SPY", **terms):
    return self.submit_order(self.create_order(symbol, quantity, "buy", **terms))


def buy_first(self, **terms):
    if self.first_iteration:
        buy(self, **terms)
