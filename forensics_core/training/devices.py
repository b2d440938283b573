"""Runs one step function under `jax.jit` on one device and `jax.pmap` on several."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jax

from forensics_base.errors import UsageError
from forensics_base.parallel import in_order
from forensics_core.nn import Tree
from forensics_core.nn.networks import device_axes
from forensics_core.nn.precision import computing_in
from forensics_core.training import process
from forensics_core.training.state import Arrays, Losses, TrainState
from input_pipeline.batches import Batch

Step = Callable[
    [TrainState, Tree, Arrays, str | None], tuple[TrainState, Losses]
]  # state, frozen weights, batch, mean
Advance = Callable[[TrainState, Tree, Arrays], tuple[TrainState, Losses]]


def check_batch_size(batch_size: int) -> None:
    if batch_size % jax.device_count():
        raise UsageError(f"batch_size {batch_size} cannot be shared among {jax.device_count()} devices.")


def place(tree: Tree) -> Tree:
    """A copy on each of this host's devices. It keeps its shapes, so nothing else needs their count."""
    if jax.device_count() == 1:
        return jax.device_put(tree, jax.local_devices()[0])
    return jax.device_put(tree, _over_devices())


def _over_devices(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), ("batch",)), jax.P(*axes))


def place_batch(batch: Batch) -> Arrays:
    """With several devices, each array gets a first axis with a row for each of this host's."""
    if jax.device_count() == 1:
        return place(batch)
    rows = {key: x.reshape(jax.local_device_count(), -1, *x.shape[1:]) for key, x in batch.items()}
    return jax.device_put(rows, _over_devices("batch"))


@contextmanager
def placed_ahead(batches: Iterator[Batch], count: int) -> Iterator[Iterator[Arrays]]:
    """The first `count` batches. A thread puts each on the devices while the step before it runs."""
    with ThreadPoolExecutor(1) as thread:
        futures = in_order(lambda _: thread.submit(lambda: place_batch(next(batches))), range(count), 1)
        yield (future.result() for future in futures)


def compile_step(step: Step, dtype: str = "float32") -> Advance:
    """The result takes a placed state, which it uses up, placed frozen weights, and a placed batch."""
    if jax.device_count() == 1:
        return _compiled_ahead(jax.jit(on_one_device(step, dtype, alone=True), donate_argnums=0))
    return jax.pmap(
        on_one_device(step, dtype, alone=False),
        "batch",
        in_axes=(None, None, 0),
        out_axes=None,
        donate_argnums=0,
    )


def on_one_device(step: Step, dtype: str, alone: bool) -> Advance:
    """What a device runs. Unless it is alone, it needs a mapped axis named `batch`."""

    def train_step(state: TrainState, frozen: Tree, batch: Arrays) -> tuple[TrainState, Losses]:
        def run() -> tuple[TrainState, Losses]:
            device_axes.set(() if alone else ("batch",))
            with computing_in(dtype):
                return step(state, frozen, batch, None if alone else "batch")

        return contextvars.copy_context().run(run)

    return train_step


def _compiled_ahead(jitted: jax.stages.Wrapped) -> Advance:
    """The compiler's gigabyte of scratch is handed back before the first step takes its own."""
    compiled = None

    def run(state: TrainState, frozen: Tree, batch: Arrays) -> tuple[TrainState, Losses]:
        nonlocal compiled
        if compiled is None:
            compiled = jitted.lower(state, frozen, batch).compile()
            process.tidy_heap()
        return compiled(state, frozen, batch)

    return run


def example_keys(seed: int, indices: jax.Array) -> jax.Array:
    """A random key for each example from its number in the run, whichever device it lands on."""
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(jax.random.key(seed), 1), indices)
