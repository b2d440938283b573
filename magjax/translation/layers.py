"""The layers that the ResNet translators share. Maps are (N, H, W, C)."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.convolution import conv, depth_to_space, halving_conv, pad, plain_conv
from magjax.networks.layers import standardised

Form = Callable[[jax.Array, jax.Array], jax.Array]  # of a map and a kernel


def level(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return conv(pad(x, len(kernel) // 2, "reflect"), kernel)


def plain_halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return plain_conv(x, kernel, stride=2, padding=1)


def halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_halve` for a 3×3 kernel and even sizes."""
    return halving_conv(x, jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))))


def halve_reflected(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Stride 2 with reflection padding. An odd size rounds up, so no map is ever empty."""
    cut = (len(kernel) + 1) // 4  # the outputs on each side that see the zeros of `halving_conv`
    margins = [(2 * cut, 2 * cut + size % 2) for size in x.shape[1:3]]
    return halving_conv(jnp.pad(x, [(0, 0), *margins, (0, 0)], "reflect"), kernel)[:, cut:-cut, cut:-cut]


def plain_double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3×3 transposed convolution of stride 2."""
    return jax.lax.conv_transpose(x, kernel, (2, 2), [(1, 2)] * 2)


def double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_double`: each of the four output positions has a 2×2 kernel over the small map."""
    inputs, outputs = kernel.shape[2:]
    taps = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(2, 2, 2, 2, inputs, outputs)
    merged = taps[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, -1)
    return depth_to_space(conv(jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))), merged), 2)


class Convolutions(nn.Module):
    """A base whose methods make named layers. There is no bias before an instance norm, which removes it."""

    @nn.nowrap
    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return nn.initializers.normal(0.02)(key, shape)

    @nn.nowrap
    def layer(
        self, name: str, form: Form, x: jax.Array, width: int, size: int = 3, bias: str = ""
    ) -> jax.Array:
        y = form(x, self.param(name, self.draw, (size, size, x.shape[-1], width)))
        return y + self.param(bias, nn.initializers.zeros, (width,)) if bias else y

    @nn.nowrap
    def stage(self, name: str, form: Form, x: jax.Array, width: int, size: int = 3) -> jax.Array:
        return nn.relu(standardised(self.layer(name, form, x, width, size)))

    @nn.nowrap
    def residual(self, x: jax.Array, blocks: int) -> jax.Array:
        for block in range(blocks):
            y = self.stage(f"block{block}a", level, x, x.shape[-1])
            x += standardised(self.layer(f"block{block}b", level, y, x.shape[-1]))
        return x
