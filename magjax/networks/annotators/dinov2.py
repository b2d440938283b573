"""Our own annotator: frozen DINOv2 with adapters, a branch on fine detail, and a small decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.backbones.dinov2 import PATCH, WIDTH, Dinov2
from forensics_core.nn.backbones.dinov2_weights import Adapted
from forensics_core.nn.convolution import depth_to_space, pad, space_to_depth
from forensics_core.nn.layers import Conv, enlarge
from magjax.networks.annotators import register_annotator

_TAPS = (3, 6, 9, 12)


@register_annotator("dinov2")
class DinoAnnotator(Adapted):
    outputs: int = 2
    multiple = 2 * PATCH

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        n, height, width, _ = images.shape
        rows, columns = height // PATCH, width // PATCH

        pixels = space_to_depth(jnp.concatenate([images, noise_residual(images)], axis=-1), 2)
        half = nn.relu(nn.Dense(16, kernel_init=nn.initializers.he_normal(), name="half")(pixels))
        quarter = nn.relu(
            Conv(24, name="quarter")(nn.relu(nn.Dense(24, name="merge")(space_to_depth(half, 2))))
        )

        # Each patch's noise level joins its embedding, so that attention can compare it across the picture.
        energy = half.reshape(n, rows, PATCH // 2, columns, PATCH // 2, -1).mean((2, 4))
        extra = nn.Dense(WIDTH, kernel_init=nn.initializers.zeros, name="energy")(
            0.05 * jnp.log(energy + 0.02)
        )
        taps = Dinov2(_TAPS, self.rank, name="dinov2")(images, extra)

        x = jnp.concatenate([tokens[:, 1:] for tokens in taps], axis=-1).reshape(n, rows, columns, -1)
        x = nn.relu(nn.LayerNorm(name="norm")(nn.Dense(128, name="fuse")(x)))
        x = x + nn.relu(Conv(128, name="context")(x))
        # A token knows where in its patch a border runs, so it predicts 2×2 cells.
        x = depth_to_space(nn.Dense(4 * 24, name="cells")(x), 2)
        coarse = nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="coarse")(x)

        x = nn.relu(enlarge(x, height // 4, width // 4) + nn.Dense(24, name="skip")(quarter))
        x = x + nn.relu(Conv(24, name="refine1")(x))
        x = nn.relu(Conv(24, name="refine2")(x))
        x = nn.relu(depth_to_space(nn.Dense(4 * 16, name="spread")(x), 2) + nn.Dense(16, name="finest")(half))
        fine = nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="fine")(x)
        return enlarge(fine, height, width) + enlarge(coarse, height, width) - 1


def noise_residual(images: jax.Array) -> jax.Array:
    """Each pixel's difference from its four neighbours, stretched so that noise and not edges fills it."""
    x = pad(images, 1, "reflect")
    neighbours = (x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]) / 4
    return jax.nn.soft_sign(25 * (images - neighbours)) * 2
