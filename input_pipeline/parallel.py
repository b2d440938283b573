"""Reads files side by side."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def read_ahead(read: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Future[Any], None, None]:
    """In order, with every core at work and only a few results waiting."""
    workers, waiting = os.cpu_count() or 1, deque[Future[Any]]()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            waiting.append(pool.submit(read, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft()
        yield from waiting
    finally:
        pool.shutdown(cancel_futures=True)
