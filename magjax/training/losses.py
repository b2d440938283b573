"""MAG's losses. Maps are (N, H, W, C), targets are ±1, and `raw` is a generator's output before its tanh.

The supervised losses give (N, C): a value for each image and map.
"""

import jax
import jax.numpy as jnp


def balanced(errors: jax.Array, targets: jax.Array) -> jax.Array:
    """The mean over positive pixels plus the mean over negative ones. An empty side counts 0."""
    positive, negative = (
        (errors * side).sum((1, 2)) / jnp.maximum(side.sum((1, 2)), 1) for side in (targets > 0, targets <= 0)
    )
    return positive + negative


def balanced_l1(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """The paper's loss."""
    return balanced(jnp.abs(jnp.tanh(raw) - targets), targets)


def probability(raw: jax.Array) -> jax.Array:
    """tanh(raw), moved to [0, 1]."""
    return jax.nn.sigmoid(2 * raw)


def _cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    return jax.nn.softplus(-2 * raw * targets)


def balanced_cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    return balanced(_cross_entropy(raw, targets), targets)


def cross_entropy_dice(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Mean cross-entropy plus soft Dice. An empty map has no Dice term: there it would be a constant 1."""
    predicted, true = probability(raw), targets > 0
    overlap, area = (predicted * true).sum((1, 2)), true.sum((1, 2))
    dice = 1 - 2 * overlap / jnp.maximum(predicted.sum((1, 2)) + area, 1)
    return _cross_entropy(raw, targets).mean((1, 2)) + jnp.where(area > 0, dice, 0)


SUPERVISED = {loss.__name__: loss for loss in (balanced_l1, balanced_cross_entropy, cross_entropy_dice)}


def looks_real(logits: jax.Array) -> jax.Array:
    """Sigmoid cross-entropy against "real". On fakes it is the generator's non-saturating loss."""
    return jax.nn.softplus(-logits).mean()


def tells_apart(real: jax.Array, fake: jax.Array) -> jax.Array:
    """A discriminator's loss."""
    return (looks_real(real) + looks_real(-fake)) / 2
