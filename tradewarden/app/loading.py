"""Finding a strategy class, by file or by an example's name."""

import hashlib
import inspect
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from tradewarden.core.errors import InputError
from tradewarden.strategy.base import Strategy
from tradewarden.strategy.failures import describe_failure

DEFAULT_EXAMPLE = "researcher_trader"
_EXAMPLES = "tradewarden.examples"


def example_names() -> list[str]:
    found = pkgutil.iter_modules([str(Path(__file__).parent.parent / "examples")])
    return [module.name for module in found if not module.name.startswith("_")]


def is_bundled(strategy_class: type[Strategy]) -> bool:
    return strategy_class.__module__.startswith(f"{_EXAMPLES}.")


def deployment_name(strategy_class: type[Strategy]) -> str:
    """The default name, which begins each client id."""
    return re.sub(r"[^a-z0-9_]", "", strategy_class.__name__.lower())[:40] or "strategy"


def load_strategy(spec: str | None) -> type[Strategy]:
    """`spec` is FILE.py, FILE.py:Class or an example's name; None is the default example."""
    spec = spec or DEFAULT_EXAMPLE
    if spec in example_names():
        return _pick(import_module(f"{_EXAMPLES}.{spec}"), "", spec)
    file, _, name = spec.rpartition(":") if ".py:" in spec else (spec, "", "")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(
            f"there is no strategy file {file}, and the examples are {', '.join(example_names())}"
        )
    return _pick(_import_file(path.resolve()), name, file)


def source_of(strategy_class: type[Strategy]) -> tuple[str, str]:
    """The file that defines it and that file's text; empty for one typed at a prompt."""
    try:
        path = Path(inspect.getfile(strategy_class)).resolve()
        return str(path), path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, TypeError):
        return "", ""


def label_of(strategy_class: type[Strategy]) -> str:
    """FILE.py:Class, without its folder, so that a deployment can be moved."""
    file = Path(source_of(strategy_class)[0]).name
    return f"{file}:{strategy_class.__name__}" if file else strategy_class.__name__


def _import_file(path: Path) -> ModuleType:
    # A name of its own, so that a file called risk.py or random.py shadows nothing.
    module = ModuleType(f"strategy_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the modules beside it
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {path}: {describe_failure(error)}") from None
    return module


def _pick(module: ModuleType, name: str, origin: str) -> type[Strategy]:
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }
    if name:
        if name not in classes:
            raise InputError(
                f"{origin} has no Strategy class {name}; it has {', '.join(classes) or 'none'}"
            )
        return classes[name]
    own = {cls: key for key, cls in classes.items() if cls.__module__ == module.__name__}
    if len(own) == 1:
        return next(iter(own))
    if not own:
        raise InputError(f"{origin} defines no subclass of tradewarden.Strategy")
    raise InputError(
        f"{origin} defines {', '.join(own.values())}; name one, as {origin}:{[*own.values()][-1]}"
    )
