"""From each track's features to a verdict on the video. `seen`, (K, T), is false for padding."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

KINDS = ("paper", "smil", "plain")
_DILATIONS = (1, 2, 4)
_NEVER = -1e9  # not −∞, which would make the gradients of an empty track NaN


class Logits(NamedTuple):
    """Logits are of "swapped"."""

    video: jax.Array  # ()
    tracks: jax.Array  # (K,)
    attention: jax.Array  # (K,), summing to 1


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
    return jax.nn.softmax(jnp.where(seen[:, None], likeness, _NEVER)) @ s + s


class Aggregator(nn.Module):
    """`paper` is the paper's detector. The other two take the mean over frames.

    `smil` then sums the tracks' logits by attention, and `plain` takes the highest.
    """

    kind: str
    width: int

    def setup(self) -> None:
        self.short_term = [ShortTerm(self.width, dilation) for dilation in _DILATIONS]
        self.attention = nn.Sequential(
            [nn.Dense(self.width, use_bias=False), jnp.tanh, nn.Dense(1, use_bias=False)]
        )
        self.classifier = nn.Dense(2, kernel_init=nn.initializers.normal(0.01))

    def __call__(self, x: jax.Array, seen: jax.Array) -> Logits:
        return self.decide(self.pool(x, seen), seen.any(1))

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """From X, (K, T, D), to a vector Y for each track."""
        if self.kind != "paper":
            return jnp.where(seen[..., None], x, 0).sum(1) / jnp.maximum(seen.sum(1, keepdims=True), 1)
        for block in self.short_term:
            s = block(x, seen)
            x = jnp.concatenate([x, s], axis=-1)
        y = jnp.where(seen[..., None], long_term(s, seen), _NEVER).max(1)
        return jnp.where(seen.any(1)[:, None], y, 0)

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        tracks = self._logit(y)
        if self.kind == "plain":
            logits = jnp.where(present, tracks, _NEVER)
            return Logits(logits.max(), tracks, jax.nn.softmax(logits))
        a = jax.nn.softmax(jnp.where(present, self.attention(y)[:, 0], _NEVER))
        return Logits(self._logit(a @ y) if self.kind == "paper" else a @ tracks, tracks, a)

    def _logit(self, y: jax.Array) -> jax.Array:
        two_way = self.classifier(y)
        return two_way[..., 1] - two_way[..., 0]


def build_aggregator(settings: Mapping[str, Any]) -> Aggregator:
    return Aggregator(settings["kind"], settings["width"])
