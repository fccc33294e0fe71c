"""Who is asking. Authority travels with the call, and a bare thread has none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct
from msgspec.structs import replace


class Caller(Struct, frozen=True, gc=False):
    name: str
    may_trade: bool = False
    in_wake: bool = False  # deciding a bar, as opposed to running in a hook
    operator: bool = False
    staged: bool = False  # its orders always wait for a person
    agents: tuple[str, ...] = ()  # outermost first; the limits of each one apply
    run_id: str = ""
    deadline: int = 0  # the end of the bar that it is deciding; 0 for the current one's
    delay_secs: int = 0  # its orders fill at prices from this much later on

    def as_agent(
        self, name: str, *, may_trade: bool, run_id: str, bar_end: int, delay_secs: int = 0
    ) -> "Caller":
        """The caller inside an agent's run. It never has more authority than its starter."""
        return replace(
            self,
            name=name,
            may_trade=self.may_trade and may_trade,
            operator=False,
            agents=(*self.agents, name),
            run_id=run_id,
            deadline=self.deadline or bar_end,
            delay_secs=max(self.delay_secs, delay_secs),
        )


NOBODY = Caller("unknown thread")
STRATEGY_WAKE = Caller("strategy", may_trade=True, in_wake=True)
STRATEGY_HOOK = Caller("strategy", may_trade=True)
OPERATOR = Caller("operator", may_trade=True, operator=True)

CALLER: ContextVar[Caller] = ContextVar("caller", default=NOBODY)


@contextmanager
def acting_as(caller: Caller) -> Iterator[None]:
    token = CALLER.set(caller)
    try:
        yield
    finally:
        CALLER.reset(token)
