"""`--cluster`: runs a function on many items in a Dask cluster. Only this file imports Dask."""

import asyncio
import importlib.metadata
import itertools
import logging
import multiprocessing
import pickle
import signal
import sys
import threading
import time
import traceback
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import BufferingHandler
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle
import dask.config
import distributed

from forensics_base.errors import UsageError, WorkerDied, cause
from forensics_base.interrupts import abandoned
from forensics_base.progress import warning_once
from forensics_base.registry import Portable

_LOOPBACK = "127.0.0.1"
_CONNECTING = 5  # An address that is silent for this many seconds is given up.
_PATIENCE = 30  # After waiting this many seconds for a task, the client checks that there are workers.
_AHEAD = 8  # Each worker may run this many items ahead of the one that is waited for.
_IDLE = 300  # After this many seconds, a worker frees the model of a client that may have been killed.
_HOPELESS = 5  # The run stops if this many items crash their workers before any is done.
_GONE = "The cluster's scheduler no longer answers."
_LOCAL = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 1,
    "distributed.nanny.pre-spawn-environ": {},  # Dask would set its variables in the user's own process.
}
log = logging.getLogger("magjax")
_one_at_a_time = threading.Lock()  # A worker's loaded model can serve only one thread.


@contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    """Starts the workers of `local:N`, or joins the scheduler at an address. Raises `UsageError`."""
    kind, _, count = address.partition(":")
    if kind == "local" and not (count.isdecimal() and int(count)):
        raise UsageError(f"Give --cluster=local:N with the number of workers, not {address}.")
    with ExitStack() as stack:
        if kind == "local":
            stack.enter_context(dask.config.set(_LOCAL))
            with _deaf_to_ctrl_c():
                address = stack.enter_context(_local_cluster(int(count))).scheduler_address
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
                thread.submit(asyncio.run, _greet(address)).result()
            client = distributed.Client(address, timeout=_CONNECTING, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, "
                "or local:N."
            ) from error
        stack.callback(client.close)
        noisy = logging.getLogger("distributed.client")  # It logs a traceback if the scheduler ends.
        stack.callback(noisy.setLevel, noisy.level)
        noisy.setLevel(logging.CRITICAL)
        yield Cluster(client)


async def _greet(address: str) -> None:
    """Fails unless Dask answers at the address. Its own client would wait for ever on a silent program."""
    arguments = distributed.Security().get_connection_args("client")
    await (await asyncio.wait_for(distributed.connect(address, **arguments), _CONNECTING)).close()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Blocks Ctrl-C in the threads and processes that the block starts, since the client ends them itself."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it later would unblock the signal.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _local_cluster(count: int) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=None,
        # Even without a dashboard, the scheduler opens a port for one.
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        memory_limit=0,  # Dask would take a loaded model for a leak, and pause the worker.
        silence_logs=logging.CRITICAL,
    )


