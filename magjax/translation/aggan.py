"""AGGAN's objective and critic.

After `attention.epochs`, attention is frozen, and the critics see only attended pixels and lose their norm.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from forensics_core.config import require
from forensics_core.nn import Tree
from forensics_core.training import loop
from forensics_core.training.state import Arrays, Losses, TrainState
from magjax.networks.layers import Layer
from magjax.training.data import Data
from magjax.translation.two_way import Run, TwoWay, Way


class AttendingCritic(nn.Module):
    """A 70×70 PatchGAN with a norm on its first layer too."""

    width: int = 64
    threshold: float = 0.1

    @nn.compact
    def __call__(self, shown: jax.Array, late: jax.Array | bool = False) -> jax.Array:
        """`shown` is (N, H, W, 4): pictures with their attention, which so stay together in the pool."""
        x = jnp.where(late & (shown[..., 3:] < self.threshold), 0, shown[..., :3])
        for depth, form in enumerate(("down", "down", "down", "level")):
            x = Layer(form, self.width * 2**depth, norm=False, name=f"conv{depth}")(x)
            norm = nn.InstanceNorm(1e-5, use_fast_variance=False, name=f"norm{depth}")
            x = nn.leaky_relu(jnp.where(late, x, norm(x)), 0.2)
        return Layer("level", 1, norm=False, name="conv4")(x)


class Aggan(TwoWay):
    recipe = "aggan"
    keys = ("attention.epochs", "attention.threshold")
    channels = 4

    @classmethod
    def task(cls, config: ConfigDict, open_data: Callable[[], Data]) -> loop.Task:
        if "attention" in config:
            require(config, "attention.threshold", config.attention.threshold < 1, "under 1")
        return super().task(config, open_data)

    @property
    def critic(self) -> nn.Module:
        return AttendingCritic(self.config.discriminator.width, self.config.attention.threshold)

    def one_way(self, there: Run, back: Run, source: jax.Array, target: jax.Array) -> Way:
        fake, attention = there(source, "paint")
        real = jnp.concatenate([target, back(target, "attend")], -1)
        return {"cycle": abs(back(fake) - source).mean()}, jnp.concatenate([fake, attention], -1), real

    def judge(self, params: Tree, shown: jax.Array, step: jax.Array) -> Any:
        return self.critic.apply({"params": params}, shown, self._is_late(step))

    def step(
        self, state: TrainState, frozen: Tree, batch: Arrays, axis_name: str | None
    ) -> tuple[TrainState, Losses]:
        """Frozen weights are put back, since with no gradient Adam's momentum would still move them."""
        after, losses = super().step(state, frozen, batch, axis_name)
        late, params = self._is_late(state.step), dict(after.params)
        for name in "to_retro", "to_modern":
            both = (each.params[name]["attention"] for each in (state, after))
            params[name] |= {"attention": jax.tree.map(lambda old, new: jnp.where(late, old, new), *both)}
        return after._replace(params=params), losses

    def _is_late(self, step: jax.Array) -> jax.Array:
        return step >= self.config.attention.epochs * self.epoch / self.config.batch_size
