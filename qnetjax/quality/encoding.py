"""From cropped faces to what the trained part of a Q-Net takes."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import Dinov2
from forensics_core.nn.backbones.dinov2_weights import pretrained_dinov2
from forensics_core.nn.chunks import in_chunks
from forensics_core.nn.layers import from_bytes

Encoder = Callable[[np.ndarray], np.ndarray]  # from uint8 (N, S, S, 3)

_TAPS = (3, 6, 9, 12)
_CHUNK = 8


def build_encoder(settings: Mapping[str, Any]) -> Encoder:
    """VGG16 is trained, so it takes the pixels. DINOv2 is frozen, and gives (N, 3072) features."""
    if settings["backbone"] == "vgg16":
        return np.asarray
    backbone = jax.device_put(pretrained_dinov2())
    return lambda faces: in_chunks(lambda chunk: _describe(backbone, chunk), faces, _CHUNK)


@jax.jit
def _describe(backbone: Tree, faces: jax.Array) -> jax.Array:
    """Each tap's class token and mean patch token."""
    taps: Tree = Dinov2(_TAPS).apply({"backbone": backbone}, from_bytes(faces))
    return jnp.concatenate([part for tokens in taps for part in (tokens[:, 0], tokens[:, 1:].mean(1))], -1)