class Cluster:
    """A connection to a Dask scheduler, whose workers see the same files as this process."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._silent = False  # The scheduler has stopped answering, so no other call would return.

    def size(self) -> int:
        """Returns the number of workers, or 1 while there are none."""
        return self._count_workers() or 1

    def _count_workers(self) -> int:
        try:
            return len(self._client.nthreads(callback_timeout=4 * _PATIENCE))
        except OSError as error:
            self._silent = True
            raise UsageError(_GONE) from error

    def map(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        parts: Callable[[Any], Iterable[Any]] = lambda item: [item],
    ) -> Generator[Future[Any], None, None]:
        """Yields each item's finished future in order, as `read_ahead` does. Raises `UsageError`.

        A worker gets `function` once, so it can keep a loaded model. If workers keep dying on an item, each
        of its `parts` is tried alone and has a future, which holds `WorkerDied` if that part is the cause.
        """
        name, numbers, items = f"magjax-{uuid.uuid4().hex}", itertools.count(), iter(items)
        waiting = deque[tuple[Any, distributed.Future]]()
        crashes = Counter[bool]()
        warn_once = warning_once()

        def submit(item: Any) -> distributed.Future:
            # The item goes as bytes, so that the scheduler need not import its class.
            return self._client.submit(_call, name, cloudpickle.dumps(item), key=(name, next(numbers)))

        def finished(item: Any, task: distributed.Future) -> Future[Any]:
            future, crashed = Future[Any](), self._killed_workers(task)
            crashes[crashed] += 1
            if crashes[True] == _HOPELESS and not crashes[False]:
                raise UsageError(
                    "The workers crash on every file. Perhaps they lack the memory for the model."
                )
            if crashed:
                future.set_exception(WorkerDied(item))
                return future
            result, error, warnings = pickle.loads(task.result())
            for warning in warnings:
                warn_once(warning)
            if error:
                future.set_exception(error)
            else:
                future.set_result(result)
            return future

        plugin = _Function(Portable(function))
        try:
            ahead = _AHEAD * self.size()
            self._client.register_plugin(plugin, name)
            for turn in itertools.count(1):
                waiting += (
                    (item, submit(item)) for item in itertools.islice(items, max(ahead - len(waiting), 0))
                )
                if not waiting:
                    return
                item, task = waiting.popleft()
                if self._killed_workers(task):
                    # Dask blames all that a dead worker held, so the others must be out of the way.
                    for _, other in waiting:
                        self._killed_workers(other)
                    yield from (finished(part, submit(part)) for part in parts(item))
                else:
                    yield finished(item, task)
                if turn % _AHEAD == 0:  # Workers may join at any time, as under Slurm.
                    ahead = _AHEAD * self.size()
        except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
            raise UsageError(_GONE) from error
        except ImportError as error:
            raise UsageError(f"The cluster needs magjax on every machine: {cause(error)}.") from error
        finally:
            with suppress(Exception):
                if self._client.status == "running" and not self._silent:
                    self._client.cancel([task for _, task in waiting])
                    self._client.unregister_worker_plugin(name)

    def _killed_workers(self, task: distributed.Future) -> bool:
        """Waits for a task, and returns whether Dask gave it up because its workers died."""
        while True:
            try:
                return isinstance(task.exception(_PATIENCE), distributed.KilledWorker)
            except TimeoutError:
                if not self._count_workers():
                    log.warning("Waiting for workers: the cluster has none.")


class _Function(distributed.WorkerPlugin):
    """Takes a function to every worker, also to those that join or restart later."""

    def __init__(self, function: Portable) -> None:
        self.function = function
        self.version = importlib.metadata.version("magjax")
        self.last_used = 0.0


@contextmanager
def _watching_for_cancellation() -> Iterator[None]:
    """Sets `abandoned` once the client has stopped or died. Dask itself cannot end a task that has begun."""
    worker, ended = distributed.get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not ended.wait(0.5):
            if task.state == "cancelled":
                abandoned.set()

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        abandoned.clear()


def _call(name: str, item: bytes) -> bytes:
    """Runs in a worker. Returns the pickled result, error and warnings."""
    plugins: dict[str, Any] = distributed.get_worker().plugins
    warnings = BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    result = error = None
    with _one_at_a_time, _watching_for_cancellation():
        multiprocessing.current_process().daemon = False  # Training starts processes of its own.
        for other, plugin in list(plugins.items()):
            if isinstance(plugin, _Function) and other != name and time.time() > plugin.last_used + _IDLE:
                plugin.function.unload()
        log.handlers, log.propagate = [warnings], False
        try:
            if (version := importlib.metadata.version("magjax")) != plugins[name].version:
                raise UsageError(f"A worker has magjax {version}, and this is {plugins[name].version}.")
            plugins[name].last_used = time.time()
            result = plugins[name].function(pickle.loads(item))
        except Exception as caught:
            caught.add_note(f"In the worker: {traceback.format_exc()}")
            error = caught
    return bytes(cloudpickle.dumps((result, error, [record.getMessage() for record in warnings.buffer])))
