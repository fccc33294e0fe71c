import pytest

from tradewarden.app.settings import load_settings
from tradewarden.market.calendar import load_calendar


@pytest.fixture(scope="session")
def hours(tmp_path_factory):
    return load_calendar(tmp_path_factory.mktemp("calendar")).stocks


@pytest.fixture
def settings(tmp_path):
    return load_settings(tradewarden_home=tmp_path / "home")
