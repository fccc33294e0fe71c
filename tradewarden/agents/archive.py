"""Writing the agent files. Each run is on disk as soon as it ends; the bundles come last."""

import shutil
import threading
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from tradewarden.agents.records import (
    DAY_FOLDERS,
    DETAIL_FILE,
    SUMMARIES_FILE,
    TRACES_FOLDER,
    TRACES_ZIP,
    Trace,
    Usage,
    day_of,
)
from tradewarden.core.clock import DAY, to_datetime
from tradewarden.core.files import write_atomically

_ROWS_A_CHUNK = 2000
_DETAIL_COLUMNS: dict[str, type] = {
    "format": int,
    "event_kind": str,  # call_summary, model_call, tool_call or warning
    "run_id": str,
    "agent": str,
    "time": int,
    "model": str,
    "step": int,
    "name": str,
    "arguments": str,
    "text": str,
    "reasoning": str,
    "error": str,
    "cache_hit": bool,
    "input_tokens": int,
    "output_tokens": int,
    "cost_usd": float,
    "seconds": float,
    "effective_system_prompt": str,
    "prompt": str,
}

_decode_trace = msgspec.json.Decoder(Trace).decode


class Archive:
    """A backtest's agent files, in its results folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._opened: Path | None = None

    def trace_path(self, run_id: str) -> Path:
        return self._folder_of(run_id) / TRACES_FOLDER / f"{run_id}.json"

    def is_taken(self, run_id: str) -> bool:
        return False

    def write(self, trace: Trace) -> None:
        folder = self._folder_of(trace.run.run_id)
        with self._lock:
            if folder != self._opened:
                self._open(folder, trace.run.time)
                (folder / TRACES_FOLDER).mkdir(parents=True, exist_ok=True)
                self._opened = folder
            self.trace_path(trace.run.run_id).write_bytes(msgspec.json.encode(trace))
            with (folder / SUMMARIES_FILE).open("ab") as summaries:
                summaries.write(msgspec.json.encode(trace.run) + b"\n")

    def close(self) -> None:
        with self._lock:
            if self._opened is not None:
                _bundle(self._opened)

    def _folder_of(self, run_id: str) -> Path:
        return self.folder

    def _open(self, folder: Path, now: int) -> None:
        """An earlier backtest may have used the same folder."""
        (folder / SUMMARIES_FILE).unlink(missing_ok=True)
        for stale in (folder / TRACES_FOLDER).glob(f"{DAY_FOLDERS}-*.json"):
            stale.unlink()


class DailyArchive(Archive):
    """A deployment's agent files: a folder for each UTC day, kept for `retention_days`."""

    def __init__(self, folder: Path, retention_days: int) -> None:
        super().__init__(folder)
        self._retention_days = retention_days

    def is_taken(self, run_id: str) -> bool:
        return self.trace_path(run_id).exists()  # by the process before a restart

    def _folder_of(self, run_id: str) -> Path:
        return self.folder / day_of(run_id)

    def _open(self, folder: Path, now: int) -> None:
        oldest = f"{to_datetime(max(0, now - self._retention_days * DAY)):%Y%m%d}"
        for day in self.folder.glob(DAY_FOLDERS):
            if day.name < oldest:
                shutil.rmtree(day)
            elif day != folder and not (day / DETAIL_FILE).exists():
                _bundle(day)
        (folder / DETAIL_FILE).unlink(missing_ok=True)  # its absence marks a day to be bundled
        summaries = folder / SUMMARIES_FILE
        if summaries.exists() and not (content := summaries.read_bytes()).endswith(b"\n"):
            write_atomically(summaries, content[: content.rfind(b"\n") + 1])  # torn by a crash


def _bundle(folder: Path) -> None:
    """Write the zip and the detail table from the folder's traces, a few at a time."""
    import polars as pl

    with TemporaryDirectory(prefix=".bundle-", dir=folder) as scratch:
        zipped, table = Path(scratch, TRACES_ZIP), Path(scratch, DETAIL_FILE)
        parts: list[Path] = []
        with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
            rows = _zipping(sorted((folder / TRACES_FOLDER).glob("*.json")), bundle)
            while (chunk := list(islice(rows, _ROWS_A_CHUNK))) or not parts:
                parts.append(Path(scratch, f"{len(parts)}.parquet"))
                pl.from_dicts(chunk, _DETAIL_COLUMNS).write_parquet(parts[-1])
        detail = pl.scan_parquet(parts, glob=False)
        timed = detail.with_columns(pl.from_epoch("time").dt.replace_time_zone("UTC"))
        timed.sink_parquet(table, row_group_size=_ROWS_A_CHUNK)
        zipped.replace(folder / TRACES_ZIP)
        table.replace(folder / DETAIL_FILE)


def _zipping(traces: list[Path], bundle: zipfile.ZipFile) -> Iterator[dict[str, Any]]:
    """Each trace's rows, as it is added to the zip."""
    for path in traces:
        content = path.read_bytes()
        try:
            trace = _decode_trace(content)
        except msgspec.DecodeError:
            continue  # torn by a crash, so no summary names it
        bundle.writestr(path.name, content)
        yield from _detail_rows(trace)


def _detail_rows(trace: Trace) -> Iterator[dict[str, Any]]:
    run = trace.run
    shared = {name: getattr(run, name) for name in ("format", "run_id", "agent", "time", "model")}

    def row(
        kind: str, text: str | None, usage: Usage | None = None, **fields: Any
    ) -> dict[str, Any]:
        if usage:
            fields |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return {"event_kind": kind, "text": text, **shared, **fields}

    yield row(
        "call_summary",
        run.summary,
        run.usage,
        error=run.error,
        cache_hit=run.cache_hit,
        cost_usd=run.cost_usd,
        seconds=run.seconds,
        effective_system_prompt=trace.system_prompt,
        prompt=trace.prompt,
    )
    for number, step in enumerate(trace.steps, 1):
        yield row(
            "model_call",
            step.text,
            step.usage,
            step=number,
            reasoning=step.reasoning,
            error=step.error,
            cache_hit=step.cached,
            cost_usd=step.cost_usd,
            seconds=step.seconds,
        )
        for call in step.calls:
            yield row(
                "tool_call",
                call.result,
                step=number,
                name=call.name,
                arguments=msgspec.json.encode(call.arguments).decode(),
                error=call.error,
                cache_hit=call.cached,
                seconds=call.seconds,
            )
    for warning in run.warnings:
        yield row("warning", warning.message, name=warning.code)
