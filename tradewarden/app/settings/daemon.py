"""Settings for the daemon and its store."""

from pydantic import BaseModel, Field, SecretStr


class DaemonSettings(BaseModel, defer_build=True):
    """The daemon"""

    redis_url: SecretStr | None = Field(None, description="Keep state in Redis, not SQLite.")
