"""Runs one step function under `jax.jit` on one device, and under `jax.pmap` on several devices and hosts."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from forensics_base.errors import UsageError
from forensics_base.parallel import in_order
from forensics_core import process
from forensics_core.layers import Tree
from forensics_core.optimisers import Arrays, Losses, TrainState

AXIS = "batch"
# A step takes the state, the frozen weights, a batch, and the name of the devices' axis if there are several.
Step = Callable[[TrainState, Tree, Arrays, str | None], tuple[TrainState, Losses]]
CompiledStep = Callable[[TrainState, Tree, Arrays], tuple[TrainState, Losses]]


def check_batch_size(batch_size: int) -> None:
    """Refuses a batch that the devices cannot share equally."""
    if batch_size % jax.device_count():
        raise UsageError(f"batch_size {batch_size} cannot be shared among {jax.device_count()} devices.")


def place(tree: Tree) -> Tree:
    """Copies arrays to each of this host's devices. They keep their shapes, whatever the devices' count."""
    return jax.device_put(tree, jax.local_devices()[0] if jax.device_count() == 1 else _sharding())


def place_batch(batch: Arrays) -> Arrays:
    """Puts a batch on the devices. With several, each array gets a first axis with a row for each."""
    if jax.device_count() == 1:
        return place(batch)
    rows = {key: x.reshape(jax.local_device_count(), -1, *x.shape[1:]) for key, x in batch.items()}
    return jax.device_put(rows, _sharding(AXIS))


def _sharding(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), (AXIS,)), jax.P(*axes))


@contextmanager
def placed_ahead(batches: Iterator[Arrays], count: int) -> Iterator[Iterator[Arrays]]:
    """Yields the first `count` batches. A thread puts each on the devices while the step before it runs."""
    with ThreadPoolExecutor(1) as thread:
        futures = in_order(lambda _: thread.submit(lambda: place_batch(next(batches))), range(count), 1)
        yield (future.result() for future in futures)


def on_one_device(step: Step, axis_name: str | None = None) -> CompiledStep:
    """Returns what each device runs. Profiles show it as `train_step`."""

    def train_step(state: TrainState, frozen: Tree, batch: Arrays) -> tuple[TrainState, Losses]:
        return step(state, frozen, batch, axis_name)

    return train_step


def compile_step(step: Step) -> CompiledStep:
    """Compiles a step. Its state, frozen weights and batch must be placed, and the state is donated."""
    if jax.device_count() > 1:
        mapped = on_one_device(step, AXIS)
        return jax.pmap(mapped, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)
    jitted = jax.jit(on_one_device(step), donate_argnums=0)
    compiled = None

    def run(state: TrainState, frozen: Tree, batch: Arrays) -> tuple[TrainState, Losses]:
        nonlocal compiled
        if compiled is None:
            compiled = jitted.lower(state, frozen, batch).compile()
            process.tidy_heap()  # This frees the compiler's scratch space before the first step needs any.
        return compiled(state, frozen, batch)

    return run


def example_keys(seed: int, indices: jax.Array) -> jax.Array:
    """Derives each example's random key from its number in the run, so its device does not matter."""
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(jax.random.key(seed), 1), indices)


def is_first_host() -> bool:
    """Says whether this is the host that writes the logs."""
    return jax.process_index() == 0


def from_each_host(value: int) -> list[int]:
    """Gathers one number from every host. All must call this at the same point."""
    if jax.process_count() == 1:
        return [value]
    return list(multihost_utils.process_allgather(np.int32(value)).tolist())


def any_host(flag: bool) -> bool:
    """Says whether the flag is set on any host."""
    return any(from_each_host(flag))


@contextmanager
def hosts_together() -> Iterator[None]:
    """Makes the hosts leave a block together. If one fails in it, all do, and none waits for ever."""
    try:
        yield
    except Exception:
        any_host(True)
        raise
    if any_host(False):
        raise UsageError("Another host of this run stopped; its output says why.")


def as_global_arrays(tree: Tree) -> Tree:
    """Turns `place`'s copies into arrays that span the hosts, so that Orbax has each host write a part."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    mesh = jax.sharding.Mesh(jax.devices(), (AXIS,))
    return multihost_utils.host_local_array_to_global_array(tree, mesh, jax.P())
