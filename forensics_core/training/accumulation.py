"""The gradient of a batch that is too large to go through a network at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from forensics_core.nn import Tree
from forensics_core.nn.platforms import on_cpu
from forensics_core.training.state import Arrays

Objective = Callable[[Tree, Arrays], tuple[jax.Array, Tree]]
_ROOM_ON_CPU = 2**28  # bytes; larger parts are little faster there
_SHARE = 0.6  # of an accelerator's memory; the rest is for weights, moments and scratch space


def accumulated(objective: Objective, params: Tree, batch: Arrays, most: int) -> tuple[Tree, Tree]:
    """The gradient and further outputs of a mean over the batch, from `most` examples or fewer at a time.

    A `most` of 0 is as many as suit the device.
    """
    count = len(jax.tree.leaves(batch)[0])
    most = most or max(int(count * _room() / _kept_bytes(objective, params, batch)), 1)
    size = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    gradient = jax.grad(objective, has_aux=True)
    if size == count:
        return gradient(params, batch)

    def add(total: Tree, part: Arrays) -> tuple[Tree, Tree]:
        gradients, terms = gradient(params, part)
        return jax.tree.map(lambda a, b: a + b * (size / count), total, gradients), terms

    parts = {key: array.reshape(-1, size, *array.shape[1:]) for key, array in batch.items()}
    gradients, terms = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), parts)
    return gradients, jax.tree.map(lambda each: each.mean(0), terms)


def _room() -> float:
    stats = None if on_cpu() else jax.local_devices()[0].memory_stats()
    return _SHARE * stats["bytes_limit"] if stats else _ROOM_ON_CPU


def _kept_bytes(objective: Objective, params: Tree, batch: Arrays) -> int:
    """What the forward pass keeps for the backward one, beside the weights. The compiler needs less."""
    kept = jax.eval_shape(lambda: jax.vjp(lambda p: objective(p, batch)[0], params)[1])
    return max(_bytes(kept) - _bytes(params), 1)


def _bytes(tree: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
