"""Settings for alerts and the console."""

from pydantic import BaseModel, Field, SecretStr


class AlertSettings(BaseModel, defer_build=True):
    """Alerts and the console"""

    tradewarden_alert_urls: SecretStr | None = Field(
        None, description="Where alerts go: Apprise URLs, separated by spaces."
    )
    tradewarden_alert_fills: bool = Field(True, description="Send an alert for each fill.")
    tradewarden_alert_fold_seconds: float = Field(
        900, ge=0, le=86_400, description="Repeats of an alert within this time become one message."
    )
    tradewarden_console: bool = Field(True, description="Have the daemon serve the console.")
    tradewarden_console_port: int = Field(
        8750, ge=0, le=65_535, description="The console's port on 127.0.0.1; 0 picks a free one."
    )
    tradewarden_console_token: SecretStr | None = Field(
        None,
        min_length=16,
        description="The console's token. Left empty, one is made and kept in TRADEWARDEN_HOME.",
    )
