"""The loss terms of MAG, and the authors' weights for them.

An annotation is (N, H, W, 2 + K): the splice mask, the splice edge and K object classes. Its targets are +1
inside a region and −1 outside. `raw` is the annotator's output before its tanh.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

Terms = dict[str, jax.Array]  # Each loss term is under its name, without its weight.


class Labels(NamedTuple):
    """The true annotation of a batch of images.

    That a map without labels carries no loss, and is hidden from D_A, is our choice.
    """

    maps: jax.Array  # (N, H, W, 2 + K) of ±1
    known: jax.Array  # (N, 2 + K): 1 for a map that has labels, and 0 for one that has none

    @classmethod
    def of(
        cls, mask: jax.Array, edge: jax.Array, classes: jax.Array, has_classes: jax.Array, num_classes: int
    ) -> Self:
        """Builds the labels from arrays of (N, H, W).

        `mask` and `edge` hold 0 and 1. `classes` holds 0 for no object, and k for the k-th class; the authors
        set it to 0 inside the splice. `has_classes`, (N,), is 0 for an image whose objects are not labelled.
        """
        splice = jnp.stack([mask, edge], axis=-1)
        objects = classes[..., None] == jnp.arange(1, num_classes + 1)
        known = jnp.where(jnp.arange(2 + num_classes) < 2, 1.0, has_classes[:, None])
        return cls(2.0 * jnp.concatenate([splice, objects], axis=-1) - 1, known)

    def zero_unknown(self, maps: jax.Array) -> jax.Array:
        """Sets those of (N, H, W, 2 + K) maps to 0 for which there are no labels."""
        return maps * self.known[:, None, None]


def balanced_mean(errors: jax.Array, targets: jax.Array) -> jax.Array:
    """Adds the mean error of a map's positive pixels to that of its negative ones. An empty side counts 0."""

    def mean_over(side: jax.Array) -> jax.Array:
        return (errors * side).sum((1, 2)) / jnp.maximum(side.sum((1, 2)), 1)

    return mean_over(targets > 0) + mean_over(targets <= 0)


def balanced_l1(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the balanced L1 loss of each image and map, (N, C). Balancing within an image is our choice."""
    return balanced_mean(jnp.abs(jnp.tanh(raw) - targets), targets)


def semantic_loss(raw: jax.Array, labels: Labels) -> jax.Array:
    """Returns the L1 distance of the class maps from their labels. An image without any counts as 0."""
    return labels.zero_unknown(jnp.abs(jnp.tanh(raw) - labels.maps))[..., 2:].mean()


def generator_loss(fake_logits: jax.Array) -> jax.Array:
    """Returns the non-saturating GAN loss: the cross-entropy of calling the fakes real."""
    return jax.nn.softplus(-fake_logits).mean()


def discriminator_loss(real_logits: jax.Array, fake_logits: jax.Array) -> jax.Array:
    """Returns the mean of a discriminator's cross-entropies on real and on fake inputs."""
    return (jax.nn.softplus(-real_logits).mean() + jax.nn.softplus(fake_logits).mean()) / 2


@dataclass(frozen=True)
class MagLoss:
    """The weight of each term, and the terms that are built from the functions above.

    The defaults are the authors'. Where their figure and code differ, we follow the figure: their script
    sets `reconstruction` to 1 and `on_retouched` to 0, and their code gives `fool_image_critic` the weight 0
    and `fool_annotation_critic` no gradient. A weight of 0 switches its term off.

    The terms are methods so that a subclass can change them, or add others.
    """

    # These weigh the maps within L_bal.
    mask: float = 0.6
    edge: float = 0.24
    each_class: float = 0.24

    # These train the annotator, G_A.
    on_spliced: float = 1.0  # L_bal of G_A(A)
    on_retouched: float = 1.0  # L_bal of G_A(B̂), with A's labels
    on_authentic: float = 1.0  # L_bal of G_A(B), with an empty mask
    fool_annotation_critic: float = 1.0  # D_A should take G_A's annotations for the truth.

    # These train the retoucher, G_R.
    fool_annotator: float = 10.0  # G_A should find no splice in B̂.
    semantic: float = 10.0  # G_A should still find A's objects in B̂.
    reconstruction: float = 10.0  # B̂ should stay close to A.
    fool_image_critic: float = 0.1  # D_R should take B̂ for an authentic image.

    # Each discriminator has one term.
    annotation_critic: float = 1.0
    image_critic: float = 1.0

    def annotation_loss(self, raw: jax.Array, labels: Labels) -> jax.Array:
        """Returns L_bal, the weighted sum of the losses of the maps that have labels."""
        weights = jnp.array([self.mask, self.edge] + [self.each_class] * (raw.shape[-1] - 2))
        return (self.map_loss(raw, labels.maps) * labels.known * weights).sum(1).mean()

    def map_loss(self, raw: jax.Array, targets: jax.Array) -> jax.Array:
        """Returns the loss of each image and map, (N, 2 + K)."""
        return balanced_l1(raw, targets)

    def hiding_loss(self, raw: jax.Array) -> jax.Array:
        """Returns the mean distance of the mask and the edge from −1, which means "authentic"."""
        return (jnp.tanh(raw[..., :2]) + 1).mean()

    def image_terms(self, b_hat: jax.Array, a: jax.Array, b: jax.Array | None) -> Terms:
        """Returns the terms that compare B̂ with A or B directly. The paper has one, and it is with A."""
        return {"reconstruction": jnp.abs(b_hat - a).mean()}

    def total(self, terms: Terms) -> jax.Array:
        """Returns the weighted sum of the terms."""
        return jnp.array([getattr(self, name) * value for name, value in terms.items()]).sum()
