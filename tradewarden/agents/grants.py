"""The authority of runs in progress, and taking it back when they end."""

from contextlib import AbstractContextManager

from msgspec.structs import force_setattr

from tradewarden.core.authority import CALLER, Caller


class Grants:
    """A run's authority ends with it, and so does that of every run that it started.

    A `Caller` is changed in place, since a thread that was left behind, or a copied context, holds
    that very object. `lock` is the desk's, so an order is either journalled before or denied after.
    """

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._open: dict[str, tuple[Caller, str]] = {}  # by run id, with the parent's run id

    def grant(
        self, agent: str, *, may_trade: bool, run_id: str, bar_end: int, delay_secs: int
    ) -> Caller:
        """The caller for a run that the present caller starts."""
        with self._lock:
            starter = CALLER.get()
            caller = starter.as_agent(
                agent, may_trade=may_trade, run_id=run_id, bar_end=bar_end, delay_secs=delay_secs
            )
            self._open[run_id] = caller, starter.run_id
            return caller

    def revoke(self, run_id: str) -> None:
        with self._lock:
            if granted := self._open.pop(run_id, None):
                force_setattr(granted[0], "may_trade", False)
                for child in [key for key, (_, parent) in self._open.items() if parent == run_id]:
                    self.revoke(child)
