"""Working side by side, in threads, in worker processes or on a cluster."""

import logging
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forensics_base.cluster import Cluster

WORKERS = "MAGJAX_WORKERS"  # In a worker process, this says how many workers share the machine's memory.
_WORKER_ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc keeps freed pages, instead of fetching them again for each item.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    # loky would take a growing cache of photos for a leak, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60),
}
_worker: dict[str, Any] = {}  # in a worker process: its function, and the handler that collects its warnings


def in_order(submit: Callable[[Any], Future[Any]], items: Iterable[Any], ahead: int) -> Iterator[Future[Any]]:
    """Yields each item's future, once up to `ahead` later items have been submitted."""
    waiting = deque[Future[Any]]()
    for item in items:
        waiting.append(submit(item))
        if len(waiting) > ahead:
            yield waiting.popleft()
    yield from waiting


def read_ahead(read: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Future[Any], None, None]:
    """Yields the future of `read` for each item, in order. One thread per core works a few items ahead."""
    threads = os.cpu_count() or 1
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(lambda item: pool.submit(read, item), items, 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def cluster_at(address: str | None) -> AbstractContextManager["Cluster | None"]:
    """Connects to the cluster of `--cluster`, if one is given. Dask is imported only then."""
    if address is None:
        return nullcontext()
    from forensics_base.cluster import connected

    # JAX takes most of a GPU's memory at once, and this process may share its GPU with workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return connected(address)


@contextmanager
def workers(function: Callable[[Any], Any], count: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Starts processes that each hold `function`, and yields a function that submits an item to them.

    A future holds the result, and the warnings that were logged on the way. Unlike those of
    `multiprocessing`, these processes do not run the user's script again.
    """
    import cloudpickle
    import loky

    pool = loky.ProcessPoolExecutor(
        count,
        initializer=_start_worker,
        initargs=(cloudpickle.dumps(function), os.getpid()),
        env=_WORKER_ENVIRONMENT | {WORKERS: str(count)},
    )
    try:
        yield lambda item: pool.submit(_call_in_worker, item)
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(pickled: bytes, parent: int) -> None:
    import cv2

    for number in signal.SIGINT, signal.SIGTERM:  # the parent ends its step and saves first
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    cv2.setNumThreads(1)
    _worker.update(pickled=pickled, warnings=BufferingHandler(sys.maxsize))
    log = logging.getLogger("magjax")
    log.handlers = [_worker["warnings"]]
    log.propagate = False


def _call_in_worker(item: Any) -> tuple[Any, list[str]]:
    _worker["warnings"].flush()
    if "function" not in _worker:  # Unpickling it only now lets a fault reach the parent with its cause.
        _worker["function"] = pickle.loads(_worker["pickled"])
    return _worker["function"](item), [record.getMessage() for record in _worker["warnings"].buffer]


def _end_with(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
