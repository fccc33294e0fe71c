"""Errors, grouped by the reaction that they call for."""


class TradewardenError(Exception):
    """An error whose message is written for the user and needs no traceback."""

    exit_code = 1


class InputError(TradewardenError, ValueError):
    """Bad input or settings. The message names the value and the fix."""

    exit_code = 2


class RunError(TradewardenError):
    """Something failed while running."""


class Interrupted(RunError):
    """The user pressed Ctrl-C. The results so far are kept."""


class StrategyError(RunError):
    """The user's code raised. The message shows the user's own lines."""


class RunStopped(BaseException):
    """A backtest must end now, such as when its model budget is spent.

    Not an `Exception`, so that a broad `except` in strategy code cannot carry on as if flat.
    """


class DataError(RunError):
    """A data source was unreachable, throttled or empty. It never means an empty market."""


class JournalError(RunError):
    """The journal could not be written, so nothing may be sent."""


class LeaseLost(JournalError):
    """Another process holds the lease now."""


class BrokerError(RunError):
    """The broker did not do, or did not confirm, what was asked."""


class BrokerRejected(BrokerError):
    """The broker answered no. The request certainly had no effect."""


class BrokerUnavailable(BrokerError):
    """No usable answer came. After a submit or a cancel, the outcome is unknown."""
