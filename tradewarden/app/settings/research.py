"""Settings for research."""

from pydantic import BaseModel, Field


class ResearchSettings(BaseModel, defer_build=True):
    """Research"""

    tradewarden_research_model: str | None = Field(None, description="The research model.")
