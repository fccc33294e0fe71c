"""Settings for research."""

from pydantic import BaseModel, Field


class ResearchSettings(BaseModel, defer_build=True):
    """Research"""

    tradewarden_research_model: str | None = Field(
        None, description="The research agent's model; by default TRADEWARDEN_MODEL."
    )
    tradewarden_research_max_cost_usd: float = Field(
        1, ge=0, lt=1e9, description="The most that a research run and its subagents spend."
    )
    tradewarden_research_max_iterations: int = Field(
        40, gt=0, le=1000, description="Decisions in one research run."
    )
    tradewarden_research_lease_seconds: float = Field(
        15, gt=0, le=3600, description="How long a dead worker's run waits for another."
    )
    tradewarden_research_launches_per_day: int = Field(
        10, ge=0, description="Runs that a strategy may start in a day; later ones are held."
    )
