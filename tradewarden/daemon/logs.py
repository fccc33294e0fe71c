"""Structured logs on standard error, with secrets removed."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict

from tradewarden.core.text import redact, terminal_safe


def configure_logs(style: str, level: str) -> None:
    """Libraries log only their warnings: below that they print URLs and request bodies."""
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    renderer: Any = (
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
        if as_text
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.ExtraAdder(),
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _cleaned,
                renderer,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    ours = logging.getLogger("tradewarden")
    ours.handlers.clear()
    ours.propagate = True
    ours.setLevel(level.upper())


def _cleaned(_logger: object, _method: str, fields: EventDict) -> EventDict:
    return {
        name: value if isinstance(value, int | float) else terminal_safe(redact(str(value)))
        for name, value in fields.items()
        if name == "event" or (value is not None and str(value))
    }
