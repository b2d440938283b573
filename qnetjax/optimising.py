"""The optimisers and the gradient accumulation that both face tasks use."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from forensics_core.nn import Tree
from forensics_core.training.state import Losses, Optimiser, learning_rate

KINDS = ("sgd", "adam")
Arrays = dict[str, Any]


def build_optimiser(
    settings: ConfigDict, total_steps: int, averaged: Mapping[str, float] | None = None
) -> Optimiser:
    """For Adam, `momentum` is β1."""
    rate, decay = learning_rate(settings, total_steps), settings.weight_decay
    if settings.kind == "adam":
        rule = optax.adamw(rate, settings.momentum, weight_decay=decay)
    else:
        rule = optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, settings.momentum))
    if settings.clip_norm:
        rule = optax.chain(optax.clip_by_global_norm(settings.clip_norm), rule)
    return Optimiser(rule, averaged or {})


def accumulated(
    objective: Callable[[Tree, Arrays], tuple[jax.Array, Losses]], params: Tree, batch: Arrays, most: int
) -> tuple[Tree, Losses]:
    """The gradient and terms of a mean over the batch, from `most` examples or fewer at a time."""
    count = len(jax.tree.leaves(batch)[0])
    size = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    gradient = jax.grad(objective, has_aux=True)
    if size == count:
        return gradient(params, batch)

    def add(total: Tree, part: Arrays) -> tuple[Tree, Losses]:
        gradients, terms = gradient(params, part)
        return jax.tree.map(lambda a, b: a + b * (size / count), total, gradients), terms

    parts = {key: array.reshape(-1, size, *array.shape[1:]) for key, array in batch.items()}
    gradients, terms = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), parts)
    return gradients, jax.tree.map(jnp.mean, terms)
