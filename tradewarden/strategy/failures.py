"""An exception from strategy code, told by the user's own lines."""

import sysconfig
import traceback
from pathlib import Path

from tradewarden.core.errors import InputError, StrategyError, TradewardenError
from tradewarden.core.text import redact

_PACKAGE = Path(__file__).parent.parent
_NOT_THE_USERS = (
    str(_PACKAGE),
    "<",
    *(sysconfig.get_paths()[key] for key in ("stdlib", "purelib")),
)


def describe_failure(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not frame.filename.startswith(_NOT_THE_USERS)
        or Path(frame.filename).parent == _PACKAGE / "examples"
    ]
    if isinstance(error, TradewardenError):
        headline = str(error)
    else:
        headline = "".join(traceback.format_exception_only(error)).strip()
        own = own or ([] if isinstance(error, SyntaxError) else frames[-3:])
    places = [
        f"  {frame.filename}, line {frame.lineno}, in {frame.name}\n    {frame.line}"
        for frame in own[-5:]
    ]
    return redact("\n".join([headline, *places]))


def as_failure(error: BaseException, when: str) -> TradewardenError:
    """Bad input stays bad input, wherever it surfaces."""
    if isinstance(error, InputError):
        return InputError(describe_failure(error))
    return StrategyError(f"the strategy failed {when}: {describe_failure(error)}")
