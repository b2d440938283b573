"""The layers that the networks share, in their plain form. This file imports nothing of the project.

Maps are (N, H, W, C). Kernels are (KH, KW, C / groups, O), so their shape says how many groups there are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

Tree = Any  # nested dicts of arrays
Padding = str | Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Ops:
    """The costly operations of a network, which takes them as its field `ops`.

    A subclass may compute the same results faster, up to rounding. `dtype` is the type in which products are
    taken. Parameters, norms and losses stay float32.
    """

    dtype: str = "float32"

    def conv(self, x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0) -> jax.Array:
        """Convolves a map after padding each side with zeros."""

        def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
            return jax.lax.conv_general_dilated(
                x,
                kernel,
                window_strides=(stride, stride),
                padding=[(padding, padding)] * 2,
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=x.shape[-1] // kernel.shape[2],
            )

        return self._in_dtype(convolve, x, kernel)

    def upsample_conv(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Doubles a map's size by nearest neighbours, pads it by reflection, and applies a 3×3 kernel."""
        return self.conv(pad(x.repeat(2, axis=1).repeat(2, axis=2), 1, "reflect"), kernel)

    def matmul(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """Returns `a @ b`."""
        return self._in_dtype(jnp.matmul, a, b)

    def attention(self, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        """Applies dot-product attention to arrays of (N, heads, T, D). The caller scales the queries."""
        return self.matmul(jax.nn.softmax(self.matmul(q, k.mT)), v)

    def max_pool(
        self, x: jax.Array, window: Sequence[int], strides: Sequence[int], padding: Padding = "VALID"
    ) -> jax.Array:
        """Takes the maximum of each window, over any number of spatial axes."""
        return nn.max_pool(x, tuple(window), tuple(strides), padding)

    def cast(self, x: jax.Array) -> jax.Array:
        """Rounds a hidden map to `dtype`, which saves memory traffic between two layers."""
        return x if self.dtype == "float32" else x.astype(self.dtype)

    def _in_dtype(self, product: Callable[..., jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
        """Takes a product, and so also its gradients, in `dtype`. The result has the type of `a`."""
        if self.dtype == "float32":
            return product(a, b)
        return product(a.astype(self.dtype), b.astype(self.dtype)).astype(a.dtype)


class Conv(nn.Module):
    """A convolution of an odd `size`, with a bias, that keeps the map's size."""

    width: int
    size: int = 3
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return self.ops.conv(x, kernel, padding=self.size // 2) + bias


def standardise(x: jax.Array, axes: tuple[int, ...] = (1, 2)) -> jax.Array:
    """Gives a map mean 0 and variance 1 along `axes`. By default this is instance norm without parameters."""
    centred = x - x.mean(axes, jnp.promote_types(x.dtype, jnp.float32), keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + 1e-5)


def dropout(x: jax.Array, keys: jax.Array, rate: float, layer: int) -> jax.Array:
    """Applies dropout with a key for each example, so that no result depends on the rest of the batch."""
    keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape[1:]))(fold_in(keys, layer))
    return jnp.where(keep, x / (1 - rate), 0)


def fold_in(keys: jax.Array, use: int | jax.Array) -> jax.Array:
    """Derives new random keys, (N,), from each example's key and a number that names their use."""
    return jax.vmap(jax.random.fold_in, (0, None))(keys, use)


def pmean(tree: Tree, axis_name: str | None) -> Tree:
    """Averages over the devices of a `jax.pmap`. With no axis there is one device, and nothing to do."""
    return jax.lax.pmean(tree, axis_name) if axis_name else tree


def pad(x: jax.Array, width: int, mode: str = "constant") -> jax.Array:
    """Pads the four sides of a map."""
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)), mode) if width else x


def resize_bilinear(x: jax.Array, height: int, width: int) -> jax.Array:
    """Resizes a map."""
    return jax.image.resize(x, (len(x), height, width, x.shape[-1]), "bilinear")


def space_to_depth(x: jax.Array, block: int) -> jax.Array:
    """Turns each square of `block`×`block` pixels into the channels of one pixel."""
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // block, block, w // block, block * c).swapaxes(2, 3)
    return blocks.reshape(n, h // block, w // block, -1)


def depth_to_space(x: jax.Array, block: int) -> jax.Array:
    """Undoes `space_to_depth`."""
    n, h, w, c = x.shape
    return x.reshape(n, h, w, block, c // block).swapaxes(2, 3).reshape(n, h * block, w * block, -1)


def from_uint8(pixels: jax.Array) -> jax.Array:
    """Scales pixels to [-1, 1], the range that every network takes."""
    return pixels.astype(jnp.float32) / 127.5 - 1


def to_uint8(values: jax.Array) -> jax.Array:
    """Undoes `from_uint8`."""
    return jnp.round((values + 1) * 127.5).clip(0, 255).astype(jnp.uint8)
