"""AGGAN's translator (Mejjati et al. 2018): a ResNet generator that paints where its attention says."""

from typing import Any

import flax.linen as nn
import jax

from magjax.translation.layers import Convolutions, halve, halve_reflected, level
from magjax.translation.translators import register_translator
from magjax.translation.translators.cyclegan import ResNetGenerator


class Attention(Convolutions):
    width: int

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """(N, H, W, 1) in [0, 1].

        The authors' code doubles the map before each of two 1×1 convolutions. Enlarging last is the same.
        """
        x = self.stage("first", halve_reflected, images, self.width, 7)
        x = nn.relu(self.residual(self.stage("down", halve, x, 2 * self.width), 1))
        for times in (2, 1):
            x = self.stage(f"up{times}", level, x, times * self.width, 1)
        return nn.sigmoid(self.layer("last", level, x, 1, 1, bias="bias")).repeat(4, axis=1).repeat(4, axis=2)


@register_translator("aggan")
class AttentionGuided(nn.Module):
    width: int = 32
    blocks: int = 9
    multiple = 4

    def setup(self) -> None:
        self.generator, self.attention = ResNetGenerator(self.width, self.blocks), Attention(self.width)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.paint(images)[0]

    def paint(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """a·G(x) + (1 − a)·x, and a."""
        attention = self.attention(images)
        return attention * self.generator(images) + (1 - attention) * images, attention

    def attend(self, images: jax.Array) -> jax.Array:
        return self.attention(images)

    @staticmethod
    def build_task(*arguments: Any) -> Any:
        from magjax.translation.aggan import Aggan  # translating need not wait for Orbax

        return Aggan.task(*arguments)
