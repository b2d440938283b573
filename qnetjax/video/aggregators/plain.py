"""The mean over frames, and the highest of the tracks."""

import jax
import jax.numpy as jnp

from qnetjax.video.aggregators import Logits, register_aggregator
from qnetjax.video.aggregators._base import NEVER, Aggregator


@register_aggregator("plain")
class Plain(Aggregator):
    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        tracks = self.logit(y)
        logits = jnp.where(present, tracks, NEVER)
        return Logits(logits.max(), tracks, jax.nn.softmax(logits))
