"""Settings for the daemon and its store."""

from typing import Literal

from pydantic import BaseModel, Field, SecretStr, field_validator


class DaemonSettings(BaseModel, defer_build=True):
    """The daemon"""

    redis_url: SecretStr | None = Field(None, description="Keep state in Redis, not SQLite.")
    tradewarden_deployment: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_]{1,40}$",
        description="The name that starts every client order id; by default the strategy's.",
    )
    tradewarden_replaces: str | None = Field(
        None, description="The FILE.py:Class whose positions and journal this strategy takes over."
    )
    tradewarden_approval_seconds: int = Field(
        3600, gt=0, description="How long an order waits for a person before it expires."
    )
    tradewarden_stop_seconds: float = Field(
        30, ge=0, le=3600, description="How long a stop waits for the strategy's step in hand."
    )
    tradewarden_metrics_host: str = Field(
        "127.0.0.1", description="The address for /metrics, /healthz and /readyz."
    )
    tradewarden_metrics_port: int = Field(
        9464, ge=0, le=65535, description="Their port; 0 serves nothing."
    )
    tradewarden_lease_seconds: float = Field(
        6, ge=0.5, le=600, description="How long a silent leader keeps its standby waiting."
    )
    tradewarden_poll_seconds: float = Field(
        2, ge=0.01, le=60, description="How often working orders are checked for fills."
    )
    tradewarden_reconcile_seconds: float = Field(
        60, ge=0.1, le=3600, description="How often the books are compared with the broker's."
    )
    tradewarden_log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="json, text, or auto: text on a terminal and JSON elsewhere."
    )
    tradewarden_log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="debug, info, warning or error."
    )

    @field_validator("tradewarden_log_format", "tradewarden_log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: str) -> str:
        return word.strip().lower()
