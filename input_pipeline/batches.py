"""Makes batches of examples with Grain. A batch depends only on the seed and the step."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

import grain
import loky
import numpy as np
import psutil

from forensics_base.errors import BadFile, RunStopped, UsageError
from forensics_base.parallel import in_order, workers

Example = dict[str, np.ndarray]
Batch = dict[str, np.ndarray]
_REDRAWS = 200
_PROCESS_BYTES = 2**29  # the memory that a worker's libraries take
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Examples:
    """A task's examples, each made from an item's number and a random generator."""

    count: int  # the length of an epoch
    make: Callable[[int, np.random.Generator], Example]  # may raise BadFile
    _warned: set[str] = field(default_factory=set)

    def draw(self, item: int, seed: int, index: int) -> Example:
        """Returns example number `index` of a run, made from `item` or, if a file is bad, from another."""
        rng = np.random.default_rng([seed, index])
        for _ in range(_REDRAWS):
            try:
                return {**self.make(item, rng), "index": np.asarray(index, np.uint32)}
            except BadFile as error:
                fault = str(error)
            self.warn_once(f"Skipped: {fault}")
            item = int(rng.integers(self.count))
        raise UsageError(f"Too few of the files can be used. The last tried: {fault}")

    def warn_once(self, warning: str) -> None:
        """Logs a warning, unless it has been logged before."""
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)


def mixture(parts: Sequence[Examples], weights: Sequence[float] = ()) -> Examples:
    """Joins several sets of examples. Without weights, an epoch has each of their examples once."""
    ends = np.cumsum([part.count for part in parts])

    def make(item: int, rng: np.random.Generator) -> Example:
        if weights:
            part = parts[rng.choice(len(parts), p=np.divide(weights, sum(weights)))]
            return part.make(int(rng.integers(part.count)), rng)
        index = int(ends.searchsorted(item, "right"))
        return parts[index].make(int(item - ends[index] + parts[index].count), rng)

    return parts[0] if len(parts) == 1 else Examples(int(ends[-1]), make)


def stream(examples: Examples, seed: int) -> grain.MapDataset:
    """Returns shuffled epochs without end."""
    order = grain.MapDataset.range(examples.count).shuffle(seed).repeat()
    return order.map_with_index(lambda index, item: examples.draw(item, seed, index))


@contextmanager
def batches(
    examples: Examples,
    *,
    seed: int,
    batch_size: int,
    steps: range,
    threads: int,
    processes: int = 1,
    host: int = 0,
    hosts: int = 1,
) -> Iterator[Iterator[Batch]]:
    """Yields an iterator over the batches of `steps`, which count from 0. A host makes only its share.

    They are made ahead by `processes` if that is over 1, and else by `threads`, and are the same either way.
    """
    share = slice(steps.start * batch_size + host, steps.stop * batch_size, hosts)
    size = batch_size // hosts
    with ExitStack() as stack:
        if processes > 1 and (made := _from_processes(examples, seed, share, size, processes, stack)):
            yield made
            return
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        dataset = stream(examples, seed)[share].batch(size).to_iter_dataset(options)
        yield stack.enter_context(closing(iter(dataset)))


def most_processes(examples: Examples, batch_size: int) -> int:
    """Returns the number of cores less two, or as many workers as a third of the memory holds."""
    batch_bytes = batch_size * sum(x.nbytes for x in examples.draw(0, 0, 0).values())
    each = _PROCESS_BYTES + 3 * batch_bytes  # A batch is copied twice on its way to the trainer.
    return max(min(loky.cpu_count() - 2, psutil.virtual_memory().total // 3 // each), 1)


def _from_processes(
    examples: Examples, seed: int, share: slice, size: int, count: int, stack: ExitStack
) -> Iterator[Batch] | None:
    """Returns batches made by workers, or None if the examples cannot be copied to another process."""

    def make(part: slice) -> Batch:
        made = list(stream(examples, seed)[part].to_iter_dataset(grain.ReadOptions(0, 0)))
        return stacked(made) if made else {}

    def results() -> Iterator[Batch]:
        reach = size * share.step
        parts = (slice(first, first + reach, share.step) for first in range(share.start, share.stop, reach))
        for future in in_order(submit, parts, count + 2):
            try:
                batch, warnings = future.result()
            except BrokenExecutor as error:
                message = "A process that makes batches died. If memory is short, lower --config.processes."
                raise RunStopped(message, 1) from error
            for warning in warnings:
                examples.warn_once(warning)
            yield batch

    try:
        submit = stack.enter_context(workers(make, count))
        submit(slice(0, 0)).result()
    except Exception as error:  # Pickling raises many kinds of error.
        stack.close()
        log.warning("Threads make the batches, as the data cannot go to other processes: %s", error)
        return None
    return results()


def stacked(made: Sequence[Example]) -> Batch:
    """Returns the examples as one batch."""
    return {key: np.stack([example[key] for example in made]) for key in made[0]}
