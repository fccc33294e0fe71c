"""One run of a trading agent: from the turn's state, through the loop, to its record."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from tradewarden.agents import prompts, review, threads
from tradewarden.agents.conversation import Conversation
from tradewarden.agents.encoding import safe_text, shorten, to_json, to_plain
from tradewarden.agents.failures import FATAL, RunFailure
from tradewarden.agents.loop import Loop
from tradewarden.agents.models.providers import knowledge_cutoff
from tradewarden.agents.records import RunSummary, RunWarning, Trace
from tradewarden.agents.replay import PROBE, RunReplay
from tradewarden.agents.result import AgentResult
from tradewarden.agents.schemas import OutputSchema
from tradewarden.agents.tools.registry import seconds_to_spare
from tradewarden.agents.tools.toolbox import Toolbox
from tradewarden.agents.turn import turn_state
from tradewarden.core.authority import CALLER, acting_as
from tradewarden.core.clock import to_datetime
from tradewarden.core.errors import BrokerError, DataError, InputError, RunStopped
from tradewarden.core.orders import Order
from tradewarden.core.text import terminal_safe

if TYPE_CHECKING:
    from tradewarden.agents.agent import Agent

log = logging.getLogger(__name__)

MOST_FAILURES_IN_A_ROW = 5
DEEPEST_NESTING = 4
_LOGGED_LENGTH = 32  # of an answer; a failure is given room
_ORDER_ID = re.compile(r"\b\w[\w-]{0,100}-\d{8}T\d{6}-\d+(?:\.tp|\.sl)?")


def drive(runs: Sequence["Run"]) -> list[AgentResult]:
    """Take runs to their ends in step: model calls side by side, then each run's tools in turn.

    Nothing that a run reads or changes depends on which model answered first.
    """
    try:
        for run in runs:
            run.attempt(run.begin)
        while going := [run for run in runs if run.going]:
            others = [threads.start(run.ask) for run in going[1:]]
            going[0].ask()
            for other in others:
                other.result()
            for run in going:
                run.act()
    except BaseException as error:
        for run in runs:
            if run.going:
                run.failure = RunFailure("interrupted", f"{type(error).__name__}: {error}")
        raise
    finally:
        results = [run.finish() for run in runs]
    for run in runs:
        run.stop_if_hopeless()
    return results


class Run:
    def __init__(
        self, agent: "Agent", task_prompt: str | None, context: Any, output_schema: Any
    ) -> None:
        if not isinstance(task_prompt, str | None):
            raise InputError("task_prompt must be text; pass data as context=")
        runtime = agent.runtime
        self._agent, self._runtime = agent, runtime
        self._schema = agent.output_schema if output_schema is None else OutputSchema(output_schema)
        self._task = safe_text(task_prompt or prompts.DEFAULT_TASK)
        self._context = msgspec.json.decode(to_json(context))
        self._began, self._instant = time.perf_counter(), runtime.view.clock.now
        self._now = to_datetime(self._instant, runtime.desk.survey.hours.zone)
        starter, self._limits = CALLER.get(), agent.limits()
        # A run that a tool starts has no more time than that tool.
        self._deadline = time.monotonic() + min(self._limits.timeout_secs, seconds_to_spare())
        self.id, self._parent_id = runtime.begin_run(agent.name, self._instant), starter.run_id
        self._caller = runtime.grants.grant(
            agent.name,
            may_trade=agent.allow_trading,
            run_id=self.id,
            bar_end=runtime.desk.bar_end,
            delay_secs=runtime.decision_time_secs,
        )
        self._may_trade = self._caller.may_trade
        system = prompts.system_message(agent.system_prompt, may_trade=self._may_trade)
        self._conversation = Conversation(system, "")
        self._loop = Loop(agent.model, Toolbox(()))
        self.failure: RunFailure | None = None

    @property
    def going(self) -> bool:
        return self.failure is None and self._conversation.answer is None

    def attempt(self, work: Callable[[], object]) -> None:
        """Do a part of the run under the agent's authority, keeping a failure for the record."""
        if not self.going:
            return
        try:
            if self._runtime.stopping.is_set():
                raise RunFailure("stopped", "the program is shutting down")
            with acting_as(self._caller):
                work()
        except RunFailure as failure:
            self.failure = failure
        finally:
            # Beside other runs it is not finished at once, and a tool may have been left behind.
            if not self.going or threads.seconds_left(self._deadline) <= 0:
                self._runtime.grants.revoke(self.id)

    def begin(self) -> None:
        agent, runtime, caller = self._agent, self._runtime, self._caller
        if len(caller.agents) > DEEPEST_NESTING:
            raise RunFailure("too_deep", f"agents are nested too deep: {' > '.join(caller.agents)}")
        try:
            turn = turn_state(
                runtime.desk, runtime.view, runtime.memory, caller, self._now, self._context
            )
        except (BrokerError, DataError) as error:
            raise RunFailure("no_state", f"the account could not be read: {error}") from None
        answer_format = self._schema.instruction if self._schema else ""
        self._conversation.prompt = prompts.user_message(self._task, answer_format, turn)
        recordings = runtime.recordings if agent.model.is_real else None
        self._loop = Loop(
            agent.model,
            agent.toolbox(caller.may_trade),
            self._limits,
            agent.tool_format,
            replay=RunReplay(recordings, self.id, agent.world) if recordings else None,
        )

    def ask(self) -> None:
        self.attempt(lambda: self._loop.ask(self._conversation, self._deadline))

    def act(self) -> None:
        self.attempt(lambda: self._loop.act(self._conversation, self._deadline))

    def finish(self) -> AgentResult:
        agent, runtime, conversation = self._agent, self._runtime, self._conversation
        orders = self._orders(runtime.end_run(self.id))
        text = "" if self.failure else conversation.answer or ""
        warnings = list(self._warnings(text, orders))
        parsed, parse_error = None, None
        if self._schema and not self.failure:
            try:
                parsed = self._schema.parse(text)
            except ValueError as error:
                parse_error = str(error)
                warnings.append(RunWarning("structured_output_invalid", parse_error))
        trace = Trace(
            run=self._summary(text, orders, warnings),
            system_prompt=self._loop.system_message(conversation),
            prompt=conversation.prompt,
            task=self._task,
            context=self._context,
            tools=tuple(tool.name for tool in self._loop.toolbox.offered),
            steps=tuple(replace(step, items=[]) for step in conversation.steps),
            text=text,
            parsed=to_plain(parsed),
            orders=tuple(orders),
        )
        result = AgentResult(trace, runtime.archive.trace_path(self.id), parsed, parse_error)
        agent.failures_in_a_row = agent.failures_in_a_row + 1 if self.failure else 0
        runtime.count(trace.run)
        runtime.archive.write(trace)
        _log(result)
        self._remember(orders)
        if probe := PROBE.get():
            probe(trace)
        if runtime.on_run:
            runtime.on_run(trace.run)
        return result

    def stop_if_hopeless(self) -> None:
        """A backtest without decisions must not end looking like a flat strategy."""
        if self.failure is None or not self._runtime.config.stop_on_failures:
            return
        cause = self.failure.message
        if self.failure.code not in FATAL:
            if self._agent.failures_in_a_row < MOST_FAILURES_IN_A_ROW:
                return
            cause = f"it failed {MOST_FAILURES_IN_A_ROW} runs in a row, the last because {cause}"
        if self._runtime.recordings and self.failure.code != "replay_miss":
            cause += ". Run it again to continue; the answers so far are cached"
        raise RunStopped(
            f"agent {self._agent.name} stopped the backtest at {self._now:%Y-%m-%d %H:%M}: {cause}"
        )

    def _orders(self, ids: Sequence[str]) -> list[Order]:
        desk = self._runtime.desk
        with desk.lock:
            return [copy(order) for order_id in ids if (order := desk.order(order_id))]

    def _warnings(self, text: str, orders: list[Order]) -> Iterator[RunWarning]:
        conversation, toolbox = self._conversation, self._loop.toolbox
        yield from review.tool_warnings(conversation, toolbox, self._now)
        yield from self._model_warnings()
        if orders and review.lacks_evidence(conversation, toolbox):
            strategy = self._runtime.strategy
            settings = to_plain([strategy.parameters, strategy.symbols])
            if not review.says_more(self._context, settings):
                message = "an order was placed before any evidence was read or given"
                yield RunWarning("order_without_evidence", message)
        if self._agent.allow_trading and text:
            yield from self._false_claims(text, orders)

    def _model_warnings(self) -> Iterator[RunWarning]:
        name, steps = self._agent.model.name, self._conversation.steps
        if any(step.cost_usd is None for step in steps):
            yield RunWarning("unknown_price", f"{name} has no known price; its budget is in tokens")
        for served_by in (step.served_by for step in steps if step.served_by):
            if (first := self._runtime.first_served_by(name, served_by)) != served_by:
                message = f"{name} was answered by {served_by}, and earlier by {first}"
                yield RunWarning("model_changed", message)

    def _false_claims(self, text: str, placed: list[Order]) -> Iterator[RunWarning]:
        """The answer may speak of the orders that the run placed, and of those that it read of."""
        desk, conversation = self._runtime.desk, self._conversation
        results = " ".join(call.result or "" for call in conversation.calls)
        handled = {order.id: order for order in (*placed, *self._orders(_order_ids(results)))}
        invented = [
            order_id
            for order_id in _order_ids(text)
            if desk.order(order_id) is None and order_id not in conversation.prompt
        ]
        return review.false_claims(text, [*handled.values()], desk.policy.symbols, invented)

    def _summary(self, text: str, orders: list[Order], warnings: list[RunWarning]) -> RunSummary:
        agent, steps, failure = self._agent, self._conversation.steps, self.failure
        sent = [step for step in steps if not step.cached]
        model_seconds = tuple(step.seconds for step in sent) if agent.model.is_real else ()
        stated_cutoff = self._runtime.config.knowledge_cutoffs.get(agent.model.name)
        return RunSummary(
            run_id=self.id,
            agent=agent.name,
            time=self._instant,
            zone=str(self._now.tzinfo),
            mode=self._runtime.config.mode,
            model=agent.model.name,
            knowledge_cutoff=stated_cutoff or knowledge_cutoff(agent.model.name),
            may_trade=self._may_trade,
            parent_run_id=self._parent_id,
            prompt_version=agent.prompt_version,
            summary=_failed_summary(failure, orders) if failure else text.strip(),
            error_code=failure.code if failure else "",
            error=safe_text(failure.message) if failure else "",
            warnings=tuple(dict.fromkeys(warnings)),
            tool_calls=tuple(call.name for call in self._conversation.calls),
            order_ids=tuple(order.id for order in orders),
            cache_hit=bool(steps) and not sent and not (failure and failure.code in FATAL),
            steps=len(steps),
            model_calls=len(model_seconds),
            model_seconds=model_seconds,
            usage=self._conversation.usage,
            cost_usd=sum(step.cost_usd or 0 for step in sent),
            replayed_cost_usd=sum(step.cost_usd or 0 for step in steps if step.cached),
            seconds=round(time.perf_counter() - self._began, 6),
        )

    def _remember(self, orders: list[Order]) -> None:
        with acting_as(self._caller), suppress(DataError):
            for order in orders:
                if order.status not in ("denied", "rejected"):
                    self._runtime.memory.remember(
                        shorten(f"{_in_words(order)}: {order.reason or 'no reason given'}", 500),
                        "decision",
                        order.request.symbol,
                        side=order.request.side,
                        order_id=order.id,
                    )


