"""Our additions to MAG's recipe, which let a small model learn in a short run. None of this is in the paper.

They reach the paper's step from outside: as a subclass of its loss, as another retoucher, and as other axes
for the norms. `configs/mag.py` leaves them all off.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core import networks
from forensics_core.layers import Tree, pad
from magjax.losses import Labels, MagLoss, Terms, balanced_l1, balanced_mean
from magjax.models import INSTANCE_NORM, PatchGan, Retoucher, UNet

# Layer norm keeps a picture's overall colour and strength of evidence, which instance norm removes.
NORMS = {"instance": INSTANCE_NORM, "layer": (3,)}
HIDING_LOSSES = ("l1", "cross_entropy")

# These are luma and two differences of colour, enlarged because a cast of a few levels is plain to see.
_COLOUR_AXES = np.array([[0.299, 0.587, 0.114], [2, 0, -2], [-2, 4, -2]], np.float32)
_CELLS = 12  # The image loss divides each side into this many cells.
_MIN_VARIANCE = 1e-3  # A window that is flatter than this has no structure to keep.
_MAX_COLOUR_SHIFT = 0.4
_OUTPUT_GAIN = 0.3  # With more, Adam saturates the guided retoucher before the annotator has learnt anything.


def probability(raw: jax.Array) -> jax.Array:
    """Returns tanh(raw), moved to [0, 1]."""
    return jax.nn.sigmoid(2 * raw)


def _cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    return jax.nn.softplus(-2 * raw * targets)


def balanced_cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Equals `balanced_l1` with cross-entropy as the error."""
    return balanced_mean(_cross_entropy(raw, targets), targets)


