"""Every test gets its own home and working folder, and none of the developer's settings."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tradewarden.app.settings import Settings
from tradewarden.cli.main import invoke
from tradewarden.market.calendar import load_calendar

ROOT = Path(__file__).parent.parent
CALENDAR_CACHE = ROOT / ".pytest_cache" / "calendar"

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def calendar():
    return load_calendar(CALENDAR_CACHE)


@pytest.fixture(scope="session")
def shared():
    """The folder of real inputs beside the project. Tests that need it skip without it."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the folder of real inputs is absent")
    return folder


@pytest.fixture(autouse=True)
def home(request, calendar, tmp_path_factory, monkeypatch):
    """TRADEWARDEN_HOME, with the calendar already built."""
    place = tmp_path_factory.mktemp("run")
    shutil.copytree(CALENDAR_CACHE, place / "home" / "cache", ignore=shutil.ignore_patterns(".*"))
    if not request.node.get_closest_marker("optin"):
        for name in [*os.environ]:
            if name.lower() in Settings.model_fields:
                monkeypatch.delenv(name)
    monkeypatch.setenv("TRADEWARDEN_HOME", str(place / "home"))
    monkeypatch.chdir(place)
    return place / "home"


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and gives its exit code, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
