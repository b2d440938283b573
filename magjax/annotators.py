"""The networks that `annotator.kind` chooses from: U-Net-UC, MFCN, our own on DINOv2, and users'."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_base.registry import Decorated
from forensics_core import networks
from forensics_core.backbones.dinov2 import PATCH, WIDTHS, WithDinov2
from forensics_core.backbones.vgg16 import Vgg16, pretrained_vgg16
from forensics_core.layers import Conv, Ops, Tree, depth_to_space, pad, resize_bilinear, space_to_depth
from magjax.models import UNet
from magjax.short_runs import NORMS

ANNOTATORS = networks.Modules(
    "annotator",
    {"dinov2": __name__, "mantra": "magjax.baselines.mantra", "mfcn": __name__, "unet": __name__},
)
_TAPS = (3, 6, 9, 12)  # The decoder reads these blocks of DINOv2.


def register_annotator(name: str) -> Callable[[Decorated], Decorated]:
    """Returns a decorator that offers a Flax module as `annotator.kind=NAME`.

    The module turns (N, H, W, 3) in [-1, 1] into (N, H, W, `outputs`), where `outputs` is a field. Those are
    the splice mask, the splice edge and each class, all as values before a tanh.
    """
    return ANNOTATORS.register(name, networks.module_class)


def build_annotator(
    settings: Mapping[str, Any], num_classes: int, compute_dtype: str = "float32"
) -> nn.Module:
    """Builds the annotator of a config's `annotator` section."""
    kind = ANNOTATORS[settings["kind"]]
    norm = {"norm_axes": NORMS[settings["norm"]]} if issubclass(kind, UNet) else {}
    return networks.build(kind, settings, compute_dtype, outputs=2 + num_classes, **norm)


@register_annotator("unet")
class UNetAnnotator(UNet):
    """The paper's annotator."""


@register_annotator("mfcn")
class Mfcn(nn.Module):
    """MFCN (Salloum et al. 2018): VGG16 with one output for the splice's surface and one for its edge.

    The FCN-8s skips are our choice, and VGG's dense layers are left out.
    """

    outputs: int = 2
    imagenet: bool = True
    ops: Ops = Ops()
    multiple = 32

    def starting_variables(self) -> Tree:
        """Returns VGG16's ImageNet weights, if they are wanted."""
        return {"params": {"vgg16": pretrained_vgg16()}} if self.imagenet else {}

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        def score(x: jax.Array, name: str) -> jax.Array:
            return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name=name)(x)

        *_, pool3, pool4, pool5 = Vgg16(self.ops, name="vgg16")(images)
        x = resize_bilinear(score(pool5, "score5"), *pool4.shape[1:3]) + score(pool4, "score4")
        x = resize_bilinear(x, *pool3.shape[1:3]) + score(pool3, "score3")
        return resize_bilinear(x, *images.shape[1:3])


@register_annotator("dinov2")
class DinoAnnotator(WithDinov2):
    """Our own annotator: frozen DINOv2 with adapters, a branch on fine detail, and a small decoder."""

    outputs: int = 2
    multiple = 2 * PATCH

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        n, height, width, _ = images.shape
        rows, columns = height // PATCH, width // PATCH
        zeros = nn.initializers.zeros

        pixels = space_to_depth(jnp.concatenate([images, noise_residual(images)], axis=-1), 2)
        half = nn.relu(nn.Dense(16, kernel_init=nn.initializers.he_normal(), name="half")(pixels))
        quarter = nn.relu(nn.Dense(24, name="merge")(space_to_depth(half, 2)))
        quarter = nn.relu(Conv(24, ops=self.ops, name="quarter")(quarter))

        # Each patch's noise level joins its embedding, so that attention can compare it across the picture.
        energy = half.reshape(n, rows, PATCH // 2, columns, PATCH // 2, -1).mean((2, 4))
        embed = nn.Dense(WIDTHS[self.dinov2_size], kernel_init=zeros, name="energy")
        taps = self.backbone(_TAPS)(images, embed(0.05 * jnp.log(energy + 0.02)))

        x = jnp.concatenate([tokens[:, 1:] for tokens in taps], axis=-1).reshape(n, rows, columns, -1)
        x = nn.relu(nn.LayerNorm(name="norm")(nn.Dense(128, name="fuse")(x)))
        x = x + nn.relu(Conv(128, ops=self.ops, name="context")(x))
        # A token knows where in its patch a border runs, so it predicts 2×2 cells.
        x = depth_to_space(nn.Dense(4 * 24, name="cells")(x), 2)
        coarse = nn.Dense(self.outputs, kernel_init=zeros, name="coarse")(x)

        x = nn.relu(resize_bilinear(x, height // 4, width // 4) + nn.Dense(24, name="skip")(quarter))
        x = x + nn.relu(Conv(24, ops=self.ops, name="refine1")(x))
        x = nn.relu(Conv(24, ops=self.ops, name="refine2")(x))
        x = nn.relu(depth_to_space(nn.Dense(4 * 16, name="spread")(x), 2) + nn.Dense(16, name="finest")(half))
        fine = nn.Dense(self.outputs, kernel_init=zeros, name="fine")(x)
        return resize_bilinear(fine, height, width) + resize_bilinear(coarse, height, width) - 1


def noise_residual(images: jax.Array) -> jax.Array:
    """Returns each pixel's difference from its four neighbours, scaled to suit noise and not edges."""
    x = pad(images, 1, "reflect")
    neighbours = (x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]) / 4
    return jax.nn.soft_sign(25 * (images - neighbours)) * 2
