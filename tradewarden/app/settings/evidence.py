"""Settings for news, filings, macro data, SQL and the investment committee example."""

from pydantic import BaseModel, Field, SecretStr


class EvidenceSettings(BaseModel, defer_build=True):
    """Evidence"""

    fred_api_key: SecretStr | None = Field(None, description="For macro series.")
    sec_user_agent: str | None = Field(None, description="Your name and e-mail, for filings.")
    tradewarden_fred_url: str | None = Field(
        None, description="FRED's base URL, without /fred; by default https://api.stlouisfed.org."
    )
    tradewarden_sec_data_url: str | None = Field(
        None, description="The SEC's base URL for facts and lists; by default https://data.sec.gov."
    )
    tradewarden_sec_archive_url: str | None = Field(
        None,
        description="The SEC's base URL for tickers and filings; by default https://www.sec.gov.",
    )
    tradewarden_evidence_timeout_seconds: float = Field(
        30, gt=0, le=600, description="How long to wait for a reply from FRED or the SEC."
    )
    tradewarden_sql_timeout_seconds: float = Field(
        5, gt=0, le=3600, description="The longest that one SQL query may run."
    )
    tradewarden_sql_memory_mb: int = Field(
        1024, ge=64, description="Memory for SQL: the bars and one query."
    )
    committee_research_model: str | None = Field(
        None, description="The investment_committee example's model for gathering evidence."
    )
    committee_bull_model: str | None = Field(None, description="Its bull researcher's.")
    committee_bear_model: str | None = Field(None, description="Its bear researcher's.")
    committee_trader_model: str | None = Field(None, description="Its portfolio manager's.")
