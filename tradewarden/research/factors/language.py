"""The factor language: text to a checked tree. Python's parser reads it; nothing runs it."""

import ast
import math
import re
import warnings
from typing import NamedTuple

from tradewarden.core.errors import InputError

MAX_CHARACTERS, MAX_TERMS, MAX_WINDOW = 1000, 200, 2520

COLUMNS = ("open", "high", "low", "close", "volume")
# Each function's parameters. `n` is a number of bars; the others are expressions.
FUNCTIONS = {
    **dict.fromkeys(("shift", "delta", "pct_change", "ema"), ("x", "n")),
    **{
        f"rolling_{statistic}": ("x", "n")
        for statistic in ("mean", "sum", "std", "min", "max", "median", "rank", "zscore")
    },
    "rolling_corr": ("x", "y", "n"),
    **dict.fromkeys(("rank", "zscore", "abs", "sign", "log", "sqrt"), ("x",)),
    **dict.fromkeys(("minimum", "maximum"), ("x", "y")),
    "where": ("condition", "x", "y"),
}
# In a name, N stands for any number of days.
NAMED = {
    "returns": "close / shift(close, 1) - 1",
    "momentum_Nd": "close / shift(close, N) - 1",
    "mean_reversion_Nd": "-(close / shift(close, N) - 1)",
    "low_volatility_Nd": "-rolling_std(returns, N)",
    "near_high_Nd": "close / rolling_max(high, N)",
    "volume_surge_Nd": "volume / rolling_mean(volume, N)",
}
_SHORT_NAMES = {
    "sma": "rolling_mean",
    **{name.removeprefix("rolling_"): name for name in FUNCTIONS if name.startswith("rolling_")},
    "rank": "rank",
    "zscore": "zscore",
}
_NEED_TWO_BARS = ("rolling_std", "rolling_zscore", "rolling_corr", "rolling_rank")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Lt: "<",
    ast.LtE: "<=",
}

VOCABULARY = "\n".join(
    (
        f"Columns: {', '.join(COLUMNS)}",
        f"Operators: {' '.join(_OPERATORS.values())}",
        "Functions: " + ", ".join(f"{name}({', '.join(of)})" for name, of in FUNCTIONS.items()),
        f"Named factors: {', '.join(NAMED)}, such as momentum_20d and mean_reversion_5d",
        f"Limits: n is a whole number from 1 to {MAX_WINDOW}; "
        f"at most {MAX_CHARACTERS} characters and {MAX_TERMS} terms",
    )
)


class Node(NamedTuple):
    """A column, an operator or a function; or "number". Equal trees compute equal values."""

    name: str
    inputs: tuple["Node", ...] = ()
    value: float = 0  # a number's value, or a function's `n`

    def history(self) -> int:
        """At most how many bars before the latest it needs to have a value."""
        own = 0 if self.name == "number" else int(self.value)
        return own + max((node.history() for node in self.inputs), default=0)

    def columns(self) -> set[str]:
        return {self.name}.intersection(COLUMNS).union(*(node.columns() for node in self.inputs))


def parse(text: str) -> Node:
    """Raises `InputError` with the fault and all that is valid."""
    if len(text) > MAX_CHARACTERS:
        raise _fault(f"the expression is too large: {len(text):,} characters")
    node = _read(text)
    if not node.columns():
        raise _fault("the expression uses no column, so it is the same for every symbol")
    return node


def _read(text: str) -> Node:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _fault(f"cannot read the expression: {getattr(error, 'msg', error)}") from None
    if (terms := sum(isinstance(part, ast.expr) for part in ast.walk(tree))) > MAX_TERMS:
        raise _fault(f"the expression is too large: {terms} terms")
    return _convert(tree)


def _convert(tree: ast.expr) -> Node:
    match tree:
        case ast.Constant(int() | float() as number) if abs(number) < 1e300:
            return Node("number", value=float(number))
        case ast.Name(name):
            return _named(name.lower())
        case ast.UnaryOp(ast.UAdd(), operand):
            return _convert(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return _combine("*", Node("number", value=-1.0), _convert(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _combine(_OPERATORS[type(op)], _convert(left), _convert(right))
        case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
            return _combine(_OPERATORS[type(test)], _convert(left), _convert(right))
        case ast.Call(ast.Name(name), arguments, []):
            return _call(name.lower(), arguments)
    raise _fault(f"{ast.unparse(tree)!r} is not part of the factor language")


def _combine(operator: str, left: Node, right: Node) -> Node:
    if operator == "**" and right.name != "number":
        raise _fault("the power after ** must be a number")
    if left.name == right.name == "number":
        a, b = left.value, right.value
        folded = {"+": a + b, "-": a - b, "*": a * b, "/": a / b if b else math.nan}
        if math.isfinite(value := folded.get(operator, math.nan)):
            return Node("number", value=value)
    return Node(operator, (left, right))


def _named(name: str) -> Node:
    if name in COLUMNS:
        return Node(name)
    days = re.search(r"\d+(?=d$)", name)
    pattern = f"{name[: days.start()]}Nd" if days else name
    if pattern not in NAMED:
        raise _fault(f"unknown column or factor {name!r}")
    return _read(NAMED[pattern].replace("N", days[0] if days else ""))


def _call(written: str, arguments: list[ast.expr]) -> Node:
    name = _SHORT_NAMES.get(written, written)
    if name not in FUNCTIONS:
        raise _fault(f"unknown function {written!r}")
    parameters = FUNCTIONS[name]
    if len(arguments) != len(parameters):
        raise _fault(f"write {written} as {written}({', '.join(parameters)})")
    inputs = tuple(map(_convert, arguments))
    if parameters[-1] != "n":
        return Node(name, inputs)
    x, bars = inputs[0], _window(name, inputs[-1])
    if name == "delta":
        return Node("-", (x, Node("shift", (x,), bars)))
    if name == "pct_change":
        return Node("-", (Node("/", (x, Node("shift", (x,), bars))), Node("number", value=1.0)))
    return Node(name, inputs[:-1], bars) if bars else x


def _window(name: str, node: Node) -> int:
    if node.name == "number" and node.value < 0:
        raise _fault(f"{name}(..., {node.value:g}) would look ahead: n counts bars into the past")
    if node.name == "number" and node.value > MAX_WINDOW:
        raise _fault(f"{name}(..., {node.value:g}) is too large a window")
    least = 0 if name == "shift" else 2 if name in _NEED_TWO_BARS else 1
    if node.name != "number" or node.value % 1 or node.value < least:
        raise _fault(f"the n of {name} must be a whole number of bars, at least {least}")
    return int(node.value)


def _fault(problem: str) -> InputError:
    return InputError(f"{problem}\n{VOCABULARY}")
