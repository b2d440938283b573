"""The networks of MAG (Kniaz, Knyaz and Remondino, NeurIPS 2019).

    G_A        the annotator        UNet(2 + K)   an image to its splice mask, splice edge and K class maps
    G_R        the retoucher        Retoucher()   a spliced image A to a retouched image B̂
    D_A, D_R   the discriminators   PatchGan()    an image, for D_A with an annotation, to patch logits

Images are (N, H, W, 3) in [-1, 1]. The authors use batch norm at a batch size of 1. That is instance norm,
which is our choice, so that no result depends on the rest of the batch. So is having no dropout at test time.
"""

from collections.abc import Sequence
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.layers import Ops, dropout, standardise

INSTANCE_NORM = (1, 2)  # A norm is given by the axes over which it takes its statistics.
_DROPOUT_LAYERS = range(1, 5)  # At 512×512, these decoder layers give the maps of 4×4 to 32×32.


class ConvLayer(nn.Module):
    """A convolution, an optional norm with a learnt scale, and a bias.

    `down` is a 4×4 convolution of stride 2, and `flat` one of stride 1. `up` is the "UC" of U-Net-UC: it
    upsamples by 2, pads by 1 and applies a 3×3 convolution, in place of a transposed convolution.
    """

    kind: Literal["down", "flat", "up"]
    width: int
    norm_axes: tuple[int, ...] | None
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        size = 3 if self.kind == "up" else 4
        kernel = self.param("kernel", nn.initializers.normal(0.02), (size, size, x.shape[-1], self.width))
        if self.kind == "up":
            x = self.ops.upsample_conv(x, kernel)
        else:
            x = self.ops.conv(x, kernel, stride=2 if self.kind == "down" else 1, padding=1)
        if self.norm_axes:
            x = standardise(x, self.norm_axes) * self.param("scale", nn.initializers.ones, (self.width,))
        return x + self.param("bias", nn.initializers.zeros, (self.width,))


class UNet(nn.Module):
    """U-Net-UC, from Table 1 of the supplement, whose conv_up8 to conv_up0 are `up0` to `up8` here.

    Each of the `widths` is an encoder layer that halves the size. The decoder mirrors them. The defaults are
    the table's; the authors' code has 64, 128, 256 and six of 512. The table prints 4 input channels for both
    conv0 and conv1, which is impossible, and 3 and 64 are our choice.
    """

    outputs: int
    widths: Sequence[int] = (64, 64, 128, 256, 512, 512, 512, 512, 512)
    dropout: float = 0.5
    norm_axes: tuple[int, ...] = INSTANCE_NORM
    ops: Ops = Ops()

    @property
    def multiple(self) -> int:
        """The number by which an input's height and width must be divisible."""
        return 2 ** len(self.widths)

    @nn.compact
    def __call__(self, images: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        """Returns (N, H, W, `outputs`) before the final tanh. `keys`, one an image, switch dropout on."""
        last = len(self.widths) - 1

        x, skips = images, []
        for depth, width in enumerate(self.widths):
            if depth > 0:
                x = nn.leaky_relu(x, 0.2)
            norm_axes = self.norm_axes if 0 < depth < last else None
            x = self.ops.cast(ConvLayer("down", width, norm_axes, self.ops, name=f"conv{depth}")(x))
            skips.append(x)

        for depth, width in enumerate(reversed(self.widths[:-1])):
            x = ConvLayer("up", width, self.norm_axes, self.ops, name=f"up{depth}")(nn.relu(x))
            if keys is not None and self.dropout and depth in _DROPOUT_LAYERS:
                x = dropout(x, keys, self.dropout, depth)
            x = jnp.concatenate([self.ops.cast(x), skips[last - 1 - depth]], axis=-1)
        return ConvLayer("up", self.outputs, None, self.ops, name=f"up{last}")(nn.relu(x))


class Retoucher(UNet):
    """G_R, a U-Net-UC that gives a colour and an attention α, and paints over its input where α says."""

    outputs: int = 4

    def __call__(  # type: ignore[override]
        self, images: jax.Array, keys: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Returns B̂ = α·colour + (1 − α)·A, and α, which is (N, H, W, 1) in [0, 1]."""
        raw = super().__call__(images, keys)
        colour = jnp.tanh(raw[..., :3])
        alpha = (jnp.tanh(raw[..., 3:]) + 1) / 2
        return alpha * colour + (1 - alpha) * images, alpha


class PatchGan(nn.Module):
    """The 70×70 PatchGAN, which is the architecture of both D_A and D_R."""

    width: int = 64
    norm_axes: tuple[int, ...] = INSTANCE_NORM
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Turns (N, H, W, C) into a logit of "real" for each patch, (N, H/8 − 2, W/8 − 2, 1)."""
        for depth in range(4):
            norm_axes = self.norm_axes if depth > 0 else None
            width = self.width * 2**depth
            x = ConvLayer("down" if depth < 3 else "flat", width, norm_axes, self.ops, name=f"conv{depth}")(x)
            x = nn.leaky_relu(self.ops.cast(x), 0.2)
        return ConvLayer("flat", 1, None, self.ops, name="conv4")(x)
