"""Rules that take a model's place in the real tool loop, so that examples run with no key.

A bundled example names its rules by agent: `stand_ins = {"trader": trader_rules}`. Rules are
given the turn's state as a model would read it, yield a `call` (or a list of them) to get its
result (or a list), and return the final answer:

    def trader_rules(state):
        quote = yield call("market_last_price", symbol=state["context"]["symbol"])
        return f"The price is {quote['price']}."
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple


class Call(NamedTuple):
    name: str
    arguments: Any


Moves = Generator[Call | list[Call], Any, Any]
Rules = Callable[[dict[str, Any]], Any]  # gives `Moves`, or the answer at once


def call(tool: str, /, **arguments: Any) -> Call:
    return Call(tool, arguments)


def next_move(moves: Any, results: Iterable[list[Any]]) -> Any:
    """Play `moves` through the results of each step so far: its next calls, or its answer."""
    if not isinstance(moves, Generator):
        return moves
    try:
        move = next(moves)
        for step in results:
            move = moves.send(step if isinstance(move, list) else step[0])
    except StopIteration as finished:
        return finished.value
    return move


def calls_in(move: Any) -> list[Call]:
    """The calls that a move asks for; none when it is an answer."""
    items = move if isinstance(move, list) else [move]
    return [item for item in items if isinstance(item, Call)]
