"""Finding the user's own secrets, in tools and around them, so that `redact` knows them too."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tradewarden.core.text import REDACTED, redact, register_secret

_SURE_NAME = re.compile(
    r"(?i)api[_-]?(key|token)|secret|passw|credential|authorization|cookie"
    r"|(access|private|auth)[_-]?(key|token)"
)
_POSSIBLE_NAME = re.compile(r"(?i)(^|[_-])(key|token|auth|pass)($|[_-])")
_TOKEN_NAME = re.compile(r"(?i)(^|[_-])token$")
_NAME_OF_A_SETTING = re.compile(r"[A-Z_]+_[A-Z_]+")
_RANDOM_WORD = re.compile(r"(?=(?:[A-Za-z]*\d){3})(?=\d*[A-Za-z])[A-Za-z0-9]{20,}")


def register_if_secret(name: object, value: object) -> None:
    """Register `value` when its name says that it is a credential.

    A name such as `key` is not enough, as "volume" must not vanish from every result.
    """
    if not isinstance(name, str) or not isinstance(value, str) or value.startswith("/"):
        return
    word = value.rpartition(" ")[2]  # after a scheme such as "Bearer"
    random = len(word) >= 12 and any(map(str.isdigit, word)) and any(map(str.isalpha, word))
    is_setting = _NAME_OF_A_SETTING.fullmatch(word)  # as in api_key = "VENDOR_KEY"
    plain_word = len(word) < 8 and word.isalpha()
    if (
        (_SURE_NAME.search(name) and not is_setting and not plain_word)
        or (_TOKEN_NAME.search(name) and not is_setting and len(word) >= 12)
        or (_POSSIBLE_NAME.search(name) and random)
    ):
        register_secret(word)


def register_environment(environment: Mapping[str, str]) -> None:
    """Unlike in code, a name such as VENDOR_KEY is enough here, bar a short word or number."""
    for name, value in environment.items():
        is_word = len(value) < 12 and (value.isalpha() or value.isdigit())
        is_key = name.upper().endswith(("_KEY", "_TOKEN")) and not is_word
        register_if_secret("api_key" if is_key else name, value)


def register_named_secrets(values: Mapping[Any, Any]) -> None:
    for name, value in values.items():
        register_if_secret(name, value)
        if isinstance(value, dict):
            for inner_name, inner in value.items():
                register_if_secret(inner_name, inner)


def source_without_secrets(function: ast.AST) -> str:
    """A function's code without comments or credentials. Those that it finds are registered."""
    hidden = []
    for name, value in _named_values(function):
        for literal in _literals(value):
            register_if_secret(name, literal.value)
            if _SURE_NAME.search(name):
                hidden.append(literal)
    for literal in hidden:
        literal.value = REDACTED
    return _RANDOM_WORD.sub(REDACTED, redact(ast.unparse(function)))


def _literals(value: ast.AST) -> Iterator[ast.Constant]:
    """The strings that `value` may stand for: not the key in `settings["alpha"]`."""
    if isinstance(value, ast.Constant) and isinstance(value.value, str):
        yield value
    elif isinstance(value, ast.Call):
        for fallback in value.args[1:]:  # as in os.getenv("NAME", "fallback")
            yield from _literals(fallback)
    elif isinstance(value, ast.BoolOp | ast.BinOp | ast.Tuple):
        for child in ast.iter_child_nodes(value):
            yield from _literals(child)


def _named_values(tree: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for node in ast.walk(tree):
        match node:
            case (
                ast.Assign(targets=[target, *_], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                yield ast.unparse(target).rpartition(".")[2], value
            case ast.keyword(arg=str(name), value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                for key, item in zip(keys, values, strict=True):
                    if isinstance(key, ast.Constant):
                        yield str(key.value), item
            case ast.arguments():
                positional = zip(reversed(node.args), reversed(node.defaults), strict=False)
                keyword = zip(node.kwonlyargs, node.kw_defaults, strict=True)
                for argument, default in (*positional, *keyword):
                    if default is not None:
                        yield argument.arg, default
