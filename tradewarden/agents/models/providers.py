"""The providers, in one table. Each is reached through the `openai` SDK."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from tradewarden.core.errors import InputError

DEFAULT_MODEL = "openai/gpt-6-luna"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_CUTOFFS = {"gpt-6-luna": date(2026, 5, 18)}


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    url: str | None
    url_variable: str
    key_variables: tuple[str, ...]  # the first that is set is used
    price_list: str | None  # its id in genai-prices; None when calls cost nothing
    api: Literal["responses", "chat"] = "chat"
    strict_tools: bool = True  # whether it takes strict schemas
    prefixes: tuple[str, ...] = ()  # bare model names that mean this provider


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            ("OPENAI_API_KEY",),
            "openai",
            api="responses",
            prefixes=("gpt-",),
        ),
        Provider(
            "anthropic",
            "https://api.anthropic.com/v1",
            "TRADEWARDEN_ANTHROPIC_URL",
            ("ANTHROPIC_API_KEY",),
            "anthropic",
            strict_tools=False,
            prefixes=("claude-",),
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "TRADEWARDEN_GEMINI_URL",
            ("GEMINI_API_KEY",),
            "google",
            strict_tools=False,
            prefixes=("gemini-",),
        ),
        Provider(
            "xai",
            "https://api.x.ai/v1",
            "TRADEWARDEN_XAI_URL",
            ("XAI_API_KEY", "GROK_API_KEY"),
            "x-ai",
            strict_tools=False,
            prefixes=("grok-",),
        ),
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            "TRADEWARDEN_OPENROUTER_URL",
            ("OPENROUTER_API_KEY",),
            "openrouter",
            strict_tools=False,
        ),
        Provider("local", None, "LOCAL_MODEL_URL", ("TRADEWARDEN_LOCAL_MODEL_KEY",), None),
    )
}


class ModelName(NamedTuple):
    provider: Provider
    id: str  # as the provider knows it

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.id}"


def parse_model(text: str) -> ModelName:
    text = str(text).strip()
    prefix, _, rest = text.partition("/")
    if rest and prefix.lower() in PROVIDERS:
        return ModelName(PROVIDERS[prefix.lower()], rest)
    for provider in PROVIDERS.values():
        if not rest and text.startswith(provider.prefixes):
            return ModelName(provider, text)
    raise InputError(
        f"{text!r} is not a model; write provider/name, as in {DEFAULT_MODEL}, "
        f"with one of {', '.join(PROVIDERS)}"
    )


def knowledge_cutoff(model: str) -> date | None:
    """The last day that `model` was trained on, or None where we do not know it."""
    name = model.rpartition("/")[2]
    return _CUTOFFS.get(name) or _CUTOFFS.get(name.partition("-20")[0])  # a dated snapshot


def effort_for(model: ModelName, wanted: str | None) -> str | None:
    """The reasoning effort to send. OpenAI's models get medium, unless they do not reason."""
    if wanted is not None and wanted not in EFFORTS:
        raise InputError(f"reasoning_effort must be one of {', '.join(EFFORTS)}, not {wanted!r}")
    if model.provider.name != "openai":
        return wanted
    if model.id.startswith(("gpt-3", "gpt-4")) or "chat" in model.id:
        return None
    return wanted or "medium"
