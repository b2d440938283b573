"""UNIT's translator (Liu et al. 2017): one domain's encoder, and the other's decoder."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from magjax.translation.layers import Convolutions, halve_reflected, level
from magjax.translation.translators import register_translator


class _Half(Convolutions):
    width: int
    blocks: int

    @nn.nowrap
    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return nn.initializers.variance_scaling(2, "fan_in", "normal")(key, shape)


class Encoder(_Half):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = self.stage("first", level, images, self.width, 7)
        for times in (2, 4):
            x = self.stage(f"down{times}", halve_reflected, x, times * self.width, 4)
        return self.residual(x, self.blocks)


class Decoder(_Half):
    @nn.compact
    def __call__(self, latent: jax.Array) -> jax.Array:
        x = self.residual(latent, self.blocks)
        for times in (2, 1):
            name, x = f"up{times}", x.repeat(2, axis=1).repeat(2, axis=2)
            norm = nn.LayerNorm(
                1e-10, scale_init=nn.initializers.uniform(1), reduction_axes=(1, 2, 3), name=f"{name}_norm"
            )
            x = nn.relu(norm(self.layer(name, level, x, times * self.width, 5, bias=f"{name}_bias")))
        return jnp.tanh(self.layer("last", level, x, 3, 7, bias="bias"))


@register_translator("unit")
class UnitTranslator(nn.Module):
    width: int = 64
    blocks: int = 4
    multiple = 4

    def setup(self) -> None:
        self.encoder, self.decoder = Encoder(self.width, self.blocks), Decoder(self.width, self.blocks)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.decoder(self.encoder(images))

    def encode(self, images: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The latent's mean, and a sample of unit variance about it: (N, H/4, W/4, 4·width)."""
        mean = self.encoder(images)
        return mean, mean + jax.vmap(lambda key: jax.random.normal(key, mean.shape[1:]))(keys)

    def decode(self, latent: jax.Array) -> jax.Array:
        return self.decoder(latent)

    @staticmethod
    def build_task(*arguments: Any) -> Any:
        from magjax.translation.unit import Unit  # translating need not wait for Orbax

        return Unit.task(*arguments)
