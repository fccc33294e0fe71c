import os
import shutil

import pytest


@pytest.fixture
def program():
    """Finds a program. Without it the test skips, except in CI."""

    def find(name):
        if (path := shutil.which(name)) is None:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def deploy(pytestconfig):
    return pytestconfig.rootpath / "deploy"
