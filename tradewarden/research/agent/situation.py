"""What a model is told of a run before it decides anything."""

from datetime import date

from tradewarden.agents.encoding import shorten, to_json
from tradewarden.app.data import VENDORS
from tradewarden.research.agent.work import Work

_MOST_SYMBOLS, _MOST_HANDLES, _MOST_TURNS = 30, 40, 12
_RECENT_REPLY, _OLD_REPLY = 2000, 300  # characters


def situation(work: Work) -> str:
    scope, handles = work.run.scope, [*work.transcript.handles.items()][-_MOST_HANDLES:]
    facts = {
        "today": min(date.today(), scope.end or date.max),
        "data": scope.data if scope.data in ("sample", *VENDORS) else "the user's files",
        "symbols": scope.symbols[:_MOST_SYMBOLS],
        "start": scope.start,
        "end": scope.end,
        "strategies": [*scope.strategies],
        "handles": {
            handle: work.run.experiments.get(value.get("id", "")) or shorten(to_json(value), 200)
            for handle, value in handles
        },
    }
    return f"Situation: {to_json({name: value for name, value in facts.items() if value})}"


def earlier_turns(work: Work) -> str:
    """The conversation before the newest message, with old replies cut short."""
    turns = work.transcript.turns[-_MOST_TURNS - 1 : -1]
    return "\n".join(
        f"User: {shorten(turn.message, _RECENT_REPLY)}\n"
        f"Reply: {shorten(turn.reply, _RECENT_REPLY if turn is turns[-1] else _OLD_REPLY)}"
        for turn in turns
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
