"""Faults that are the user's to mend. Their messages are shown without a traceback."""


class UsageError(Exception):
    """The call was wrong, so nothing can be done: exit status 2."""


class BadFile(Exception):
    """One input cannot be used and the others go on: exit status 1."""


class RunStopped(Exception):
    """Training ended early, by a signal or a loss that is not finite."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
