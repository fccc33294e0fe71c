"""Settings for news, filings and macro data."""

from pydantic import BaseModel, Field, SecretStr


class EvidenceSettings(BaseModel, defer_build=True):
    """Evidence"""

    fred_api_key: SecretStr | None = Field(None, description="For macro series.")
    sec_user_agent: str | None = Field(None, description="Your name and e-mail, for filings.")
