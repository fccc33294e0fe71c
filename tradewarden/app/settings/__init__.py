"""Settings, from the environment or `.env`. Each field is its variable's name in lower case."""

from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from tradewarden.app.settings.alerts import AlertSettings
from tradewarden.app.settings.alpaca import AlpacaSettings
from tradewarden.app.settings.daemon import DaemonSettings
from tradewarden.app.settings.data import DataSettings
from tradewarden.app.settings.evidence import EvidenceSettings
from tradewarden.app.settings.models import ModelSettings
from tradewarden.app.settings.research import ResearchSettings
from tradewarden.core.errors import InputError
from tradewarden.core.text import register_secret


class Settings(
    BaseSettings,
    ResearchSettings,
    AlertSettings,
    DaemonSettings,
    AlpacaSettings,
    EvidenceSettings,
    DataSettings,
    ModelSettings,
):
    """General"""

    model_config = SettingsConfigDict(
        env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    tradewarden_home: Path = Field(Path("~/.tradewarden"), description="State and caches.")

    @property
    def home(self) -> Path:
        return self.tradewarden_home.expanduser()

    @property
    def cache_dir(self) -> Path:
        return self.home / "cache"


def load_settings(**overrides: Any) -> Settings:
    """Read the settings, and have every secret among them redacted from now on."""
    try:
        settings = Settings(**overrides)
    except ValidationError as error:
        faults = [f"{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()]
        raise InputError(f"bad setting {'; '.join(faults)}") from None
    except UnicodeDecodeError:
        raise InputError(".env is not UTF-8 text; save it as UTF-8") from None
    for _, value in settings:
        if isinstance(value, SecretStr):
            register_secret(value.get_secret_value())
    return settings
