"""Settings for prices."""

from typing import Literal

from pydantic import BaseModel, Field


class DataSettings(BaseModel, defer_build=True):
    """Prices"""

    backtesting_data_source: str | None = Field(
        None, description="The default for --data: sample, yahoo, alpaca or a path."
    )
    tradewarden_alpaca_feed: Literal["iex", "sip"] = Field(
        "iex", description="Alpaca's feed for the last 15 minutes: iex is free, sip needs a plan."
    )
    tradewarden_open_wait_seconds: float = Field(
        30, ge=0, le=300, description="How long after the open to wait for a price from today."
    )
    tradewarden_yahoo_url: str | None = Field(
        None, description="A base URL to use in place of all of Yahoo's hosts."
    )
    tradewarden_yahoo_timeout_seconds: float = Field(
        20, gt=0, le=120, description="How long to wait for a reply from Yahoo."
    )
