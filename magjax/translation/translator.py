"""A trained modern→retro generator, ready to run."""

from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np

from forensics_core.models.saved import Saved
from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes, to_bytes
from input_pipeline.media.resizing import resize
from magjax.translation.translators import build_translator

_LONGEST = 8  # in short sides; a picture that is longer still is scaled down further


def painter(module: nn.Module) -> Callable[[Tree, Tree, np.ndarray], jax.Array]:
    """A function of all networks' weights, the frozen variables and uint8 (H, W, 3)."""

    @jax.jit
    def paint(weights: Tree, frozen: Tree, pixels: jax.Array) -> jax.Array:
        variables = networks.variables_of(weights, getattr(module, "network", "to_retro"), frozen)
        return to_bytes(networks.apply(module, variables, from_bytes(pixels[None]))[0])

    return paint


class Translator:
    """Called with upright uint8 (H, W, 3), it gives a picture of that shape with a short side of `size`."""

    def __init__(self, saved: Saved, size: int | None = None) -> None:
        module = build_translator(saved.config)
        self._paint, multiple = painter(module), networks.multiple_of(module)
        self._size = size or saved.config["data"]["size"]
        self._step = multiple * max(self._size // 4 // multiple, 1)  # so that few shapes are compiled
        self._weights, self._frozen = jax.device_put((saved.weights, networks.frozen_variables(module)))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        shape = np.array(pixels.shape[:2])
        wanted = shape * self._size / max(shape.min(), shape.max() / _LONGEST)
        height, width = np.maximum(wanted, 1).round().astype(int).tolist()
        # Padded and not stretched, since training sees undistorted crops.
        margins = (0, -height % self._step), (0, -width % self._step), (0, 0)
        padded = np.pad(resize(pixels, height, width), margins, "symmetric")
        return np.ascontiguousarray(
            np.asarray(self._paint(self._weights, self._frozen, padded))[:height, :width]
        )
