"""The 70×70 PatchGAN, which is both discriminators."""

import flax.linen as nn
import jax

from forensics_core.nn.precision import narrow
from magjax.networks.layers import Layer


class PatchGan(nn.Module):
    width: int = 64
    plain: bool = False
    norm: str = "instance"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """From (N, H, W, C) to patch logits, (N, H/8 − 2, W/8 − 2, 1)."""
        for depth, form in enumerate(("down", "down", "down", "level")):
            layer = Layer(form, self.width * 2**depth, depth > 0, self.plain, self.norm, name=f"conv{depth}")
            x = nn.leaky_relu(narrow(layer(x)), 0.2)
        return Layer("level", 1, norm=False, plain=self.plain, name="conv4")(x)
