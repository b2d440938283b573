"""Max pooling whose gradient a CPU takes about five times as fast as XLA's own."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.platforms import on_cpu

Padding = str | Sequence[tuple[int, int]]


def max_pool(
    x: jax.Array, window: Sequence[int], strides: Sequence[int], padding: Padding = "VALID"
) -> jax.Array:
    """Equals `nn.max_pool`, which is what accelerators get. Equal maxima share their gradient."""
    if not on_cpu():
        return nn.max_pool(x, tuple(window), tuple(strides), padding)
    pads = (
        jax.lax.padtype_to_pads(x.shape[1:-1], window, strides, padding)
        if isinstance(padding, str)
        else padding
    )
    x = jnp.pad(x, [(0, 0), *pads, (0, 0)], constant_values=-jnp.inf)
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), start=1):
        reach = x.shape[axis] - size + 1
        x = functools.reduce(
            jnp.maximum, (jax.lax.slice_in_dim(x, i, i + reach, stride, axis) for i in range(size))
        )
    return x
