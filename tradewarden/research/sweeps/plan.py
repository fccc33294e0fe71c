"""What a sweep will try: the variants of a grid, and the folds of a walk-forward test."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from msgspec import Struct

from tradewarden.app.options import RunOptions
from tradewarden.core.errors import InputError
from tradewarden.state.experiments import fingerprint

MAX_TRIALS = 10_000
MODEL, PROMPT = "model", "prompt:"
_SHORTEST_FOLD = 5  # trading days


class Plan(Struct, frozen=True):
    grid: dict[str, list[Any]]  # each parameter's values
    models: list[str]
    prompts: dict[str, dict[str, str]]  # by agent, then by label
    repeats: int
    folds: int
    train_days: int | None  # a rolling window; with None, training starts on the first day

    def axes(self) -> dict[str, list[Any]]:
        prompts = {PROMPT + agent: list(texts) for agent, texts in self.prompts.items()}
        return self.grid | ({MODEL: self.models} if self.models else {}) | prompts

    def variants(self) -> list[dict[str, Any]]:
        axes = self.axes()
        return [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]

    def trial_count(self) -> int:
        variants = math.prod(map(len, self.axes().values()))
        return (self.folds * (variants + 1) or variants) * self.repeats

    def options(self, base: RunOptions, variant: Mapping[str, Any]) -> RunOptions:
        prompts = {name: texts[variant[PROMPT + name]] for name, texts in self.prompts.items()}
        return replace(
            base,
            parameters={**base.parameters, **{name: variant[name] for name in self.grid}},
            model=variant[MODEL] if self.models else base.model,
            prompts={**base.prompts, **prompts},
        )


class Window(NamedTuple):
    start: date | None
    end: date | None


def make_plan(
    grid: Mapping[str, Iterable[Any]],
    models: Iterable[str],
    prompts: Mapping[str, Mapping[str, str] | Iterable[str]],
    repeats: int,
    folds: int,
    train_days: int | None,
) -> Plan:
    plan = Plan(
        {name: _values(name, values) for name, values in grid.items()},
        _values(MODEL, models) if models else [],
        {agent: _labelled(agent, texts) for agent, texts in prompts.items()},
        repeats,
        folds,
        train_days,
    )
    if repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {repeats}")
    if folds < 0:
        raise InputError(f"--walk-forward takes a number of folds, not {folds}")
    if train_days is not None and not (folds and train_days >= _SHORTEST_FOLD):
        raise InputError(f"--train-days needs --walk-forward, and at least {_SHORTEST_FOLD} days")
    if plan.models and MODEL in plan.grid:
        raise InputError("--models cannot be swept together with a parameter named model")
    if plan.trial_count() > MAX_TRIALS:
        raise InputError(f"a sweep has at most {MAX_TRIALS:,} trials, not {plan.trial_count():,}")
    return plan


def split(days: Sequence[date], folds: int, train_days: int | None) -> list[tuple[Window, Window]]:
    """Each fold's training and test windows. The tests follow one another to the last day."""
    first_test = train_days or len(days) // (folds + 1)
    if min(first_test, (len(days) - first_test) // folds) < _SHORTEST_FOLD:
        raise InputError(
            f"{len(days)} trading days are too few for {folds} walk-forward folds: each window "
            f"needs {_SHORTEST_FOLD}"
        )
    edges = [first_test + (len(days) - first_test) * n // folds for n in range(folds + 1)]
    return [
        (
            Window(days[start - train_days if train_days else 0], days[start - 1]),
            Window(days[start], days[stop - 1]),
        )
        for start, stop in itertools.pairwise(edges)
    ]


def label(variant: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in variant.items()) or "as written"


def _values(name: str, values: Iterable[Any]) -> list[Any]:
    """Without repeats."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"the values of {name} must be a list, not {values!r}")
    given = list(itertools.islice(values, MAX_TRIALS + 1))
    if not given or len(given) > MAX_TRIALS:
        raise InputError(f"{name} needs from 1 to {MAX_TRIALS:,} values")
    plain = (value.item() if hasattr(value, "item") else value for value in given)  # NumPy's
    return list({fingerprint(value): value for value in plain}.values())


def _labelled(agent: str, texts: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    values = _values(f"{agent}'s prompt", texts)
    return (
        dict(texts) if isinstance(texts, Mapping) else {f"#{n}": t for n, t in enumerate(values, 1)}
    )
