"""The retoucher, G_R: it paints over a picture where its attention says."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn import Tree
from magjax.networks.unet import UNet


def build_retoucher(settings: Mapping[str, Any]) -> UNet:
    return UNet(4, tuple(settings["widths"]), settings["dropout"])


def retouch(
    retoucher: nn.Module, params: Tree, images: jax.Array, keys: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    raw: Any = retoucher.apply({"params": params}, images, keys)
    return blend(raw, images)


def blend(raw: jax.Array, images: jax.Array) -> tuple[jax.Array, jax.Array]:
    """B̂ = α·colour + (1 − α)·A, and α, which is (N, H, W, 1) in [0, 1]."""
    colour, alpha = jnp.tanh(raw[..., :3]), (jnp.tanh(raw[..., 3:]) + 1) / 2
    return alpha * colour + (1 - alpha) * images, alpha
