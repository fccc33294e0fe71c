"""Running a sweep's trials on an executor, and logging each as it ends."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import msgspec

from tradewarden.core.errors import InputError, TradewardenError
from tradewarden.core.text import redact
from tradewarden.research.executors.protocol import Executor, ExecutorLost, as_finished
from tradewarden.research.sweeps.host import Bars, Host
from tradewarden.research.sweeps.plan import Plan, Window, label
from tradewarden.research.sweeps.worker import Detail, Finished, Job, run_trial
from tradewarden.state.experiments import Experiment, ExperimentLog, fingerprint

Phase = Literal["all", "train", "test"]


class Slot(NamedTuple):
    """A trial's place in its sweep."""

    variant: Mapping[str, Any]
    repeat: int
    window: Window
    phase: Phase = "all"
    fold: int = 0

    def describe(self) -> str:
        fold = f", {self.phase} {self.fold}" if self.fold else ""
        return label(self.variant) + fold + (f", repeat {self.repeat + 1}" if self.repeat else "")


class Trial(NamedTuple):
    slot: Slot
    experiment: Experiment
    resumed: bool = False

    @property
    def error(self) -> str | None:
        return None if self.experiment.status == "done" else self.experiment.results["error"]


def detail_of(log: ExperimentLog, experiment: Experiment) -> Detail:
    return msgspec.convert(log.detail(experiment.id), Detail)


@dataclass
class Trials:
    sweep: Experiment
    plan: Plan
    job: Job  # with the options that all trials share
    log: ExperimentLog
    bars: Bars
    host: Host
    executor: Executor
    on_trial: Callable[[Trial], object]
    finished: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        earlier = reversed(self.log.recent(parent=self.sweep.id))
        self._earlier = {e.inputs["slot"]: e for e in earlier if e.status == "done"}

    def run(self, slots: Iterable[Slot]) -> list[Trial]:
        """In the order of `slots`. A trial that fails is returned with its error."""
        found: dict[int, Trial] = {}
        running: dict[Future[Finished], tuple[int, Slot]] = {}
        for place, slot in enumerate(slots):
            if (earlier := self._earlier.get(fingerprint(slot))) and self._still_holds(earlier):
                found[place] = Trial(slot, earlier, resumed=True)
                self.on_trial(found[place])
            else:
                future = self.executor.submit(run_trial, self._job_for(slot), self.host.answer)
                running[future] = place, slot
        for future in as_finished(running):
            place, slot = running.pop(future)
            found[place] = Trial(slot, self._record(slot, future))
            self.on_trial(found[place])
        trials = [found[place] for place in sorted(found)]
        self.finished += trials
        return trials

    def _job_for(self, slot: Slot) -> Job:
        options = self.plan.options(self.job.options, slot.variant)
        start, end = slot.window
        return replace(self.job, options=replace(options, start=start, end=end, repeat=slot.repeat))

    def _still_holds(self, earlier: Experiment) -> bool:
        """Whether its bars are unchanged and its agents got their answers."""
        loads = detail_of(self.log, earlier).loads
        try:
            same = all(fingerprint(self.bars.load(load)[0]) == seen for load, seen in loads)
        except TradewardenError:
            return False
        return same and not earlier.results["agent_failures"]

    def _record(self, slot: Slot, future: Future[Finished]) -> Experiment:
        place: dict[str, Any] = {
            "kind": "trial",
            "name": f"{self.sweep.name} {slot.describe()}",
            "parent": self.sweep.id,
        }
        inputs: dict[str, Any] = {
            "slot": fingerprint(slot),
            "phase": slot.phase,
            "variant": slot.variant,
        }
        if isinstance(error := future.exception(), ExecutorLost):
            raise ExecutorLost(f"{error}; run the same sweep again to resume")
        if error is not None:
            results = {"error": redact(str(error)), "bad_input": isinstance(error, InputError)}
            inputs["options"] = self._job_for(slot).options
            failed = Experiment(**place, status="failed", key="", results=results, inputs=inputs)
            self.log.save(failed)
            return failed
        (experiment, data), detail = future.result()
        experiment = msgspec.structs.replace(experiment, **place, inputs=experiment.inputs | inputs)
        self.log.save(experiment, data, detail)
        return experiment
