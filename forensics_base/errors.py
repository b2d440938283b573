"""Faults that are the user's to mend. Their messages are shown without a traceback."""

import errno
from collections.abc import Sequence
from typing import Any


class UsageError(Exception):
    """The call was wrong, so nothing can be done. The exit status is 2."""


class NoData(UsageError):
    """A run has no data. With `flags`, it would train on the built-in samples."""

    def __init__(self, problem: str, flags: Sequence[str]) -> None:
        super().__init__(f"{problem}\nTo train this config on the built-in samples, add: {' '.join(flags)}")
        self.problem = problem
        self.flags = flags

    def __reduce__(self) -> tuple[Any, ...]:
        return NoData, (self.problem, self.flags)


class BadFile(Exception):
    """One input cannot be used, and the work goes on with the others. The exit status is 1."""


class WorkerDied(Exception):
    """Every worker of a cluster that took this item crashed."""

    def __init__(self, item: Any) -> None:
        super().__init__("It crashed every worker that took it, perhaps for want of memory.")
        self.item = item


class RunStopped(Exception):
    """Training ended early, by a signal or a loss that is not finite."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return RunStopped, (str(self), self.status)


class Terminated(SystemExit):
    """SIGTERM came, and what was done has been saved. Uncaught, it ends the process with status 143."""


def is_full_disk(error: BaseException | None) -> bool:
    """Returns whether the error, or one that led to it, is a full disk. PyAV wraps such errors in its own."""
    if error is None:
        return False
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or is_full_disk(error.__cause__ or error.__context__)


def cause(error: BaseException) -> str:
    """Returns what went wrong as a phrase of one line, to follow a colon."""
    if is_full_disk(error):
        return "the disk is full"
    text = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    return " ".join(text.split()).rstrip(".:")
