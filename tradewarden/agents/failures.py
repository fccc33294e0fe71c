"""Why a run ended without an answer."""

# After one of these every later call would fail too, so a backtest stops at once.
FATAL = frozenset({"budget", "bad_key", "no_credit", "replay_miss"})


class RunFailure(Exception):
    """`code` is a short, stable word such as "step_limit"; the message is for a person."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message
