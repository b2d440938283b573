"""The paper's detector: short-term and long-term aggregation, then attention over tracks."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from qnetjax.video.aggregators import Logits, register_aggregator
from qnetjax.video.aggregators._base import NEVER, Aggregator

PARTS = ("short_term", "long_term", "attention")
_DILATIONS = (1, 2, 4)


class ShortTerm(nn.Module):
    """One of F1, F2 and F3."""

    width: int
    dilation: int

    @nn.compact
    def __call__(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        x = nn.relu(nn.LayerNorm()(nn.Dense(self.width)(nn.relu(nn.LayerNorm()(x)))))
        x = nn.Conv(self.width, (3,), kernel_dilation=self.dilation)(jnp.where(seen[..., None], x, 0))
        return nn.Dense(self.width)(nn.LayerNorm()(x))


def long_term(s: jax.Array, seen: jax.Array) -> jax.Array:
    """L = S·softmax(SᵀS / √D) + S, for S of (K, T, D)."""
    likeness = s @ s.swapaxes(1, 2) / s.shape[-1] ** 0.5
    return jax.nn.softmax(jnp.where(seen[:, None], likeness, NEVER)) @ s + s


@register_aggregator("paper")
class Paper(Aggregator):
    over_windows: str = "mean"  # "max" carries the maximum over time through a whole track
    without: str = ""  # one of PARTS, for an ablation
    averages = False

    def setup(self) -> None:
        super().setup()
        self.short_term = [ShortTerm(self.width, dilation) for dilation in _DILATIONS]
        self.projection = nn.Dense(self.width)  # in their place, if they are left out

    def densely_joined(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """S = F3([X, H1, H2]), where H1 = F1(X) and H2 = F2([X, H1])."""
        for block in self.short_term:
            s = block(x, seen)
            x = jnp.concatenate([x, s], axis=-1)
        return s

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """From X, (K, T, D), to a vector Y for each track."""
        s = self.projection(x) if self.without == "short_term" else self.densely_joined(x, seen)
        y = jnp.where(seen[..., None], s if self.without == "long_term" else long_term(s, seen), NEVER).max(1)
        return jnp.where(seen.any(1)[:, None], y, 0)

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        a = present / present.sum() if self.without == "attention" else self.attend(y, present)
        return Logits(self.logit(a @ y), self.logit(y), a)
