"""Scripts for the research agent's model, and the command line with its JSON parsed."""

import json

from tests.support.model_server import ModelServer

CREATE = {"action": "Create Agent", "input": {"plan": "1. Test. 2. Compare.", "title": "A study"}}
STOCKS = ["CYCLIC", "GROWTH", "STEADY"]


def act(*calls):
    return {"thought": "next", "actions": [{"tool": name, "input": given} for name, given in calls]}


def command(name, given):
    return {"thought": "I need help", "command": {"name": name, "input": given}}


def final(text):
    return {"thought": "done", "finalAnswer": text}


def factor_call(expression="momentum_20d", **more):
    return "backtest_factor", {"factor": expression, "symbols": STOCKS, **more}


def endless(request):
    """A cheap step that is never the same twice."""
    return act(("fetch_bars", {"symbols": ["DEMO"], "start": f"{1980 + len(request.steps)}-01-01"}))


def kind_of(request):
    """Which prompt a request is for: router, agent, or else other."""
    if "finalAnswer" in request.system:
        return "agent"
    return "router" if "\nTools:\n" in request.system else "other"


def in_order(*moves):
    """An agent whose nth decision is the nth move, or what that function of the request gives."""

    def agent(request):
        move = moves[len(request.steps)]
        return move(request) if callable(move) else move

    return agent


def comparing(symbols):
    """Momentum against reversal in 2023, quoting what the tools return."""

    def both(request):
        universe = request.results[0]["handle"]
        factors = ("momentum_20d", "mean_reversion_5d")
        return act(*(("backtest_factor", {"factor": f, "universe": universe}) for f in factors))

    def verdict(request):
        a, b = request.steps[-1]
        return final(
            f"In 2023, 20-day momentum returned {a['total_return']:.2%} with a Sharpe ratio of "
            f"{a['sharpe']:.3f}. 5-day reversal returned {b['total_return']:.2%} with a Sharpe "
            f"ratio of {b['sharpe']:.3f}."
        )

    window = {"symbols": symbols, "start": "2023-01-01", "end": "2023-12-31"}
    return in_order(act(("fetch_bars", window)), both, verdict)


class Lab(ModelServer):
    """Set `router`, `agent` and `other` to a move, or to a function of the request."""

    def __init__(self, cli=None):
        super().__init__(self._move)
        self._cli, self.router, self.agent, self.other = cli, CREATE, final("Nothing to say."), {}

    def _move(self, request):
        script = getattr(self, kind_of(request))
        return script(request) if callable(script) else script

    def asked(self, kind):
        return [request for request in self.requests if kind_of(request) == kind]

    def research(self, *arguments, code=0):
        exit_code, out, self.err = self._cli("research", *arguments, "--json")
        assert exit_code == code, self.err
        return json.loads(out) if out else None
