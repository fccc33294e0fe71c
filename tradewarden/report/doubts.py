"""What should make a reader doubt a backtest, and where its models' knowledge ends."""

from datetime import date
from typing import NamedTuple

import numpy as np

from tradewarden.agents.records import STAND_IN
from tradewarden.core.clock import DAY
from tradewarden.market.calendar import day_number
from tradewarden.report.deflated import SIGNIFICANT, verdict
from tradewarden.report.figures import count, moment
from tradewarden.report.folder import RunFolder

_MAKE_BELIEVE = ("synthetic", "stand_in")
_FEWEST_DAYS = 60
_LONG_WEEKEND = 3  # days on which crypto trades and a stock benchmark does not
_GRAVE_WARNINGS = {
    "future_dated_data": "Look-ahead: {} saw data dated after the decision.",
    "summary_mismatch": "In {}, the agent's account of its orders was not the ledger's.",
    "unknown_price": "Model spend leaves out {} whose price is unknown.",
}


class Cutoff(NamedTuple):
    """The latest known knowledge cutoff among a run's models."""

    model: str
    day: date
    days_before: int  # trading days of the window on or before it


def cutoff_of(run: RunFolder) -> Cutoff | None:
    known = {(day, model) for model, day in _models(run).items() if day}
    if not known:
        return None
    day, model = max(known)
    return Cutoff(model, day, int(np.sum(run.times // DAY <= day_number(day))))


def doubts_of(run: RunFolder) -> list[str]:
    """The gravest first."""
    summary, found = run.summary, []
    if summary.status != "completed":
        ended = "failed" if summary.status == "failed" else "was stopped"
        found.append(f"This run {ended}, so the figures cover only a part: {summary.error}")
    found += [doubt.text for doubt in summary.doubts if doubt.code in _MAKE_BELIEVE]
    found += agent_doubts(run)
    found += [doubt.text for doubt in summary.doubts if doubt.code not in _MAKE_BELIEVE]
    found += _too_little(run)
    deflated, trials = summary.deflated_sharpe, summary.trials
    if trials and trials > 1 and deflated is not None and deflated < SIGNIFICANT:
        found.append(verdict(deflated, trials))
    return found


def agent_doubts(run: RunFolder) -> list[str]:
    """Grave warnings, and what the models may remember."""
    return _warnings(run) + _hindsight(run)


def _too_little(run: RunFolder) -> list[str]:
    found, days = [], len(run.times)
    if not run.history.orders:
        found.append("No order was proposed, so these are the figures of idle cash.")
    elif 0 < days < _FEWEST_DAYS:
        found.append(
            f"The run covers only {count(days, 'trading day')}. CAGR, Sharpe and the other yearly "
            "figures stretch that to a year, and mean little."
        )
    if days and (name := run.summary.benchmark):
        closes = run.closes(name)
        first, last = (0, -1) if closes is None else closes.times[[0, -1]] // DAY
        bare = int(np.sum((run.times // DAY < first) | (run.times // DAY > last)))
        if bare > _LONG_WEEKEND:
            found.append(
                f"The benchmark, {name}, has no prices for {bare:,} of {count(days, 'day')}, "
                "so it is no fair comparison."
            )
    return found


def _models(run: RunFolder) -> dict[str, date | None]:
    return {ran.model: ran.knowledge_cutoff for ran in run.runs if ran.model != STAND_IN}


def _warnings(run: RunFolder) -> list[str]:
    found = []
    for code, what in _GRAVE_WARNINGS.items():
        warned = [(ran, w) for ran in run.runs for w in ran.warnings if w.code == code]
        if warned:
            first, warning = warned[0]
            runs = count(len({ran.run_id for ran, _ in warned}), "agent run")
            when = moment(first.time, run.zone)
            found.append(f"{what.format(runs)} First, {first.agent} on {when}: {warning.message}")
    return found


def _hindsight(run: RunFolder) -> list[str]:
    found = []
    if (cutoff := cutoff_of(run)) and cutoff.days_before:
        days = len(run.times)
        whole = cutoff.days_before == days
        share = "All" if whole else f"{min(max(cutoff.days_before / days, 0.01), 0.99):.0%}"
        found.append(
            f"{share} of this window ({cutoff.days_before:,} of {count(days, 'day')}) lies before "
            f"the knowledge cutoff of {cutoff.model}, {cutoff.day}. The model may remember what "
            f"happened.{' No day tests it unseen.' * whole}"
        )
    if unknown := sorted(model for model, day in _models(run).items() if day is None):
        found.append(
            f"The knowledge cutoff of {', '.join(unknown)} is unknown, so any part of this window "
            "may be remembered. Give it in TRADEWARDEN_KNOWLEDGE_CUTOFFS."
        )
    return found
