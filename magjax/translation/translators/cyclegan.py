"""CycleGAN's ResNet generator (Zhu et al. 2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from magjax.translation.layers import Convolutions, double, halve, level
from magjax.translation.translators import register_translator


@register_translator("cyclegan")
class ResNetGenerator(Convolutions):
    width: int = 64
    blocks: int = 9
    multiple = 4

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = self.stage("first", level, images, self.width, 7)
        for times in (2, 4):
            x = self.stage(f"down{times}", halve, x, times * self.width)
        x = self.residual(x, self.blocks)
        for times in (2, 1):
            x = self.stage(f"up{times}", double, x, times * self.width)
        return jnp.tanh(self.layer("last", level, x, 3, 7, bias="bias"))