def cross_entropy_dice(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns mean cross-entropy plus soft Dice, (N, C). An empty map has no Dice term, which would be 1."""
    predicted, true = probability(raw), targets > 0
    overlap, area = (predicted * true).sum((1, 2)), true.sum((1, 2))
    dice = 1 - 2 * overlap / jnp.maximum(predicted.sum((1, 2)) + area, 1)
    return _cross_entropy(raw, targets).mean((1, 2)) + jnp.where(area > 0, dice, 0)


MAP_LOSSES = {loss.__name__: loss for loss in (balanced_l1, balanced_cross_entropy, cross_entropy_dice)}


def image_cross_entropy(raw: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the loss on whether an image has any splice, (N,), from masks of (N, H, W).

    A loss on pixels hardly minds a small false alarm. So an image's logit is a soft maximum over cells of
    about a hundredth of it, as its score will be.
    """
    n, height, width = raw.shape
    rows, columns = height // _CELLS, width // _CELLS
    cells = raw[:, : rows * _CELLS, : columns * _CELLS].reshape(n, _CELLS, rows, _CELLS, columns)
    logits = 2 * cells.mean((2, 4)).reshape(n, -1)
    return jax.nn.softplus(-targets.max((1, 2)) * (jax.nn.softmax(logits) * logits).sum(1))


def teacher_loss(raw: jax.Array, teachers: jax.Array) -> jax.Array:
    """Returns the mean Kullback-Leibler divergence from a teacher's mask and edge. Both are before a tanh."""
    own, theirs = 2 * raw[..., :2], 2 * teachers[..., :2]
    return (jax.nn.softplus(own) - jax.nn.softplus(theirs) - jax.nn.sigmoid(theirs) * (own - theirs)).mean()


def structure_loss(first: jax.Array, second: jax.Array) -> jax.Array:
    """Returns 1 minus the correlation of two images' brightness in 5×5 windows, which ignores their tone."""
    x, y = first @ _COLOUR_AXES[0], second @ _COLOUR_AXES[0]
    mean_x, mean_y = _window_means(x), _window_means(y)
    variance_x = _window_means(x * x) - mean_x**2 + _MIN_VARIANCE
    variance_y = _window_means(y * y) - mean_y**2 + _MIN_VARIANCE
    covariance = _window_means(x * y) - mean_x * mean_y + _MIN_VARIANCE
    return 1 - (covariance / jnp.sqrt(variance_x * variance_y)).mean()


def _window_means(x: jax.Array) -> jax.Array:
    rows = jnp.asarray(sum(x[:, i : x.shape[1] - 4 + i] for i in range(5)))
    return jnp.asarray(sum(rows[:, :, i : x.shape[2] - 4 + i] for i in range(5))) / 25


def palette_loss(first: jax.Array, second: jax.Array) -> jax.Array:
    """Returns the distance between two images' means and deviations of brightness and colour."""
    x, y = first @ _COLOUR_AXES.T, second @ _COLOUR_AXES.T
    spread_x, spread_y = (jnp.sqrt(z.var((1, 2)) + 1e-6) for z in (x, y))
    return (abs(x.mean((1, 2)) - y.mean((1, 2))) + abs(spread_x - spread_y)).mean()


@dataclass(frozen=True)
class ShortRunLoss(MagLoss):
    """Has a field for each key of a config's `loss` section. With its defaults it is the paper's loss."""

    supervised: str = "balanced_l1"  # one of MAP_LOSSES
    hiding: str = "l1"  # one of HIDING_LOSSES
    image: float = 0.0
    structure: float = 0.0
    palette: float = 0.0
    teacher: float = 1.0

    def annotation_loss(self, raw: jax.Array, labels: Labels) -> jax.Array:
        loss = super().annotation_loss(raw, labels)
        if self.image:
            loss += self.image * image_cross_entropy(raw[..., 0], labels.maps[..., 0]).mean()
        return loss

    def map_loss(self, raw: jax.Array, targets: jax.Array) -> jax.Array:
        return MAP_LOSSES[self.supervised](raw, targets)

    def hiding_loss(self, raw: jax.Array) -> jax.Array:
        """Unlike the paper's L1 of a tanh, cross-entropy keeps its gradient where the annotator is sure."""
        if self.hiding == "cross_entropy":
            return jax.nn.softplus(2 * raw[..., :2]).mean()
        return super().hiding_loss(raw)

    def image_terms(self, b_hat: jax.Array, a: jax.Array, b: jax.Array | None) -> Terms:
        terms = super().image_terms(b_hat, a, b)
        if self.structure:
            terms["structure"] = structure_loss(b_hat, a)
        if self.palette and b is not None:
            terms["palette"] = palette_loss(b_hat, b)
        return terms


class GuidedRetoucher(Retoucher):
    """A retoucher that is shown the splice, which the paper's does not find by itself in a short run.

    It has a forger's two tools: it shifts the splice's colours smoothly, and blurs its border where α says.
    So it cannot hide a splice under noise.
    """

    mask: jax.Array | None = None  # (N, H, W) of 0 and 1, which `with_mask` sets

    def __call__(  # type: ignore[override]
        self, images: jax.Array, keys: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        mask: Any = jnp.zeros(images.shape[:3]) if self.is_initializing() else self.mask
        mask = mask[..., None].astype(images.dtype)
        raw = UNet.__call__(self, jnp.concatenate([images, 2 * mask - 1], axis=-1), keys)
        shift = _MAX_COLOUR_SHIFT * _blur(_blur(jnp.tanh(_OUTPUT_GAIN * raw[..., :3])))
        recoloured = (images + mask * shift).clip(-1, 1)
        inside = _blur(mask)
        border = jnp.minimum(8 * inside * (1 - inside), 1)
        alpha = border * jax.nn.sigmoid(_OUTPUT_GAIN * raw[..., 3:])
        return alpha * _blur(recoloured) + (1 - alpha) * recoloured, alpha


def _blur(images: jax.Array) -> jax.Array:
    """Applies the binomial kernel of 5×5."""
    x = pad(images, 2, "edge")
    for _ in range(4):
        x = (x[:, 1:] + x[:, :-1]) / 2
        x = (x[:, :, 1:] + x[:, :, :-1]) / 2
    return x


def with_mask(retoucher: Any, mask: jax.Array) -> Any:
    """Shows a guided retoucher the splices of the images that it will get. Any other stays as it is."""
    return retoucher.clone(mask=mask) if isinstance(retoucher, GuidedRetoucher) else retoucher


def retouch(retoucher: nn.Module, params: Tree, images: jax.Array, mask: jax.Array) -> Any:
    """Returns B̂ and α from either kind of retoucher, without dropout."""
    return with_mask(retoucher, mask).apply({"params": params}, images)


def build_retoucher(settings: Mapping[str, Any], compute_dtype: str = "float32") -> nn.Module:
    """Builds the retoucher of a config's `retoucher` section."""
    return networks.build(GuidedRetoucher if settings["guided"] else Retoucher, settings, compute_dtype)


def build_critic(settings: Mapping[str, Any], compute_dtype: str = "float32") -> nn.Module:
    """Builds the PatchGAN of a config's `discriminator` section."""
    return networks.build(PatchGan, settings, compute_dtype, norm_axes=NORMS[settings["norm"]])
