"""Reads files side by side."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

WORKERS = "MAGJAX_WORKERS"  # set in a worker process, to how many share the machine's memory


def in_order(submit: Callable[[Any], Future[Any]], items: Iterable[Any], ahead: int) -> Iterator[Future[Any]]:
    """Each item's future, with up to `ahead` later ones submitted."""
    waiting = deque[Future[Any]]()
    for item in items:
        waiting.append(submit(item))
        if len(waiting) > ahead:
            yield waiting.popleft()
    yield from waiting


def read_ahead(read: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Future[Any], None, None]:
    """In order, with every core at work and only a few results waiting."""
    workers = os.cpu_count() or 1
    pool = ThreadPoolExecutor(workers)
    try:
        yield from in_order(lambda item: pool.submit(read, item), items, 2 * workers)
    finally:
        pool.shutdown(cancel_futures=True)
