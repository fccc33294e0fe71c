"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support.model_server import ModelServer
from tradewarden.market.sample import SampleSource
from tradewarden.risk.policy import read_policy_file

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

# A command with one of these needs a vendor, a daemon, a cluster, or a file that only the reader
# has. Its options are checked, but it is not run.
NOT_RUN = {
    *("yahoo", "alpaca", "fetch", "paper", "live", "doctor", "status", "halt", "resume"),
    *("console", "research", "worker", "--cluster", "mine.py"),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    for block in blocks(page, "(?:sh|console)"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.removeprefix("$ ").startswith("tradewarden "):
                yield shlex.split(line.removeprefix("$ "), comments=True)[1:]


@pytest.fixture
def reader(calendar, monkeypatch):
    """What the manual supposes that its reader has: a model, and a file of prices."""
    series = SampleSource(calendar).load(["DEMO"], 86400, None, None)["DEMO"]
    bars = pl.DataFrame(series.values.T, ["Open", "High", "Low", "Close", "Volume"], orient="row")
    Path("prices").mkdir()
    bars.with_columns(Date=pl.from_epoch(pl.Series(series.starts)).dt.date()).write_csv(
        "prices/SPY.csv"
    )
    with ModelServer(lambda request: {"stance": "bullish", "reason": "It rises."}) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield


@each_page
def test_the_examples_run(page, reader, cli):
    for code in blocks(page, "python"):
        strategy = re.search(r"^class (\w+)\(Strategy\)", code, re.MULTILINE)
        file = Path(f"{strategy[1].lower()}.py" if strategy else "example.py")
        file.write_text(code)
        if strategy and ".backtest(" not in code:
            arguments = ("--strategy", file, "--start", "2024-12-16", "--no-report")
            exit_code, _, errors = cli("--mode", "backtest", *arguments)
        else:
            done = subprocess.run([sys.executable, file], capture_output=True, text=True)
            exit_code, errors = done.returncode, done.stderr
        assert exit_code == 0, code + errors

    if page.stem == "reports":  # it reads the runs that the quick start made
        for name in ("first", "second"):
            cli(
                *("--mode", "backtest", "--strategy", "sma_cross", "--no-report"),
                *("--data", "prices", "--symbols", "SPY", "--out", f"runs/{name}"),
            )
    for words in commands(page):
        exit_code, _, errors = cli(*words, *["--help"] * bool(NOT_RUN.intersection(words)))
        assert exit_code == 0, f"{shlex.join(words)}\n{errors}"


def test_the_sample_policy_loads():
    Path("risk.toml").write_text(blocks(ROOT / "docs" / "risk.md", "toml")[0])
    assert read_policy_file(Path("risk.toml"))["max_position_pct"] == 25


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
