"""The layers of U-Net-UC and the PatchGAN, each in its plain and its rewritten form."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.convolution import conv, depth_to_space, halving_conv, pad, plain_conv

NORMS = {"instance": (1, 2), "layer": (3,)}  # the axes of their statistics
_SMALLEST_REWRITTEN = 16  # under this input size, summing the taps costs more than it saves


def plain_down(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return plain_conv(x, kernel, stride=2, padding=1)


def plain_up(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Nearest ×2, reflection pad 1, 3×3 convolution."""
    return plain_conv(_doubled(x), kernel)


def up(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_up` in 4/9 of the arithmetic.

    A 3×3 window of the doubled map covers only 2×2 pixels of the small one. So each of the four output
    positions has a 2×2 kernel of summed taps, and reflecting the doubled map repeats the small one's edge.
    """
    if min(x.shape[1:3]) < _SMALLEST_REWRITTEN:
        return conv(_doubled(x), kernel)

    def merge(taps: jax.Array) -> jax.Array:
        """(3, ..., O) to (2 taps, ..., 2 positions, O)."""
        first, second = jnp.stack([taps[0] + taps[1], taps[2]]), jnp.stack([taps[0], taps[1] + taps[2]])
        return jnp.stack([first, second], axis=-2)

    merged = merge(merge(kernel).swapaxes(0, 1)).swapaxes(0, 1)
    y = conv(pad(x, 1, "edge"), merged.reshape(2, 2, x.shape[-1], -1))
    return depth_to_space(y, 2)[:, 1:-1, 1:-1]


def _doubled(x: jax.Array) -> jax.Array:
    return pad(x.repeat(2, axis=1).repeat(2, axis=2), 1, "reflect")


_FORMS = {  # kernel size, plain form, rewritten form
    "down": (4, plain_down, halving_conv),
    "up": (3, plain_up, up),
    "level": (4, lambda x, kernel: plain_conv(x, kernel, padding=1), lambda x, kernel: conv(x, kernel, 1)),
}


class Layer(nn.Module):
    """A convolution and, with `norm`, a norm, whose shift then stands in for the bias."""

    form: str
    width: int
    norm: bool
    plain: bool = False
    statistics: str = "instance"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        size, plain, rewritten = _FORMS[self.form]
        kernel = self.param("kernel", nn.initializers.normal(0.02), (size, size, x.shape[-1], self.width))
        y = (plain if self.plain else rewritten)(x, kernel)
        if self.norm:
            y = standardised(y, NORMS[self.statistics]) * self.param(
                "scale", nn.initializers.ones, (self.width,)
            )
        return y + self.param("bias", nn.initializers.zeros, (self.width,))


def standardised(x: jax.Array, axes: tuple[int, ...] = (1, 2)) -> jax.Array:
    centred = x - x.mean(axes, jnp.promote_types(x.dtype, jnp.float32), keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + 1e-5)
