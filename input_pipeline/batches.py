"""Examples to batches, through Grain. A batch is a function of the seed and the step."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import grain
import numpy as np

from input_pipeline.errors import BadFile, UsageError

Example = dict[str, np.ndarray]
Batch = dict[str, np.ndarray]
_REDRAWS = 200


@dataclass(frozen=True)
class Examples:
    count: int  # the length of an epoch
    make: Callable[[int, np.random.Generator], Example]  # may raise BadFile
    _named: set[str] = field(default_factory=set)

    def draw(self, item: int, seed: int, index: int) -> Example:
        """Example number `index` of a run, made from `item` or, if a file is bad, from another."""
        rng = np.random.default_rng([seed, index])
        for _ in range(_REDRAWS):
            try:
                return {**self.make(item, rng), "index": np.asarray(index, np.uint32)}
            except BadFile as error:
                fault = str(error)
            if fault not in self._named:
                self._named.add(fault)
                logging.getLogger("magjax").warning("Skipped: %s", fault)
            item = int(rng.integers(self.count))
        raise UsageError(f"Too few of the files can be used. The last tried: {fault}")


def mixture(parts: Sequence[Examples], weights: Sequence[float] = ()) -> Examples:
    """An epoch is as long as the parts' together. Without weights it has each of their examples once."""
    ends = np.cumsum([part.count for part in parts])

    def make(item: int, rng: np.random.Generator) -> Example:
        if weights:
            part = parts[rng.choice(len(parts), p=np.divide(weights, sum(weights)))]
            return part.make(int(rng.integers(part.count)), rng)
        index = int(ends.searchsorted(item, "right"))
        return parts[index].make(int(item - ends[index] + parts[index].count), rng)

    return parts[0] if len(parts) == 1 else Examples(int(ends[-1]), make)


def stream(examples: Examples, seed: int) -> grain.MapDataset:
    """Shuffled epochs without end."""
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
    host: int = 0,
    hosts: int = 1,
) -> Iterator[Iterator[Batch]]:
    """The batches of `steps`, which count from 0, prefetched by threads. A host makes only its share."""
    wanted = stream(examples, seed)[steps.start * batch_size + host : steps.stop * batch_size : hosts]
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    iterator = iter(wanted.batch(batch_size // hosts).to_iter_dataset(options))
    try:
        yield iterator
    finally:
        iterator.close()
