"""For features that are patches' logits: a track has the mean of their probabilities."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from qnetjax.video.aggregators import Logits, register_aggregator
from qnetjax.video.aggregators._base import highest, mean_over_frames


@register_aggregator("patches")
class Patches(nn.Module):
    averages = per_patch = True

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """To the probabilities of swapped and of real, since 1 less the first would lose its digits."""
        return mean_over_frames(jax.nn.sigmoid(jnp.stack([x, -x], -1)).mean(2), seen)

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        swapped, real = jnp.log(y + 1e-12).T
        return highest(swapped - real, present)