def _order_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_ORDER_ID.findall(text)))


def _in_words(order: Order) -> str:
    request = order.request
    return f"{request.side} {request.quantity.normalize():f} {request.symbol} ({order.status})"


def _failed_summary(failure: RunFailure, orders: list[Order]) -> str:
    """It may reach another agent's prompt, so it leaves out the server's own words."""
    placed = "; ".join(f"{order.id}: {_in_words(order)}" for order in orders)
    outcome = f"Orders before the failure: {placed}." if orders else "It placed no order."
    return f"The run failed ({failure.code}) with no answer. {outcome}"


def _log(result: AgentResult) -> None:
    run = result.trace.run
    level = logging.WARNING if run.error else logging.INFO
    if not log.isEnabledFor(level):
        return
    said = " ".join(f"{run.summary} {run.error}".split())
    log.log(
        level,
        "%s %s %s cache=%s tools=%d warnings=%d %r %s",
        run.agent,
        run.mode,
        run.model,
        "hit" if run.cache_hit else "miss",
        len(run.tool_calls),
        len(run.warnings),
        shorten(terminal_safe(said), 600 if run.error else _LOGGED_LENGTH),
        result.trace_path,
        extra={"run_id": run.run_id, "cost_usd": run.cost_usd},
    )
    for warning in result.warning_messages:
        log.debug("agent %s: %s", run.agent, warning)
