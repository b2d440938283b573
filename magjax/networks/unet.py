"""U-Net-UC, the paper's retoucher and annotator (Table 1 of its supplement)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.layers import dropout
from forensics_core.nn.precision import narrow
from magjax.networks.layers import Layer

PAPER_WIDTHS = (64, 64, 128, 256, 512, 512, 512, 512, 512)
_DROPPED = range(1, 5)  # decoder layers; at 512×512 these give the maps of 4×4 to 32×32


class UNet(nn.Module):
    """Each width is an encoder layer that halves the size. The decoder mirrors them."""

    outputs: int
    widths: Sequence[int] = PAPER_WIDTHS
    dropout: float = 0.5
    plain: bool = False
    norm: str = "instance"

    @property
    def multiple(self) -> int:
        """Of which an input's height and width must be."""
        return 2 ** len(self.widths)

    @nn.compact
    def __call__(self, images: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        last = len(self.widths) - 1
        x, encoded = images, []
        for depth, width in enumerate(self.widths):
            layer = Layer("down", width, 0 < depth < last, self.plain, self.norm, name=f"conv{depth}")
            x = narrow(layer(nn.leaky_relu(x, 0.2) if depth else x))
            encoded.append(x)

        for depth, width in enumerate((*self.widths[-2::-1], self.outputs)):
            if depth:
                x = jnp.concatenate([narrow(x), encoded[last - depth]], axis=-1)
            x = Layer("up", width, depth < last, self.plain, self.norm, name=f"up{depth}")(nn.relu(x))
            if keys is not None and self.dropout and depth in _DROPPED and depth < last:
                x = dropout(x, keys, self.dropout, depth)
        return x
