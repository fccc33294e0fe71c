"""Opening the store that the settings name."""

from pathlib import Path
from typing import TYPE_CHECKING

from tradewarden.state.store import Store

if TYPE_CHECKING:
    from tradewarden.app.settings import Settings


def open_store(settings: "Settings", space: str) -> Store:
    """Stores of different spaces, such as "live", "paper" and "research", share nothing."""
    if settings.redis_url is not None:
        from tradewarden.state.redis_store import RedisStore

        return RedisStore(settings.redis_url.get_secret_value(), space)
    from tradewarden.state.sqlite_store import SqliteStore

    return SqliteStore(_sqlite_path(settings, space))


def may_exist(settings: "Settings", space: str) -> bool:
    """False when opening the space would only create an empty file."""
    return settings.redis_url is not None or _sqlite_path(settings, space).exists()


def agents_folder(settings: "Settings", space: str) -> Path:
    """Where a deployment's agents leave their traces."""
    return settings.home / "agents" / space


def _sqlite_path(settings: "Settings", space: str) -> Path:
    return settings.home / "state" / f"{space}.sqlite"
