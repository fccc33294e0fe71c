"""Wires the agents, and their models, from the settings."""

import os
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

from tradewarden.agents.archive import Archive, DailyArchive
from tradewarden.agents.budget import Budget, MemorySpend, day_period
from tradewarden.agents.manager import Agents
from tradewarden.agents.memory import Memory
from tradewarden.agents.models.client import Client
from tradewarden.agents.models.model import Model, ProviderModel, StandInModel
from tradewarden.agents.models.providers import DEFAULT_MODEL, Provider, effort_for, parse_model
from tradewarden.agents.models.wire import Wire
from tradewarden.agents.prompts import StoredPrompt
from tradewarden.agents.replay import Recordings
from tradewarden.agents.replay_cache import REPLAY_FOLDER, ReplayCache
from tradewarden.agents.runtime import AgentConfig, Runtime
from tradewarden.agents.secrets import register_environment, register_named_secrets
from tradewarden.agents.tools.evidence import evidence_tools
from tradewarden.agents.tools.notify import notify_tool
from tradewarden.app.loading import is_bundled
from tradewarden.app.settings import Settings
from tradewarden.core.errors import InputError
from tradewarden.core.text import register_secret

if TYPE_CHECKING:
    from tradewarden.app.wiring import RunContext


def open_model(
    settings: Settings,
    name: str | None = None,
    *,
    reasoning_effort: str | None = None,
    budget: Budget | None = None,
    offline: bool = False,
) -> Model:
    """`name` is provider/name. An `offline` model is only ever replayed, and needs no key."""
    model = parse_model(name or settings.tradewarden_model or DEFAULT_MODEL)
    provider = model.provider
    key, url = _key(settings, provider), _setting(settings, provider.url_variable) or provider.url
    if url is not None and not _is_http_url(url):
        raise InputError(f"{provider.url_variable} must be a valid http:// or https:// URL")
    if not offline:
        if url is None:
            raise InputError(
                f"{model} needs {provider.url_variable}, such as http://localhost:8080/v1"
            )
        if key is None and provider.price_list:
            variables = " or ".join(provider.key_variables)
            raise InputError(f"{model} needs {variables}; set it in the environment or in .env")
        if key and not (key.isascii() and key.isprintable()):
            raise InputError(f"{provider.key_variables[0]} holds a character that no key has")
    wire = Wire(
        model,
        effort_for(model, reasoning_effort),
        settings.tradewarden_max_output_tokens,
        settings.tradewarden_reasoning_summaries,
    )
    return ProviderModel(wire, Client(provider, url or "", key), budget)


def build_agents(context: "RunContext") -> Agents:
    settings, options, simulated = context.settings, context.options, context.simulated
    register_environment(os.environ)  # the user's tools may hold keys that we know nothing of
    register_named_secrets(context.strategy.parameters)
    config = AgentConfig(
        mode=options.mode,
        max_steps=settings.tradewarden_agent_max_steps,
        max_tokens=settings.tradewarden_agent_max_tokens,
        timeout_secs=settings.tradewarden_agent_timeout_secs,
        tool_format=settings.tradewarden_tool_format,
        parallel_reads=settings.agent_multi_actions_enabled,
        decision_time_secs=settings.tradewarden_decision_time_secs if simulated else 0,
        stop_on_failures=simulated,
        point_in_time_only=simulated,
        prompts=options.prompts,
        knowledge_cutoffs=settings.tradewarden_knowledge_cutoffs or {},
    )
    recordings = None
    if simulated and options.replay != "off":
        cache = context.replay_cache or ReplayCache(settings.cache_dir / REPLAY_FOLDER)
        recordings = Recordings(cache, only=options.replay == "only", repeat=options.repeat)
    runtime = Runtime(
        config=config,
        desk=context.desk,
        view=context.view,
        memory=Memory(context.view, None if simulated else context.store),
        archive=_archive(context),
        strategy=context.strategy,
        open_model=_ModelChooser(context),
        more_tools=lambda: [
            *evidence_tools(context.evidence()),
            notify_tool(context.strategy.notify, context.clock),
        ],
        stored_prompt=partial(_stored_prompt, settings),
        recordings=recordings,
        on_run=context.on_agent_run,
    )
    return Agents(runtime)


class _ModelChooser:
    """`--model`, then the agent's own, then the default; or the stand-in for all of them."""

    def __init__(self, context: "RunContext") -> None:
        self._context, self._budget = context, _budget(context)
        self._chosen: list[Model] = []

    def __call__(self, agent: str, wanted: str | None, effort: str | None) -> Model:
        context, options = self._context, self._context.options
        rules = getattr(context.strategy, "stand_ins", {}).get(agent)
        if rules and self._may_stand_in(wanted):
            model: Model = StandInModel(rules)
        else:
            model = open_model(
                context.settings,
                options.model or wanted,
                reasoning_effort=effort,
                budget=self._budget,
                offline=context.simulated and options.replay == "only",
            )
        self._chosen.append(model)
        if len({chosen.is_real for chosen in self._chosen}) > 1:
            raise InputError("some of the agents need OPENAI_API_KEY; set it, or pass --model")
        return model

    def _may_stand_in(self, wanted: str | None) -> bool:
        context = self._context
        settings, options = context.settings, context.options
        configured = (
            options.model,
            settings.tradewarden_model,
            settings.openai_api_key,
            settings.openai_base_url,
            options.replay == "only",
            wanted and parse_model(wanted).provider.name != "openai",
        )
        return is_bundled(type(context.strategy)) and context.simulated and not any(configured)


def _archive(context: "RunContext") -> Archive:
    if context.simulated:
        return Archive(context.folder)
    return DailyArchive(context.folder, context.settings.tradewarden_trace_retention_days)


def _budget(context: "RunContext") -> Budget:
    settings, tokens = context.settings, context.settings.tradewarden_max_unpriced_tokens
    if context.simulated:
        return Budget(
            context.spend or MemorySpend(),
            "backtest",
            settings.tradewarden_backtest_budget_usd,
            tokens,
            "TRADEWARDEN_BACKTEST_BUDGET_USD sets it",
        )
    return Budget(
        context.spend or context.store or MemorySpend(),
        lambda: day_period(context.clock.now),
        settings.tradewarden_daily_budget_usd,
        tokens,
        "TRADEWARDEN_DAILY_BUDGET_USD sets it, and it starts anew at midnight in New York",
    )


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _setting(settings: Settings, variable: str) -> str | None:
    value = getattr(settings, variable.lower())
    text = value.get_secret_value() if isinstance(value, SecretStr) else value
    return (text or "").strip() or None


def _key(settings: Settings, provider: Provider) -> str | None:
    key = next(filter(None, (_setting(settings, name) for name in provider.key_variables)), None)
    register_secret(key or "")
    return key


def _stored_prompt(settings: Settings, reference: str) -> StoredPrompt:
    """`reference` is "name@3", or "name" for its newest version."""
    from tradewarden.app.store import open_store
    from tradewarden.state.prompts import PromptStore, parse_reference

    name, version = parse_reference(reference)
    with open_store(settings, "research") as store:
        prompt = PromptStore(store).get(name, version)
    if prompt is None:
        raise InputError(
            f"there is no stored prompt {reference}; `tradewarden prompts list` shows them, and "
            f"`tradewarden prompts save {name} FILE` saves one"
        )
    return StoredPrompt(prompt.full_text, prompt.reference, prompt.model, prompt.output_schema)
