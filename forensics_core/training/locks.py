"""Holds a workdir against other runs. A killed run leaves nothing that the user must remove."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from forensics_base.errors import UsageError
from forensics_base.locations import Location, is_remote

BEAT = 10.0  # seconds between renewals of a lease


def hold(folder: Location) -> AbstractContextManager[object]:
    if is_remote(folder):
        return _lease(folder)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)  # the system drops it when a process dies
    except Timeout:
        raise _in_use(folder) from None


def _in_use(folder: Location) -> UsageError:
    return UsageError(f"Another run is using {folder}.")


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """A live run keeps rewriting a file. One that stays the same for three beats is dead, by any clock."""
    file, ended = folder / ".lease", threading.Event()

    def read() -> bytes:
        with suppress(FileNotFoundError):
            return bytes(file.read_bytes())
        return b""

    def watch(seen: bytes, tenths: int) -> None:
        for _ in range(tenths):
            time.sleep(BEAT / 10)
            if read() != seen:
                raise _in_use(folder)

    def renew() -> None:
        while not ended.wait(BEAT):
            with suppress(Exception):  # the next beat may get through; a lasting fault stops the next save
                file.write_bytes(uuid.uuid4().bytes)

    if found := read():
        logging.getLogger("magjax").info(
            "Watching for %.0f s whether another run is using %s.", 3 * BEAT, folder
        )
        watch(found, 30)
    file.write_bytes(mine := uuid.uuid4().bytes)
    watch(mine, 2)  # of two runs that start together, the later writer stays
    beating = threading.Thread(target=renew, daemon=True)
    beating.start()
    try:
        yield
    finally:
        ended.set()
        beating.join()
        file.unlink(missing_ok=True)
