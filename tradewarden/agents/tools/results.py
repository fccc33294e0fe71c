"""Large results: the model gets an outline and a handle, and reads on if it needs to."""

import hashlib
from typing import Any

import msgspec

from tradewarden.agents.encoding import shorten, to_json
from tradewarden.agents.tools.registry import ToolError, stored_results

LONGEST_RESULT = 12_000  # characters
LARGEST_STORED = 32 * 2**20
_PAGE = 4000
_LONGEST_OUTLINE = 2000


def store(text: str, stored: dict[str, str]) -> str:
    """Keep a result under a handle that depends only on its content, and describe it."""
    handle = f"result_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    stored[handle] = text
    outline = _outline(msgspec.json.decode(text), depth=3)
    if len(written := to_json(outline)) > _LONGEST_OUTLINE:
        outline = shorten(written, _LONGEST_OUTLINE)
    return to_json(
        {
            "handle": handle,
            "characters": len(text),
            "note": "Too large to show. Read it with read_result, or query it as a table.",
            "summary": outline,
        }
    )


def _outline(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return shorten(value, 400)
    if not isinstance(value, list | dict):
        return value
    if not depth:
        return f"{len(value)} items"
    if isinstance(value, dict):
        return {key: _outline(value[key], depth - 1) for key in list(value)[:20]}
    if len(value) > 10:
        value = [*value[:2], f"... {len(value) - 4} more ...", *value[-2:]]
    return [_outline(item, depth - 1) for item in value]


def read_result(handle: str, offset: int = 0, find: str = "") -> dict[str, Any]:
    """Read a stored large result from a character offset, or from the next match of `find`."""
    stored = stored_results()
    if handle not in stored:
        raise ToolError("unknown_handle", f"no result is stored as {handle!r}", handles=[*stored])
    text, start = stored[handle], max(offset, 0)
    if find:
        found = text.lower().find(find.lower(), start)
        if found < 0:
            raise ToolError("not_found", f"{find!r} does not occur from offset {start} on")
        start = max(found - 100, start)
    end = start + _PAGE
    return {"text": text[start:end], "next_offset": end if end < len(text) else None}
