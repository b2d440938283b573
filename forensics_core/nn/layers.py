"""Layers that several networks share. Maps are (N, H, W, C)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.convolution import conv


class Conv(nn.Module):
    """A convolution with bias that keeps the map's size."""

    width: int
    size: int = 3
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if x.shape[-1] % self.groups or self.width % self.groups:
            raise ValueError(
                f"{self.groups} groups cannot share {x.shape[-1]} inputs and {self.width} outputs."
            )
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        return conv(x, kernel, self.size // 2) + self.param("bias", nn.initializers.zeros, (self.width,))


def enlarge(x: jax.Array, height: int, width: int) -> jax.Array:
    """Bilinear."""
    return jax.image.resize(x, (len(x), height, width, x.shape[-1]), "bilinear")


def from_bytes(pixels: jax.Array) -> jax.Array:
    """uint8 to [-1, 1]."""
    return pixels.astype(jnp.float32) / 127.5 - 1


def to_bytes(values: jax.Array) -> jax.Array:
    return jnp.round((values + 1) * 127.5).clip(0, 255).astype(jnp.uint8)


def dropout(x: jax.Array, keys: jax.Array, rate: float, layer: int) -> jax.Array:
    """Each example has its own key, so its result does not depend on the rest of the batch."""
    keep = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - rate, x.shape[1:]))
    return jnp.where(keep(keys), x / (1 - rate), 0)


def pmean(tree: Any, axis_name: str | None) -> Any:
    """Averages over the devices of a `jax.pmap`. With no axis there is one device, and nothing to do."""
    return jax.lax.pmean(tree, axis_name) if axis_name else tree
