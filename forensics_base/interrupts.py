"""Ctrl-C and SIGTERM as exceptions that can break off work, but never the saving of it."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from forensics_base.errors import Terminated

_AGAIN = 1.0  # seconds after which an interrupt is raised again
abandoned = threading.Event()  # It is set in a cluster's worker while nobody waits for its task any more.


class Interrupts:
    """Delays a signal until an `allowed` block or the exit. At the exit, the caller's handler gets it too."""

    def __init__(self) -> None:
        self._before: dict[int, Any] = {}
        self._caught: int | None = None
        self._allowed = False
        self._timer: threading.Timer | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # None cannot be restored.
                    self._before[number] = signal.signal(number, self._catch)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        theirs = self._before.get(self._caught or 0)
        if callable(theirs) and theirs is not signal.default_int_handler:
            theirs(self._caught, None)
        if kind is None:
            self._raise_if_caught()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Lets a signal break off the block."""
        try:
            self._allowed = True
            self._raise_if_caught()
            yield
        finally:
            self._allowed = False
            self._cancel()
            self._raise_if_caught()  # a decoder may have taken the exception for damage to its file

    def _catch(self, number: int, _: object) -> None:
        self._caught = self._caught or number
        if self._allowed:
            # A callback from C, such as a finaliser, swallows exceptions, so a timer repeats the signal.
            self._cancel()
            self._timer = threading.Timer(_AGAIN, _thread.interrupt_main, [number])
            self._timer.start()
            self._raise_if_caught()

    def _cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _raise_if_caught(self) -> None:
        if self._caught:
            raise KeyboardInterrupt if self._caught == signal.SIGINT else Terminated(143)
