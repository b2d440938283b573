"""CycleGAN's ResNet generator (Zhu et al. 2017). Maps are (N, H, W, C)."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.convolution import conv, depth_to_space, halving_conv, pad, plain_conv
from magjax.networks.layers import instance_norm
from magjax.translation.translators import register_translator


def plain_halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return plain_conv(x, kernel, stride=2, padding=1)


def halve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_halve` for a 3×3 kernel and even sizes."""
    return halving_conv(x, jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))))


def plain_double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3×3 transposed convolution of stride 2."""
    return jax.lax.conv_transpose(x, kernel, (2, 2), [(1, 2)] * 2)


def double(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_double`: each of the four output positions has a 2×2 kernel over the small map."""
    inputs, outputs = kernel.shape[2:]
    taps = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(2, 2, 2, 2, inputs, outputs)
    merged = taps[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, -1)
    return depth_to_space(conv(jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))), merged), 2)


def _level(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return conv(pad(x, len(kernel) // 2, "reflect"), kernel)


@register_translator("cyclegan")
class ResNetGenerator(nn.Module):
    """It has no bias before a norm, which would remove it."""

    width: int = 64
    blocks: int = 9
    multiple = 4

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        def layer(
            name: str, form: Callable[..., jax.Array], x: jax.Array, width: int, size: int = 3
        ) -> jax.Array:
            return form(x, self.param(name, nn.initializers.normal(0.02), (size, size, x.shape[-1], width)))

        x = nn.relu(instance_norm(layer("first", _level, images, self.width, 7)))
        for times in (2, 4):
            x = nn.relu(instance_norm(layer(f"down{times}", halve, x, times * self.width)))
        for block in range(self.blocks):
            y = nn.relu(instance_norm(layer(f"block{block}a", _level, x, 4 * self.width)))
            x += instance_norm(layer(f"block{block}b", _level, y, 4 * self.width))
        for times in (2, 1):
            x = nn.relu(instance_norm(layer(f"up{times}", double, x, times * self.width)))
        return jnp.tanh(layer("last", _level, x, 3, 7) + self.param("bias", nn.initializers.zeros, (3,)))
