"""UNIT's objective and critic. A domain's VAE is the encoder that leaves it and the decoder that returns."""

import flax.linen as nn
import jax

from magjax.translation.layers import Convolutions, halve_reflected, level
from magjax.translation.two_way import Run, TwoWay, Way


class MultiScaleCritic(Convolutions):
    width: int = 64
    scales: int = 3

    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        """Patch scores for the images, (N, H/16, W/16, 1), and for each halving of them."""
        scores = []
        for scale in range(self.scales):
            x = images
            for depth in range(4):
                name = f"scale{scale}_conv{depth}"
                x = self.layer(name, halve_reflected, x, self.width * 2**depth, 4, bias=f"{name}_bias")
                x = nn.leaky_relu(x, 0.2)
            scores.append(self.layer(f"scale{scale}_last", level, x, 1, 1, bias=f"scale{scale}_bias"))
            images = nn.avg_pool(images, (3, 3), (2, 2), [(1, 1)] * 2, count_include_pad=False)
        return scores


class Unit(TwoWay):
    recipe = "unit"
    keys = ("loss.kl", "discriminator.scales")
    critic_weight = 1.0

    @property
    def critic(self) -> nn.Module:
        return MultiScaleCritic(self.config.discriminator.width, self.config.discriminator.scales)

    def one_way(self, there: Run, back: Run, source: jax.Array, target: jax.Array) -> Way:
        mean, latent = there(source, "encode")
        fake = there(latent, "decode")
        fake_mean, fake_latent = back(fake, "encode")
        terms = {
            "reconstruction": abs(back(latent, "decode") - source).mean(),
            "cycle": abs(back(fake_latent, "decode") - source).mean(),
            # With unit variance, the KL divergence from N(0, I) is the squared mean, up to a factor.
            "kl": (mean**2).mean(),
            "cycle_kl": (fake_mean**2).mean(),
        }
        return terms, fake, target
