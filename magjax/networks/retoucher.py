"""The retoucher, G_R: it paints over a picture where its attention says."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn import Tree, networks
from forensics_core.nn.convolution import pad
from magjax.networks.unet import UNet

_MOST_RECOLOURED = 0.4
_SLOWLY = 0.3  # or Adam saturates the outputs before the annotator has anything to say


class Retoucher(UNet):
    """A `guided` one is ours. The paper's must find the splice by itself, and in a short run never does.

    It sees the mask, and has a forger's two tools: it shifts the splice's colours smoothly, and blurs its
    border where α says. So it cannot hide a splice under noise.
    """

    outputs: int = 4
    guided: bool = False

    @property
    def inputs(self) -> int:
        return 3 + self.guided


def build_retoucher(settings: Mapping[str, Any]) -> Any:
    return networks.build(Retoucher, settings)


def retouch(
    retoucher: nn.Module,
    params: Tree,
    images: jax.Array,
    keys: jax.Array | None = None,
    mask: Any = None,
) -> tuple[jax.Array, jax.Array]:
    """B̂ and α. `mask` is (N, H, W) of 0 and 1, and only a guided retoucher reads it."""
    if not getattr(retoucher, "guided", False):
        raw: Any = retoucher.apply({"params": params}, images, keys)
        return blend(raw, images)
    mask = mask[..., None].astype(images.dtype)
    raw = retoucher.apply({"params": params}, jnp.concatenate([images, 2 * mask - 1], -1), keys)
    inside = blurred(mask)
    shift = _MOST_RECOLOURED * blurred(blurred(jnp.tanh(_SLOWLY * raw[..., :3])))
    recoloured = (images + mask * shift).clip(-1, 1)
    alpha = jnp.minimum(8 * inside * (1 - inside), 1) * jax.nn.sigmoid(_SLOWLY * raw[..., 3:])
    return alpha * blurred(recoloured) + (1 - alpha) * recoloured, alpha


def blend(raw: jax.Array, images: jax.Array) -> tuple[jax.Array, jax.Array]:
    """B̂ = α·colour + (1 − α)·A, and α, which is (N, H, W, 1) in [0, 1]."""
    colour, alpha = jnp.tanh(raw[..., :3]), (jnp.tanh(raw[..., 3:]) + 1) / 2
    return alpha * colour + (1 - alpha) * images, alpha


def blurred(images: jax.Array) -> jax.Array:
    """By the binomial kernel of 5×5."""
    x = pad(images, 2, "edge")
    for _ in range(4):
        x = (x[:, 1:] + x[:, :-1]) / 2
        x = (x[:, :, 1:] + x[:, :, :-1]) / 2
    return x
