"""Runs the network's calls beside the decoding and the search for faces."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_WAITING = 32  # calls at most, so that memory does not grow with a video's length


@contextmanager
def in_background() -> Iterator[Callable[..., None]]:
    """Gives `later(function, *arguments)`. One thread makes the calls in order, and all by the block's end.

    A call's error is raised from a later `later`, or at the end. An error drops the calls that still wait.
    """
    pool, waiting = ThreadPoolExecutor(1), deque[Future[Any]]()

    def later(function: Callable[..., Any], *arguments: Any) -> None:
        waiting.append(pool.submit(function, *arguments))
        while waiting and (len(waiting) > _WAITING or waiting[0].done()):
            waiting.popleft().result()

    try:
        yield later
        for future in waiting:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
