"""The loss breakers, and the equities that they measure from."""

from decimal import Decimal

from tradewarden.core.events import BaselineSet, Breaker, BreakerChanged
from tradewarden.core.money import ZERO
from tradewarden.risk.conduct import loss_pct
from tradewarden.trading.ledger import Ledger
from tradewarden.trading.survey import Survey


class Breakers:
    def __init__(self, ledger: Ledger, survey: Survey, resume_after_days: int | None) -> None:
        """With no person to resume, a drawdown pause ends after `resume_after_days`."""
        self._ledger, self._book, self._survey = ledger, ledger.book, survey
        self._resume_after_days = resume_after_days

    def update(self, equity: Decimal, now: int) -> bool:
        """Measure the losses, and return whether a breaker has just tripped."""
        book, hours, policy = self._book, self._survey.hours, self._survey.policy
        if book.transferred:
            self._rescale(equity, now)
        session = hours.latest(now)
        day = hours.bounds(session)[0]
        if day != book.day:
            # From the last close, so that a gap at the open counts.
            closed_last = book.closed_at and hours.latest(book.closed_at) == session - 1
            start = book.closing_equity if closed_last else equity
            self._ledger.record(BaselineSet(now, day, start, max(book.peak_equity, start, equity)))
            self._lift("daily_loss", now, "a new trading day")
            since, pause = book.tripped.get("drawdown"), self._resume_after_days
            if since and pause is not None and session - hours.latest(since) >= pause:
                self.resume(equity, now, f"resumed after {pause} trading days")
        elif equity > book.peak_equity:
            self._ledger.record(BaselineSet(now, day, book.day_start_equity, equity))
        daily = self._trip(
            "daily_loss", loss_pct(book.day_start_equity, equity), policy.max_daily_loss_pct, now
        )
        return (
            self._trip("drawdown", loss_pct(book.peak_equity, equity), policy.max_drawdown_pct, now)
            or daily
        )

    def resume(self, equity: Decimal, now: int, reason: str) -> None:
        """End a drawdown pause, and measure the next one from here."""
        if "drawdown" in self._book.tripped:
            self._ledger.record(
                BaselineSet(now, self._book.day, self._book.day_start_equity, equity)
            )
            self._lift("drawdown", now, reason)

    def _rescale(self, equity: Decimal, now: int) -> None:
        """After a deposit or a withdrawal, each loss is the same percentage as before it."""
        book, moved = self._book, self._book.transferred
        if equity > max(moved, ZERO):
            start, peak = (
                (baseline - moved) * equity / (equity - moved)
                for baseline in (book.day_start_equity, book.peak_equity)
            )
            self._ledger.record(BaselineSet(now, book.day, start, peak))

    def _trip(self, breaker: Breaker, loss: Decimal, limit: Decimal | None, now: int) -> bool:
        if limit is None or loss < limit or breaker in self._book.tripped:
            return False
        reason = f"a loss of {loss:.2f}% reached the limit of {limit}%"
        self._ledger.record(BreakerChanged(now, breaker, True, reason))
        return True

    def _lift(self, breaker: Breaker, now: int, reason: str) -> None:
        if breaker in self._book.tripped:
            self._ledger.record(BreakerChanged(now, breaker, False, reason))
