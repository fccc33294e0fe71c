"""Scoring two versions of a prompt on the same cases."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import replace

from tradewarden.agents.budget import Budget, MemorySpend, spent_usd
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import safe_text, to_json
from tradewarden.agents.failures import RunFailure
from tradewarden.agents.models.model import Model
from tradewarden.agents.schemas import OutputSchema
from tradewarden.app.agents import open_model
from tradewarden.core.errors import InputError, RunError
from tradewarden.research.agent.asking import UNREADABLE, ask_for, ask_once
from tradewarden.research.prompts.cases import Case, check_kept_aside
from tradewarden.research.prompts.library import Library
from tradewarden.research.prompts.shipped import JUDGE
from tradewarden.state.prompts import RESEARCH_PREFIX, Prompt, as_text

T = TypeVar("T")

FEWEST_KNOWN = 3  # of good answers, and of broken ones
LEAST_AGREEMENT = 0.9  # on each of the two kinds
_AT_ONCE = 4
_THE_PROMPTS_FAULT = ("empty_answer", "cut_off", "refused")  # an outage must not decide a winner


class Answer(Struct, frozen=True):
    text: str
    fault: str  # by the exact checks
    judged: bool | None = None  # None unless a trusted judge graded it

    @property
    def passed(self) -> bool:
        return not self.fault and self.judged is not False


class Score(Struct, frozen=True):
    prompt: str
    model: str
    passed: int
    exact: int
    judged: int | None
    answers: list[Answer]


class Calibration(Struct, frozen=True):
    model: str
    good_passed: int
    good: int
    broken_failed: int
    broken: int
    agreement: float
    counts: bool


class Comparison(Struct, frozen=True):
    cases: int
    scores: list[Score]
    winner: str | None
    p_value: float  # of a sign test on the cases that only one version passed
    judge: Calibration | None
    cost_usd: float


def compare(
    library: Library,
    versions: tuple[Prompt, Prompt],
    cases: list[Case],
    *,
    model: str | None = None,
    judge: str | None = None,
    max_cost_usd: float,
) -> Comparison:
    """`model` answers for both, in place of their own. `judge` names the judging model."""
    for prompt in versions:
        check_kept_aside(cases, prompt)
    checked = any(case.expect is not UNSET or case.contains or case.excludes for case in cases)
    if not (checked or judge or all(prompt.output_schema for prompt in versions)):
        raise InputError("no case has expect, contains or excludes, and there is no --judge")
    settings = library.settings
    unpriced = settings.tradewarden_max_unpriced_tokens
    budget = Budget(MemorySpend(), "compare", max_cost_usd, unpriced, "--max-cost-usd raises it")

    with ExitStack() as stack:

        def opened(name: str | None, prompt: Prompt) -> Model:
            research = prompt.name.startswith(RESEARCH_PREFIX)
            name = name or prompt.model or (settings.tradewarden_research_model if research else "")
            return stack.enter_context(closing(open_model(settings, name, budget=budget)))

        models = [opened(model, prompt) for prompt in versions]
        grade = calibration = None
        try:
            if judge:
                grader = _Judge(library, opened(judge, library.get(JUDGE)))
                calibration = grader.calibrate(cases)
                grade = grader.passes if calibration.counts else None
            pairs = zip(versions, models, strict=True)
            first, second = (_score(library, *pair, cases, grade) for pair in pairs)
        except RunFailure as failure:
            raise RunError(f"the comparison could not be finished: {failure.message}") from None
    better = first if first.passed > second.passed else second
    return Comparison(
        len(cases),
        [first, second],
        None if first.passed == second.passed else better.prompt,
        _sign_test(first, second),
        calibration,
        float(spent_usd(budget.spend, "compare")),
    )


class _Judge:
    """It grades one answer at a time, and never learns which version wrote it."""

    def __init__(self, library: Library, model: Model) -> None:
        prompt = library.get(JUDGE)
        parse, self._model = OutputSchema(prompt.output_schema).parse, model
        self._ask = partial(ask_for, parse, model, library.system_message(prompt))

    def passes(self, case: Case, answer: Any) -> bool:
        message = {"task": case.input, "criteria": case.criteria, "answer": as_text(answer)}
        return bool(self._ask(to_json(message))["pass"])

    def calibrate(self, cases: list[Case]) -> Calibration:
        good = [(case, case.good, True) for case in cases if case.good is not UNSET]
        broken = [(case, case.broken, False) for case in cases if case.broken is not UNSET]
        if min(len(good), len(broken)) < FEWEST_KNOWN:
            raise InputError(
                f"a judge is first tried on known answers: give {FEWEST_KNOWN} or more cases a "
                f'"good" one, and {FEWEST_KNOWN} or more a "broken" one'
            )
        passed, failed = (sum(_each(self._agrees, known)) for known in (good, broken))
        return Calibration(
            self._model.name,
            passed,
            len(good),
            failed,
            len(broken),
            (passed + failed) / (len(good) + len(broken)),
            min(passed / len(good), failed / len(broken)) >= LEAST_AGREEMENT,
        )

    def _agrees(self, known: tuple[Case, Any, bool]) -> bool:
        try:
            return self.passes(*known[:2]) == known[2]
        except RunFailure as failure:
            if failure.code not in (UNREADABLE, *_THE_PROMPTS_FAULT):
                raise
            return False


def _score(
    library: Library,
    prompt: Prompt,
    model: Model,
    cases: list[Case],
    grade: Callable[[Case, str], bool] | None,
) -> Score:
    system = library.standalone_message(prompt)
    shape = None if prompt.output_schema is None else OutputSchema(prompt.output_schema)

    def attempt(case: Case) -> Answer:
        try:
            text = ask_once(model, Conversation(system, safe_text(case.input)))
        except RunFailure as failure:
            if failure.code not in _THE_PROMPTS_FAULT:
                raise
            return Answer("", failure.message)
        answer = Answer(text, case.fault(text, shape))
        return replace(answer, judged=grade(case, text)) if grade else answer

    answers = _each(attempt, cases)
    return Score(
        prompt.reference,
        model.name,
        sum(answer.passed for answer in answers),
        sum(not answer.fault for answer in answers),
        sum(bool(answer.judged) for answer in answers) if grade else None,
        answers,
    )


def _each(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))


def _sign_test(first: Score, second: Score) -> float:
    pairs = zip(first.answers, second.answers, strict=True)
    wins = [one.passed for one, other in pairs if one.passed != other.passed]
    fewer = min(sum(wins), len(wins) - sum(wins))
    return min(1.0, 2 * sum(math.comb(len(wins), n) for n in range(fewer + 1)) / (1 << len(wins)))
