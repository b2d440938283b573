"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import functools
import logging
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

FIRST_LINE, LONGEST_SILENCE = 30.0, 300.0  # seconds; the wait between lines doubles from one to the other


def warning_once() -> Callable[[str], None]:
    """Returns a function that logs each warning only once, since all workers give the same warnings."""
    return functools.lru_cache(1000)(lambda text: logging.getLogger("magjax").warning("%s", text))


class _Counter(tqdm):
    """A bar that counts and draws nothing."""

    def display(self, *_: Any, **__: Any) -> None:
        pass


@contextmanager
def progress_bar(
    total: int | None, title: str | None = None, unit: str = "file", **options: Any
) -> Iterator[tqdm]:
    """Yields a bar to `update` by hand. `options` are tqdm's, such as `initial` and `disable`."""
    options |= {"desc": title, "total": total, "unit": unit}
    if options.get("disable") or (sys.stderr and sys.stderr.isatty()):
        log = logging.getLogger("magjax")
        with tqdm(**{"leave": False} | options) as bar, logging_redirect_tqdm([log] if log.handlers else []):
            yield bar
        return
    ended = threading.Event()

    def speak() -> None:  # It runs in a thread, since a single video may take an hour.
        wait = FIRST_LINE
        while not ended.wait(wait):
            print(bar, file=sys.stderr, flush=True)
            wait = min(2 * wait, LONGEST_SILENCE)

    with _Counter(**options, ncols=0, delay=math.inf) as bar:
        threading.Thread(target=speak, daemon=True).start()
        try:
            yield bar
        finally:
            ended.set()


def progress(
    items: Iterable[Any], total: int | None, title: str | None = None, unit: str = "file"
) -> Iterator[Any]:
    """Yields the items, and shows how many are done. A `total` of None is unknown."""
    with progress_bar(total, title, unit) as bar:
        for item in items:
            yield item
            bar.update()
