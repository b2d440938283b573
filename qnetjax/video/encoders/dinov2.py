"""Our own encoder: frozen DINOv2 with adapters."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.backbones.dinov2 import PATCH, Dinov2
from forensics_core.nn.backbones.dinov2_weights import Adapted
from qnetjax.video.encoders import register_encoder


@register_encoder("dinov2")
class Encoder(Adapted):
    blocks: int = 0  # after which it is cut; 0 keeps it whole
    multiple = PATCH

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        last = min(self.blocks or 12, 12)
        taps = Dinov2((*(tap for tap in (4, 9) if tap < last), last), self.rank, name="dinov2")(faces)
        # Scaled so that a linear layer on them does not overshoot at the adapters' learning rate.
        return 0.2 * jnp.concatenate([part for x in taps for part in _summary(x)], -1)


def _summary(tokens: jax.Array) -> tuple[jax.Array, ...]:
    """The class token, the patches' mean, and how the face in the middle differs from that mean.

    A swap is a face that does not match its surroundings, which a mean over all patches hides.
    """
    side = math.isqrt(tokens.shape[1] - 1)
    patches = tokens[:, 1:].reshape(len(tokens), side, side, -1)
    face, whole = patches[:, side // 4 : side - side // 8, side // 4 : side - side // 4], patches.mean((1, 2))
    return tokens[:, 0] / 2, whole / 2, 2 * (face.mean((1, 2)) - whole)
