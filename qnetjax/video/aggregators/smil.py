"""After S-MIL (Li et al. 2020): the tracks' logits, summed by attention."""

import jax

from qnetjax.video.aggregators import Logits, register_aggregator
from qnetjax.video.aggregators._base import Aggregator


@register_aggregator("smil")
class Smil(Aggregator):
    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        tracks, a = self.logit(y), self.attend(y, present)
        return Logits(a @ tracks, tracks, a)
