"""The layers that the built-in aggregators share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from qnetjax.video.aggregators import Logits

NEVER = -1e9  # not −∞, which would make the gradients of an empty track NaN


def mean_over_frames(x: jax.Array, seen: jax.Array) -> jax.Array:
    return jnp.where(seen[..., None], x, 0).sum(1) / jnp.maximum(seen.sum(1, keepdims=True), 1)


def highest(tracks: jax.Array, present: jax.Array) -> Logits:
    """A video has the logit of its highest track."""
    logits = jnp.where(present, tracks, NEVER)
    return Logits(logits.max(), tracks, jax.nn.softmax(logits))


class Aggregator(nn.Module):
    """Pools by the mean over frames."""

    width: int
    averages = True

    def setup(self) -> None:
        self.attention = nn.Sequential(
            [nn.Dense(self.width, use_bias=False), jnp.tanh, nn.Dense(1, use_bias=False)]
        )
        self.classifier = nn.Dense(2, kernel_init=nn.initializers.normal(0.01))

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        return mean_over_frames(x, seen)

    def attend(self, y: jax.Array, present: jax.Array) -> jax.Array:
        return jax.nn.softmax(jnp.where(present, self.attention(y)[:, 0], NEVER))

    def logit(self, y: jax.Array) -> jax.Array:
        two_way = self.classifier(y)
        return two_way[..., 1] - two_way[..., 0]
