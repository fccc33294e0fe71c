"""Settings for Alpaca."""

from pydantic import BaseModel, Field, SecretStr


class AlpacaSettings(BaseModel, defer_build=True):
    """Alpaca"""

    alpaca_api_key: SecretStr | None = Field(None, description="The key id.")
    alpaca_api_secret: SecretStr | None = Field(None, description="Its secret.")
    alpaca_trading_url: str | None = Field(None, description="Another trading host, without /v2.")
    alpaca_data_url: str | None = Field(None, description="Another data host, without /v2.")
