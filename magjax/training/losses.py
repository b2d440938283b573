"""MAG's losses. Maps are (N, H, W, C), targets are ±1, and `raw` is a generator's output before its tanh.

The supervised losses give (N, C): a value for each image and map.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

# Luma, and the differences of colour, enlarged: a cast of a few levels is plain to see.
_AXES = np.array([[0.299, 0.587, 0.114], [2, 0, -2], [-2, 4, -2]], np.float32)
_CELLS = 12  # along each side
_FLAT = 1e-3  # a variance under which a window has no structure to keep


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


def image_cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Of "has a splice", (N,), from masks (N, H, W). A loss on pixels hardly minds a small false alarm.

    An image's logit is a soft maximum over cells of about a hundredth of it, as its score will be.
    """
    n, height, width = raw.shape
    rows, columns = height // _CELLS, width // _CELLS
    cells = raw[:, : rows * _CELLS, : columns * _CELLS].reshape(n, _CELLS, rows, _CELLS, columns)
    logits = 2 * cells.mean((2, 4)).reshape(n, -1)
    return jax.nn.softplus(-targets.max((1, 2)) * (jax.nn.softmax(logits) * logits).sum(1))


SUPERVISED = {loss.__name__: loss for loss in (balanced_l1, balanced_cross_entropy, cross_entropy_dice)}


# How far mask and edge are from "authentic". The paper's L1 loses its gradient once the annotator is sure.
HIDING: dict[str, Callable[[jax.Array], jax.Array]] = {
    "l1": lambda raw: (jnp.tanh(raw) + 1).mean(),
    "cross_entropy": lambda raw: jax.nn.softplus(2 * raw).mean(),
}


def structure(first: jax.Array, second: jax.Array) -> jax.Array:
    """1 less the correlation of two pictures' brightness in 5×5 windows, which no change of tone moves."""
    x, y = (images @ _AXES[0] for images in (first, second))
    mean_x, mean_y = _window_means(x), _window_means(y)
    variances = (_window_means(x * x) - mean_x**2 + _FLAT) * (_window_means(y * y) - mean_y**2 + _FLAT)
    return 1 - ((_window_means(x * y) - mean_x * mean_y + _FLAT) / jnp.sqrt(variances)).mean()


def palette(first: jax.Array, second: jax.Array) -> jax.Array:
    """How far two pictures' means and deviations are apart, in brightness and in both axes of colour."""
    x, y = (images @ _AXES.T for images in (first, second))
    spread_x, spread_y = (jnp.sqrt(z.var((1, 2)) + 1e-6) for z in (x, y))
    return (abs(x.mean((1, 2)) - y.mean((1, 2))) + abs(spread_x - spread_y)).mean()


def _window_means(x: jax.Array) -> jax.Array:
    rows = jnp.asarray(sum(x[:, i : x.shape[1] - 4 + i] for i in range(5)))
    return jnp.asarray(sum(rows[:, :, i : x.shape[2] - 4 + i] for i in range(5))) / 25


def looks_real(logits: jax.Array) -> jax.Array:
    """Sigmoid cross-entropy against "real". On fakes it is the generator's non-saturating loss."""
    return jax.nn.softplus(-logits).mean()


def tells_apart(real: jax.Array, fake: jax.Array) -> jax.Array:
    """A discriminator's loss."""
    return (looks_real(real) + looks_real(-fake)) / 2
