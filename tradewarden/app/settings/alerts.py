"""Settings for alerts and the console."""

from pydantic import BaseModel, Field, SecretStr


class AlertSettings(BaseModel, defer_build=True):
    """Alerts and the console"""

    tradewarden_alert_urls: SecretStr | None = Field(None, description="Apprise URLs.")
