"""What a backtest shows in the terminal: banner, log lines, progress and closing table."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tradewarden.backtest.results import BacktestResult
from tradewarden.core.text import redact, terminal_safe

if TYPE_CHECKING:
    from rich.progress import Progress

_COLORS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


class Terminal(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._early: list[str] | None = []  # lines from before the banner, which must come first

    @contextmanager
    def showing_logs(self, level: str) -> Iterator["Terminal"]:
        logger = logging.getLogger("tradewarden")
        before = logger.level, logger.propagate
        logger.addHandler(self)
        logger.setLevel(level)
        logger.propagate = False
        try:
            yield self
        finally:
            self._stop_bar()
            self._release()
            logger.removeHandler(self)
            logger.setLevel(before[0])
            logger.propagate = before[1]

    def emit(self, record: logging.LogRecord) -> None:
        line = terminal_safe(redact(self.format(record)))
        if (color := _COLORS.get(getattr(record, "color", ""))) and sys.stdout.isatty():
            line = f"\x1b[{color}m{line}\x1b[0m"
        if moment := getattr(record, "market_time", None):
            line = f"{moment:%Y-%m-%d %H:%M}  {line}"
        elif record.levelno > logging.INFO:
            line = f"{record.levelname.lower()}: {line}"
        if self._early is None:
            self._print(line)
        else:
            self._early.append(line)

    def start(self, banner: str, days: int) -> None:
        self.say(banner)
        self._release()
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            redirect = sys.stdout.isatty()
            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=redirect
            )
            self._task = self._bar.add_task("Backtest", total=days)
            self._bar.start()

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.advance(self._task)

    def finish(self, result: BacktestResult) -> None:
        self._stop_bar()
        self.say("\n".join(closing_lines(result)))

    def say(self, text: str) -> None:
        self._print(terminal_safe(text))

    def _print(self, line: str) -> None:
        encoding = sys.stdout.encoding or "utf-8"
        print(line.encode(encoding, "replace").decode(encoding), flush=True)

    def _release(self) -> None:
        early, self._early = self._early or [], None
        for line in early:
            self._print(line)

    def _stop_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def closing_lines(result: BacktestResult) -> Iterator[str]:
    summary = result.summary
    yield ""
    doubts = [doubt["text"] for doubt in summary["doubts"]]
    if not summary["orders"]:
        doubts.append("No order was submitted.")
    if summary["agent_runs"]:
        from tradewarden.report.doubts import agent_doubts
        from tradewarden.report.folder import RunFolder

        doubts += agent_doubts(RunFolder(result.folder))
    if doubts:
        yield from doubts
        yield ""
    rows = [
        ("Final equity", f"{summary['final_equity']:,.2f}"),
        ("Total return", _figure(summary["total_return"], "+.2%")),
        (f"Buy and hold {summary['benchmark']}", _figure(summary["benchmark_return"], "+.2%")),
        ("Max drawdown", _figure(summary["max_drawdown"], ".2%")),
        ("Sharpe", _figure(summary["sharpe"], ".2f")),
        ("Fills", f"{summary['fills']:,}"),
        ("Orders denied", f"{summary['orders_denied']:,}"),
    ]
    if summary["models"]:
        rows += [
            ("Agent runs", f"{summary['agent_runs']:,}"),
            ("Agent failures", f"{summary['agent_failures']:,}"),
            ("Agent warnings", f"{sum(summary['agent_warnings'].values()):,}"),
            ("Runs replayed", f"{summary['replayed_runs']:,}"),
            ("Model calls", f"{summary['model_calls']:,}"),
            ("Model cost", f"${summary['cost_usd']:,.4f}"),
        ]
    width = max(len(label) + len(value) for label, value in rows) + 4
    yield from (f"  {label}{value:>{width - len(label)}}" for label, value in rows)
    sheet = result.folder / "tearsheet.html"
    so_far = "" if summary["status"] == "completed" else " so far"
    yield f"\nResults{so_far}: {sheet if sheet.exists() else result.folder}"


def _figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)
