"""Settings for models and agents."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, SecretStr


class ModelSettings(BaseModel, defer_build=True):
    """Models and agents"""

    openai_api_key: SecretStr | None = Field(None, description="For openai/ models.")
    openai_base_url: str | None = Field(None, description="Another host for openai/ models.")
    anthropic_api_key: SecretStr | None = Field(None, description="For anthropic/ models.")
    gemini_api_key: SecretStr | None = Field(None, description="For gemini/ models.")
    xai_api_key: SecretStr | None = Field(None, description="For xai/ models.")
    grok_api_key: SecretStr | None = Field(None, description="Another name for XAI_API_KEY.")
    openrouter_api_key: SecretStr | None = Field(None, description="For openrouter/ models.")
    local_model_url: str | None = Field(None, description="For local/ models; ends in /v1.")
    tradewarden_local_model_key: SecretStr | None = Field(
        None, description="If the local server wants a key."
    )
    tradewarden_anthropic_url: str | None = Field(None, description="Another host for anthropic/.")
    tradewarden_gemini_url: str | None = Field(None, description="Another host for gemini/.")
    tradewarden_xai_url: str | None = Field(None, description="Another host for xai/.")
    tradewarden_openrouter_url: str | None = Field(
        None, description="Another host for openrouter/."
    )

    tradewarden_model: str | None = Field(
        None, description="The model of agents that name none; by default openai/gpt-6-luna."
    )
    tradewarden_tool_format: Literal["native", "json"] = Field(
        "native", description="json, for models that have no tool calls of their own."
    )
    tradewarden_reasoning_summaries: bool = Field(
        False, description="Ask openai/ models for summaries of their reasoning, for the traces."
    )
    tradewarden_knowledge_cutoffs: dict[str, date] | None = Field(
        None, description='Training cutoffs for the report, as {"local/NAME": "2024-06-30"}.'
    )
    agent_multi_actions_enabled: bool = Field(
        True, description="Whether the reads of one step run in parallel."
    )

    tradewarden_backtest_budget_usd: float = Field(
        10, ge=0, description="The most that one backtest spends on models."
    )
    tradewarden_daily_budget_usd: float = Field(
        10, ge=0, description="The most that paper or live trading spends on models in a day."
    )
    tradewarden_max_unpriced_tokens: int = Field(
        5_000_000, ge=0, description="Either budget, for a hosted model with no known price."
    )
    tradewarden_agent_max_steps: int = Field(16, gt=0, description="Model calls in one agent run.")
    tradewarden_agent_max_tokens: int = Field(
        300_000, gt=0, description="Tokens in one agent run, summed over its calls."
    )
    tradewarden_agent_timeout_secs: float | None = Field(
        None, gt=0, description="Seconds in one agent run; by default 600, or 80% of a shorter bar."
    )
    tradewarden_max_output_tokens: int = Field(
        16_000, gt=0, description="Tokens in one reply of a hosted model, reasoning included."
    )
    tradewarden_decision_time_secs: int = Field(
        30, ge=0, description="How long agents' orders are delayed in an intraday backtest."
    )
    tradewarden_trace_retention_days: int = Field(
        90, gt=0, description="How long paper and live trading keep their agent files."
    )
