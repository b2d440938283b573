"""Runs a trained network in batches of a fixed size, and shares the devices among worker processes.

On an accelerator, decoding a file takes far longer than its network does. So worker processes examine the
files, and send their networks' inputs to the one process that holds the devices. A batch is always padded to
its full size, so a row goes through the same compiled program whichever rows are beside it.
"""

import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, NamedTuple

import jax
import numpy as np

from forensics_base.errors import UsageError, cause
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree
from forensics_core.networks import in_chunks

_collections: list[list["Network"]] = []


class Network:
    """A compiled function of variables and rows. It takes any number of rows, and gives NumPy arrays.

    An accelerator gets `batch` rows at a time. A CPU gets the first size in `on_cpu` that holds all the rows,
    or else the last.
    """

    def __init__(
        self, function: Callable[..., Tree], variables: Tree, on_cpu: Sequence[int], batch: int
    ) -> None:
        self.function, self.variables = function, jax.device_put(variables)
        self.on_cpu, self.batch = on_cpu, batch
        self.elsewhere: Callable[[np.ndarray], Tree] | None = None
        for collection in _collections:
            collection.append(self)

    def __call__(self, rows: np.ndarray) -> Tree:
        if self.elsewhere:
            return self.elsewhere(rows)
        sizes = self.on_cpu if on_cpu() else [self.batch]
        size = next((size for size in sizes if size >= len(rows)), sizes[-1])
        return in_chunks(functools.partial(self.function, self.variables), rows, size)


@contextmanager
def collecting() -> Iterator[list[Network]]:
    """Yields a list that receives the networks that the block makes."""
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


def has_devices_to_share() -> bool:
    """Says whether JAX has an accelerator here, or several devices."""
    return not on_cpu() or jax.local_device_count() > 1


class Address(NamedTuple):
    """Where worker processes reach the devices. It is a socket in a private folder, and no network port."""

    socket: Any
    key: bytes
    network_count: int

    def take_over(self, networks: Sequence[Network]) -> None:
        """Makes a worker's networks run on the shared devices. Both processes list them in one order."""
        if len(networks) != self.network_count:
            raise UsageError("A worker process could not load every model. The lines above say why.")
        connection, lock = Client(self.socket, authkey=self.key), threading.Lock()

        def ask(number: int, rows: np.ndarray) -> Tree:
            with lock:
                connection.send((number, rows))
                outputs, fault = connection.recv()
            if fault:
                raise RuntimeError(fault)
            return outputs

        for number, network in enumerate(networks):
            network.elsewhere, network.variables = functools.partial(ask, number), None


class _Request(NamedTuple):
    network: Network
    rows: np.ndarray  # at most a batch
    answer: Future[Tree]


class _Queue:
    """The requests that wait for a device."""

    def __init__(self) -> None:
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()
        self._closed = False

    def run(self, network: Network, rows: np.ndarray) -> Tree:
        """Returns a network's outputs, once the devices have got to them."""
        starts = range(0, len(rows), network.batch)
        requests = [_Request(network, rows[start : start + network.batch], Future()) for start in starts]
        with self._changed:
            self._waiting += requests
            self._changed.notify_all()
        answers = [each.answer.result() for each in requests]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *answers)

    def next_batch(self) -> list[_Request]:
        """Returns the oldest request with others of its shape that fit in, or nothing once it is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            batch, rest, count = list[_Request](), [], 0
            for each in self._waiting:
                first = self._waiting[0]
                alike = each.network is first.network and each.rows.shape[1:] == first.rows.shape[1:]
                if alike and count + len(each.rows) <= each.network.batch:
                    batch.append(each)
                    count += len(each.rows)
                else:
                    rest.append(each)
            self._waiting = rest
            return batch

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


@contextmanager
def sharing_devices(networks: Sequence[Network]) -> Iterator[Address]:
    """Runs the networks on every local device, for the processes that are given the address."""
    queue, key, ended = _Queue(), os.urandom(32), threading.Event()

    def answer(connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):  # The worker has ended.
            while True:
                number, rows = connection.recv()
                try:
                    connection.send((queue.run(networks[number], rows), None))
                except RuntimeError as error:
                    connection.send((None, str(error)))

    def accept() -> None:
        while not ended.is_set():
            with suppress(EOFError, OSError):
                threading.Thread(target=answer, args=[listener.accept()], daemon=True).start()

    with Listener(authkey=key, backlog=128) as listener:
        devices = [threading.Thread(target=_work, args=[device, queue]) for device in jax.local_devices()]
        for thread in *devices, threading.Thread(target=accept, daemon=True):
            thread.start()
        try:
            yield Address(listener.address, key, len(networks))
        finally:
            queue.close()
            ended.set()
            Client(listener.address).close()  # This wakes the thread that accepts.
            for thread in devices:
                thread.join()


def _work(device: Any, queue: _Queue) -> None:
    """Runs batches on one device until the queue is closed."""
    placed = functools.cache(lambda network: jax.device_put(network.variables, device))
    while batch := queue.next_batch():
        network, rows = batch[0].network, np.concatenate([each.rows for each in batch])
        try:
            outputs = in_chunks(functools.partial(network.function, placed(network)), rows, network.batch)
        except Exception as error:
            for each in batch:
                each.answer.set_exception(RuntimeError(cause(error)))
            continue
        start = 0
        for each in batch:
            own = operator.itemgetter(slice(start, start + len(each.rows)))
            each.answer.set_result(jax.tree.map(own, outputs))
            start += len(each.rows)
