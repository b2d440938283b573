"""What the tasks on pictures share: smooth noise, and a training loop without a workdir."""

from collections.abc import Callable

import cv2
import jax
import numpy as np

from forensics_core import devices, loop
from forensics_core.layers import Tree
from input_pipeline.batches import Example, Examples

SIZE = 32
Make = Callable[[np.random.Generator], Example]
_HELD_OUT = 64


def smooth_noise(rng: np.random.Generator, cells: int, channels: int = 1) -> np.ndarray:
    """Returns (SIZE, SIZE, channels) of about unit variance, with `cells` random values along each side."""
    coarse = rng.normal(size=(cells, cells, channels))
    return cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC).reshape(SIZE, SIZE, channels)


def as_pixels(values: np.ndarray) -> np.ndarray:
    """Turns [-1, 1] into uint8."""
    return np.round((values + 1) * 127.5).clip(0, 255).astype(np.uint8)


def examples_of(make: Make, count: int = 1) -> Examples:
    """Returns examples that are all new. `count` is the length of an epoch."""
    return Examples(count, lambda _, rng: make(rng))


def batch_of(examples: Examples, seed: int, first: int, count: int) -> Example:
    """Stacks `count` examples, from the number `first` on."""
    drawn = [examples.draw(0, seed, index) for index in range(first, first + count)]
    return {key: np.stack([example[key] for example in drawn]) for key in drawn[0]}


def held_out(examples: Examples, seed: int) -> Example:
    """Returns a batch of examples that no run reaches."""
    return batch_of(examples, seed, 2**30, _HELD_OUT)


class Trainer:
    """Takes a task's steps. Several runs share one compilation."""

    def __init__(self, task: loop.Task, steps: int, batch_size: int, seed: int) -> None:
        self._first = loop.first_state(task, jax.random.key(seed), task.frozen)
        self._step = jax.jit(devices.on_one_device(task.step))
        self._frozen, self._steps, self._batch_size, self._seed = task.frozen, steps, batch_size, seed

    def weights_after(self, examples: Examples) -> Tree:
        """Trains from the first state."""
        state = self._first
        for step in range(self._steps):
            batch = batch_of(examples, self._seed, step * self._batch_size, self._batch_size)
            state, _ = self._step(state, self._frozen, batch)
        return state.weights
