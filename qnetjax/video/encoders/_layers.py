"""Layers that several encoders share. Their convolutions go through the fast ones of two dimensions."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.convolution import conv, halving_conv
from forensics_core.nn.precision import product


def batch_norm(x: jax.Array, train: bool, epsilon: float, name: str) -> jax.Array:
    return nn.BatchNorm(not train, momentum=0.9, epsilon=epsilon, name=name)(x)


def odd_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Of stride 2, with its windows centred on the pixels 1, 3, 5 and so on."""
    height, width = x.shape[1:3]
    shifted = jnp.pad(x, ((0, 0), (1, 1 - height % 2), (1, 1 - width % 2), (0, 0)))
    return halving_conv(shifted, kernel)[:, 1:, 1:]


class Conv3d(nn.Module):
    """Of clips (N, T, H, W, C), padded as TensorFlow's SAME. A stride of 2 needs an even height and width."""

    width: int
    size: int = 3
    stride: int = 1
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param(
            "kernel", nn.initializers.he_normal(), (*[self.size] * 3, x.shape[-1], self.width)
        )
        y = product(x, kernel[0, 0, 0]) if self.size == 1 else self._over_frames(x, kernel)
        return y + self.param("bias", nn.initializers.zeros, (self.width,)) if self.use_bias else y

    def _over_frames(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """The frames of a window, stacked as channels, make it a convolution of pictures."""
        (pads,) = jax.lax.padtype_to_pads(x.shape[1:2], [self.size], [self.stride], "SAME")
        x = jnp.pad(x, ((0, 0), pads, (0, 0), (0, 0), (0, 0)))
        reach = x.shape[1] - self.size + 1
        stacked = jnp.concatenate([x[:, t : t + reach : self.stride] for t in range(self.size)], -1)
        pictures, flat = stacked.reshape(-1, *stacked.shape[2:]), jnp.concatenate(list(kernel), 2)
        y = conv(pictures, flat, self.size // 2) if self.stride == 1 else odd_conv(pictures, flat)
        return y.reshape(len(x), -1, *y.shape[1:])
