"""Worker processes that each hold one function, for work that Python's lock keeps threads from sharing."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from typing import Any

import cloudpickle
import cv2
import loky
import psutil

from forensics_base.parallel import WORKERS

_held: list[Callable[[Any], Any]] = []
_logged = BufferingHandler(sys.maxsize)


@contextmanager
def workers(function: Callable[[Any], Any], count: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Gives `submit`, whose futures hold a result and the warnings that were logged on the way.

    Unlike those of `multiprocessing`, these processes do not run the user's script again.
    """
    alone = {WORKERS: str(count), "JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    alone |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}  # glibc keeps pages
    start = cloudpickle.dumps(function), os.getpid()
    pool = loky.ProcessPoolExecutor(count, initializer=_start, initargs=start, env=alone)
    try:
        yield lambda item: pool.submit(_call, item)
    finally:
        pool.shutdown(kill_workers=True)


def _start(pickled: bytes, parent: int) -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # the parent ends its step and saves first
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    log = logging.getLogger("magjax")
    log.handlers, log.propagate = [_logged], False
    cv2.setNumThreads(1)
    _held.append(lambda item: _unpack(pickled)(item))


def _unpack(pickled: bytes) -> Callable[[Any], Any]:
    """At the first call, so that a fault reaches the parent with its cause."""
    _held[0] = cloudpickle.loads(pickled)
    return _held[0]


def _call(item: Any) -> tuple[Any, list[str]]:
    _logged.flush()
    return _held[0](item), [record.getMessage() for record in _logged.buffer]


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
