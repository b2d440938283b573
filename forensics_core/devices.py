"""Runs one step function under `jax.jit` on one device and `jax.pmap` on several."""

import functools
from collections.abc import Callable, Sequence

import jax

from forensics_core.state import Losses, Mean, State, Tree
from input_pipeline.batches import Batch
from input_pipeline.errors import UsageError

Step = Callable[[State, Tree, Batch, Mean], tuple[State, Losses]]  # state, frozen weights, batch, mean


def check_batch_size(batch_size: int) -> None:
    if batch_size % jax.device_count():
        raise UsageError(f"batch_size {batch_size} cannot be shared among {jax.device_count()} devices.")


def place(tree: Tree, devices: Sequence[jax.Device] | None = None) -> Tree:
    """A copy on every device. It keeps its shapes, so nothing else needs to know the device count."""
    devices = devices or jax.local_devices()
    if len(devices) == 1:
        return jax.device_put(tree, devices[0])
    return jax.device_put(tree, jax.NamedSharding(jax.sharding.Mesh(devices, ("batch",)), jax.P()))


def compile_step(
    step: Step, devices: Sequence[jax.Device] | None = None
) -> Callable[[State, Tree, Batch], tuple[State, Losses]]:
    """The result takes a placed state, which it uses up, placed frozen weights, and the global batch."""
    devices = devices or jax.local_devices()
    if len(devices) == 1:
        return jax.jit(lambda state, frozen, batch: step(state, frozen, batch, lambda x: x), donate_argnums=0)

    mean = functools.partial(jax.lax.pmean, axis_name="batch")
    mapped = jax.pmap(
        lambda state, frozen, batch: step(state, frozen, batch, mean),
        axis_name="batch",
        in_axes=(None, None, 0),
        out_axes=None,
        devices=devices,
        donate_argnums=0,
    )

    def run(state: State, frozen: Tree, batch: Batch) -> tuple[State, Losses]:
        shares = {key: array.reshape(len(devices), -1, *array.shape[1:]) for key, array in batch.items()}
        return mapped(state, frozen, shares)

    return run


def example_keys(seed: int, indices: jax.Array) -> jax.Array:
    """A random key for each example from its number in the run, whichever device it lands on."""
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(jax.random.key(seed), 1), indices)
