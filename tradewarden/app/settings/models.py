"""Settings for models and agents."""

from pydantic import BaseModel, Field, SecretStr


class ModelSettings(BaseModel, defer_build=True):
    """Models and agents"""

    openai_api_key: SecretStr | None = Field(None, description="For openai/ models.")
    openai_base_url: str | None = Field(None, description="Another host for openai/ models.")
    local_model_url: str | None = Field(None, description="For local/ models; ends in /v1.")
