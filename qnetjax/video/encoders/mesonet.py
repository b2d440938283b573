"""Meso-4 (Afchar et al. 2018) up to its last layer. Each face is normed alone, not in its batch."""

import flax.linen as nn
import jax

from forensics_core.nn.layers import Conv, dropout
from qnetjax.video.encoders import register_encoder

_STAGES = ((8, 3, 2), (8, 5, 2), (16, 5, 2), (16, 5, 4))  # width, kernel, pool


class MesoNet(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, keys: jax.Array | None) -> jax.Array:
        for width, size, pool in _STAGES:
            x = nn.max_pool(nn.GroupNorm(1)(nn.relu(Conv(width, size)(x))), (pool, pool), (pool, pool))
        x = x.reshape(len(x), -1)
        x = nn.leaky_relu(nn.Dense(16)(x if keys is None else dropout(x, keys, 0.5, 0)), 0.1)
        return x if keys is None else dropout(x, keys, 0.5, 1)


@register_encoder("mesonet")
class Encoder(nn.Module):
    @nn.compact
    def __call__(self, faces: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        return MesoNet(name="mesonet")(faces, keys)
