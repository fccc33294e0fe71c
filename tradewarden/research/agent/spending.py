"""One cost ceiling for a tree of runs whose workers call models side by side.

A call's cost is known only afterwards, so each first places a hold for the most that it could
cost. It starts only if the ceiling would not be reached even at the worst of the earlier holds.
The hold of a worker that died stays, since the provider may have billed that call.
"""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile

import msgspec

from tradewarden.agents.budget import Budget, spent_usd
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.model import Model, out_of_time
from tradewarden.agents.models.prices import cost_usd
from tradewarden.agents.models.providers import parse_model
from tradewarden.agents.records import Step, Usage
from tradewarden.agents.threads import seconds_left
from tradewarden.agents.tools.registry import Tool
from tradewarden.app.settings import Settings
from tradewarden.core.money import ZERO, to_decimal
from tradewarden.state.runs import Run
from tradewarden.state.store import Lease, Put, Store, lost

_POLL_SECS = 0.02


class _Hold(msgspec.Struct, frozen=True):
    lease: Lease
    amount: Decimal


def tree_cost_usd(store: Store, root: str) -> float:
    return float(spent_usd(store, _period(root)))


def _period(root: str) -> str:
    return f"research/{root}"


@dataclass(frozen=True, slots=True)
class TreeSpend:
    """Books the models of a backtest's own agents to the tree that asked for it."""

    store: Store
    root: str

    def total(self, counter: str) -> Decimal:
        return self.store.total(self._counter(counter))

    def add(self, counter: str, amount: Decimal) -> object:
        return self.store.add(self._counter(counter), amount)

    def _counter(self, counter: str) -> str:
        return f"{counter.partition('/')[0]}/{_period(self.root)}"


class MeteredModel:
    """`model`, for one step of `run`, under the ceiling of `root`."""

    is_real = True

    def __init__(
        self, model: Model, settings: Settings, store: Store, lease: Lease, run: Run, root: Run
    ) -> None:
        self.name, self.host = model.name, model.host
        self._model, self._store, self._lease, self._run = model, store, lease, run
        self._longest_reply = settings.tradewarden_max_output_tokens
        self._root, self._holds = root.id, f"holds/{root.id}"
        self._budget = Budget(
            store,
            _period(root.id),
            root.max_cost_usd,
            settings.tradewarden_max_unpriced_tokens,
            f"`tradewarden research resume {root.id} --max-cost-usd N` raises it",
        )

    def close(self) -> None:
        """The worker owns the model."""

    def encode(self, conversation: Conversation, tools: Sequence[Tool]) -> bytes:
        return self._model.encode(conversation, tools)

    def send(self, request: bytes, deadline: float) -> Step:
        model = parse_model(self.name)
        if model.provider.price_list is None:
            return self._model.send(request, deadline)
        worst = cost_usd(model, Usage(len(request), self._longest_reply))
        key, hold = uuid.uuid4().hex, _Hold(self._lease, to_decimal(worst or 0))
        release = Put(self._holds, key, None)
        self._store.commit(Put(self._holds, key, msgspec.json.encode(hold)), fence=self._lease)
        try:
            self._await_room(key, deadline)
        except Exception:
            self._store.commit(release)
            raise
        step = self._model.send(request, deadline)
        if step.error_code != "time_limit":  # a reply may yet come, and be billed
            self._budget.charge(step.cost_usd, step.usage.total_tokens)
            self._store.commit(release)
        self._run.cost_usd += step.cost_usd or 0
        return step

    def _await_room(self, key: str, deadline: float) -> None:
        store, budget = self._store, self._budget
        while seconds_left(deadline) > 0:
            # A charge precedes its release, so reading in this order misses no call.
            earlier = takewhile(lambda record: record.key != key, store.scan(self._holds))
            live = unsettled = ZERO
            for hold in (msgspec.json.decode(record.value, type=_Hold) for record in earlier):
                if hold.lease != self._lease and store.holder(hold.lease.name) == hold.lease:
                    live += hold.amount
                else:
                    unsettled += hold.amount
            budget.check()
            room = to_decimal(budget.max_cost_usd) - spent_usd(store, _period(self._root))
            if unsettled and room <= unsettled:
                raise RunFailure(
                    "budget",
                    f"the model budget of ${budget.max_cost_usd:g} is spent, counting "
                    f"${unsettled:.4f} for calls whose replies were lost; {budget.advice}",
                )
            if store.holder(self._lease.name) != self._lease:
                raise lost(self._lease)
            if room > unsettled + live:
                return
            time.sleep(_POLL_SECS)
        late = out_of_time()
        raise RunFailure(late.error_code, late.error)
