"""A trained modern→retro generator of either kind, ready to run."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from forensics_core.models.saved import Saved
from forensics_core.nn import Tree
from forensics_core.nn.layers import from_bytes, to_bytes
from input_pipeline.media.resizing import resize
from magjax.networks.retoucher import build_retoucher, retouch
from magjax.translation.resnet import ResNetGenerator

_LONGEST = 8  # in short sides; a picture that is longer still is scaled down further


def painter(config: Mapping[str, Any]) -> tuple[Callable[[Tree, np.ndarray], jax.Array], int]:
    """A function of all networks' weights and uint8 (H, W, 3), and what H and W must be multiples of."""
    cycle = "generator" in config
    network = ResNetGenerator(**config["generator"]) if cycle else build_retoucher(config["retoucher"])

    @jax.jit
    def paint(weights: Tree, pixels: jax.Array) -> jax.Array:
        images = from_bytes(pixels[None])
        if cycle:
            return to_bytes(network.apply({"params": weights["to_retro"]}, images)[0])
        return to_bytes(retouch(network, weights["retoucher"], images)[0][0])

    return paint, network.multiple


class Translator:
    """Called with upright uint8 (H, W, 3), it gives a picture of that shape with a short side of `size`."""

    def __init__(self, saved: Saved, size: int | None = None) -> None:
        self._paint, multiple = painter(saved.config)
        self._size = size or saved.config["data"]["size"]
        self._step = multiple * max(self._size // 4 // multiple, 1)  # so that few shapes are compiled
        self._weights = jax.device_put(saved.weights)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        shape = np.array(pixels.shape[:2])
        wanted = (
            np.maximum(shape * self._size / max(shape.min(), shape.max() / _LONGEST), 1).round().astype(int)
        )
        height, width = wanted.tolist()
        # Padded and not stretched, since training sees undistorted crops.
        margins = (0, -height % self._step), (0, -width % self._step), (0, 0)
        padded = np.pad(resize(pixels, height, width), margins, "symmetric")
        return np.ascontiguousarray(np.asarray(self._paint(self._weights, padded))[:height, :width])
