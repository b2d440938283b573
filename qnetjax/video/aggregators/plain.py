"""The mean over frames, and the highest of the tracks."""

import jax

from qnetjax.video.aggregators import Logits, register_aggregator
from qnetjax.video.aggregators._base import Aggregator, highest


@register_aggregator("plain")
class Plain(Aggregator):
    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        return highest(self.logit(y), present)
