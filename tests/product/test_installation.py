"""The package as a stranger gets it. The dependencies are this environment's, so no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tradewarden.app.settings import Settings
from tradewarden.app.settings.example import env_example

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def from_a_wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def from_a_git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [from_a_wheel, from_a_git_url])
def test_installed_outside_the_checkout_the_bare_command_runs(origin, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, origin(tmp_path))
    environment = os.environ | {"PYTHONPATH": str(site)}
    where = run(sys.executable, "-c", "import tradewarden as t; print(t.__file__)", env=environment)
    assert where.startswith(str(site))

    out = run(site / "bin" / "tradewarden", "--mode", "backtest", env=environment)
    first_line = out.splitlines()[0]
    assert "synthetic" in first_line
    assert "No LLM ran" in first_line
    assert "Research: " in out
    assert "Trader: " in out
    (sheet,) = Path("runs").glob("*/tearsheet.html")
    assert "No LLM ran" in sheet.read_text(encoding="utf-8")
    assert (site / "tradewarden" / "manual" / "architecture.md").exists()


def imported_by(*arguments):
    script = "import sys; from tradewarden.cli.main import invoke; code = invoke(sys.argv[1:]);"
    out = run(sys.executable, "-c", f"{script} print(*sys.modules); sys.exit(code)", *arguments)
    return set(out.splitlines()[-1].split())


def test_a_repeated_backtest_on_files_imports_nothing_heavy():
    Path("AAA.csv").write_text("date,open,high,low,close\n2024-01-02,1,1,1,1\n2024-01-03,1,1,1,1\n")
    run_it = ("--mode", "backtest", "--strategy", "sma_cross", "--symbols", "AAA")
    modules = imported_by(*run_it, "--data", "AAA.csv")
    assert not modules & {"pandas", "openai", "alpaca", "mcp", "exchange_calendars", "duckdb"}


def test_the_help_imports_no_engine():
    assert not imported_by("--help") & {"numpy", "polars", "pydantic"}


def test_the_example_settings_file_is_current_and_complete():
    text = (ROOT / ".env.example").read_text(encoding="utf-8")
    assert text == env_example(), "run: make env-example"
    assert all(f"# {name.upper()}=" in text for name in Settings.model_fields)
