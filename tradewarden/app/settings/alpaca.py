"""Settings for Alpaca."""

from pydantic import BaseModel, Field, SecretStr, field_validator

from tradewarden.core.errors import InputError


class AlpacaSettings(BaseModel, defer_build=True):
    """Alpaca"""

    alpaca_api_key: SecretStr | None = Field(None, description="The key id.")
    alpaca_api_secret: SecretStr | None = Field(None, description="Its secret.")
    alpaca_trading_url: str | None = Field(None, description="Another trading host, without /v2.")
    alpaca_data_url: str | None = Field(None, description="Another data host, without /v2.")
    tradewarden_alpaca_requests_per_minute: int = Field(
        190, ge=1, description="The most requests sent to each Alpaca host. Alpaca allows 200."
    )
    tradewarden_alpaca_timeout_seconds: float = Field(
        10, gt=0, le=120, description="How long to wait for a reply from Alpaca."
    )
    tradewarden_alpaca_stream: bool = Field(
        True, description="Hear of fills over a websocket. Without it they are polled for."
    )

    @field_validator("alpaca_trading_url", "alpaca_data_url")
    @classmethod
    def _without_version(cls, url: str | None) -> str | None:
        """Alpaca's dashboard shows its hosts with /v2."""
        return url and url.strip().rstrip("/").removesuffix("/v2")

    def alpaca_keys(self) -> tuple[str, str]:
        """The key id and its secret, or an `InputError` that names the one at fault."""
        key = _key("ALPACA_API_KEY", self.alpaca_api_key)
        return key, _key("ALPACA_API_SECRET", self.alpaca_api_secret)


def _key(name: str, secret: SecretStr | None) -> str:
    value = secret.get_secret_value().strip() if secret else ""
    if not value:
        raise InputError(f"{name} is not set; put your Alpaca keys in the environment or .env")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{name} has a character that no Alpaca key has; paste it again")
    return value
