"""CycleGAN's objective, which also trains users' translators."""

import flax.linen as nn
import jax

from forensics_core.nn import networks
from magjax.networks.patchgan import PatchGan
from magjax.translation.two_way import Run, TwoWay, Way


class CycleGan(TwoWay):
    recipe = "cyclegan"
    keys = ("loss.identity", "pool_size")

    @property
    def critic(self) -> nn.Module:
        return networks.build(PatchGan, self.config.discriminator)

    def one_way(self, there: Run, back: Run, source: jax.Array, target: jax.Array) -> Way:
        fake = there(source)
        terms = {"cycle": abs(back(fake) - source).mean(), "identity": abs(there(target) - target).mean()}
        return terms, fake, target
