"""A strategy's code in a form that can travel to a worker, or come back out of the log."""

import ast
import importlib
import sys
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from tradewarden.app.experiments import register_secrets_in
from tradewarden.app.loading import is_bundled, load_strategy, source_of
from tradewarden.core.errors import InputError
from tradewarden.core.files import write_atomically
from tradewarden.core.text import redact
from tradewarden.state.experiments import fingerprint
from tradewarden.strategy.base import Strategy


class Bundle(Struct, frozen=True):
    """An example by its name, or a file with the modules that it imports from beside it."""

    spec: str  # as `load_strategy` takes it, with a file's name relative to `folder`
    folder: str = ""
    files: dict[str, str] = {}  # the strategy's own comes first

    def load(self, scratch: Path) -> type[Strategy]:
        """From the original files if they are here and unchanged, or else from a copy."""
        if not self.files:
            return load_strategy(self.spec)
        folder = Path(self.folder)
        here = {name: _text(folder / name) for name in self.files}
        register_secrets_in(here.values(), {})  # code from the log has its secrets taken out
        if any(redact(here[name]) != redact(text) for name, text in self.files.items()):
            folder = scratch / fingerprint(self.files)[:16]
            for name, text in self.files.items():
                write_atomically(folder / name, text.encode())
        # A worker outlives a trial, and must not keep an earlier one's modules or their state.
        beside = {Path(name).parts[0].removesuffix(".py") for name in [*self.files][1:]}
        for name in [*sys.modules]:
            if name.partition(".")[0] in beside:
                del sys.modules[name]
        places = dict.fromkeys([str(folder), self.folder])
        sys.path[:] = [*(place for place in sys.path if place not in places), *places]
        importlib.invalidate_caches()
        return load_strategy(str(folder / self.spec))


def bundle_of(strategy_class: type[Strategy]) -> Bundle:
    if is_bundled(strategy_class):
        return Bundle(strategy_class.__module__.rpartition(".")[2])
    file, source = source_of(strategy_class)
    if not source or "." in strategy_class.__qualname__:
        raise InputError(
            f"a sweep runs {strategy_class.__name__} in other processes, so define it at the top "
            "level of a .py file"
        )
    path = Path(file)
    files = {path.name: source} | {
        str(beside.relative_to(path.parent)): _text(beside)
        for beside in sorted(_imported_from(path.parent, source) - {path})
    }
    return Bundle(f"{path.name}:{strategy_class.__name__}", str(path.parent), files)


def policy_file(text: str | None, scratch: Path) -> Path | None:
    if text is None:
        return None
    write_atomically(path := scratch / "policy.toml", text.encode())
    return path


def _imported_from(folder: Path, source: str) -> set[Path]:
    """The modules in `folder` that `source` imports, directly or through one another."""
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        for name in _imported_names(waiting.pop()) - {"tradewarden", *sys.stdlib_module_names}:
            for path in (folder / f"{name}.py", *(folder / name).glob("**/*.py")):
                if path.is_file() and path not in found and _resolves_to(name, folder):
                    found.add(path)
                    waiting.append(_text(path))
    return found


def _resolves_to(name: str, folder: Path) -> bool:
    """False for a file that an installed package of the same name hides."""
    spec = find_spec(name)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return not places or any(place and Path(place).resolve().parent == folder for place in places)


def _imported_names(source: str) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # in a part of a package that may never be imported
        return set()
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    named = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in (*plain, *named) if name}


def _text(path: Path) -> str:
    """As `source_of` reads it; empty if it is not there."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
