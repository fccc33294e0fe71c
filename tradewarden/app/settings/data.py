"""Settings for prices."""

from pydantic import BaseModel, Field


class DataSettings(BaseModel, defer_build=True):
    """Prices"""

    backtesting_data_source: str | None = Field(None, description="The default for --data.")
