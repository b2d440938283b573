"""Q-Net, which scores how convincing a synthetic face is.

It is from Zhou, Wang, Liang and Shen, "Face Forensics in the Wild", CVPR 2021 (supplement, section 1).

Q-Net needs no human label. A generator's faces improve as it trains, so a face that was sampled at iteration
n of N is labelled 0.9·n/N, and its generator is its domain. A domain head tries to name that generator, and
gradient reversal makes the backbone hinder it. So the score comes to rest on what all generators share.

    face → backbone → q → score head → quality
                      └─→ reverse_gradient → domain head → domain logits

The paper trains it with SGD at 1e-4 and momentum 0.9, on batches of 128 faces of 224×224 pixels, and then
drops faces that score under 0.6. "Our choice" marks what we decided where our sources are silent.

This file imports nothing of the project, so it can be copied into another. The loss of a batch is:

    prediction = QNet(backbone).apply({"params": params}, faces, alpha_schedule(step / total_steps))
    loss, terms = qnet_loss(prediction, labels, domains)
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp


@jax.custom_vjp
def reverse_gradient(x: jax.Array, alpha: jax.Array | float) -> jax.Array:
    """Returns `x` as it is, and multiplies the gradient that flows back through it by −α."""
    return x


reverse_gradient.defvjp(
    fwd=lambda x, alpha: (x, alpha),
    bwd=lambda alpha, gradient: (-alpha * gradient, None),
)


def alpha_schedule(t: jax.Array | float) -> jax.Array:
    """Returns α, which rises from 0 to nearly 1 with `t`, the share of training done (equation 1).

    The paper counts `t` in epochs. Counting it in steps, as above, is our choice.
    """
    return 2 / (1 + jnp.exp(-10 * t)) - 1


class Prediction(NamedTuple):
    """What Q-Net says of N faces."""

    quality: jax.Array  # (N,), from 0 to 1
    domain_logits: jax.Array  # (N, domains)
    q: jax.Array  # (N, D), the backbone's features


class Head(nn.Module):
    """Three fully connected layers: q → FC(width) → FC(width) → FC(outputs). The ReLUs are our choice."""

    width: int
    outputs: int

    @nn.compact
    def __call__(self, q: jax.Array) -> jax.Array:
        x = nn.relu(nn.Dense(self.width, name="fc1")(q))
        x = nn.relu(nn.Dense(self.width, name="fc2")(x))
        return nn.Dense(self.outputs, name="fc3")(x)


class QNet(nn.Module):
    """A backbone with a score head, and a domain head that reads it through gradient reversal.

    `backbone` turns N faces into q, (N, D). It is a Flax module, or a function that applies Flax layers.
    The paper's is VGG16, with D = 512.
    """

    backbone: Callable[[jax.Array], jax.Array]
    domains: int = 3  # The paper's are StyleGAN, StyleGAN2 and PGGAN.
    head_width: int = 1024

    @nn.compact
    def __call__(self, faces: jax.Array, alpha: jax.Array | float = 0.0) -> Prediction:
        """Scores a batch of faces. `alpha` changes only the gradient, so it is needed only in training."""
        q = self.backbone(faces)
        score_logits = Head(self.head_width, 2, name="score")(q)
        domain_logits = Head(self.head_width, self.domains, name="domain")(reverse_gradient(q, alpha))
        # The paper's score head has two outputs. Reading one score from them by a softmax is our choice.
        quality = jax.nn.softmax(score_logits)[:, 1]
        return Prediction(quality, domain_logits, q)


def qnet_loss(
    prediction: Prediction, labels: jax.Array, domains: jax.Array, domain_weight: float = 1.0
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Returns the loss, and its two terms by name: L1 on the score, and cross-entropy on the domain.

    Both forms are our choice. `labels`, (N,), are the faces' 0.9·n/N. `domains`, (N,), are the numbers of
    their generators, and a face of domain −1 adds nothing to the domain term. Minimise the loss for all
    parameters alike, since the reversal already turns the domain term against the backbone.
    """
    score = jnp.abs(prediction.quality - labels).mean()
    one_hot = jax.nn.one_hot(domains, prediction.domain_logits.shape[-1])
    domain = -(one_hot * jax.nn.log_softmax(prediction.domain_logits)).sum(-1).mean()
    return score + domain_weight * domain, {"score": score, "domain": domain}
