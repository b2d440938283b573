"""Translation of modern street scenes into old photographs: the choice of network, and a trained one."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from forensics_base.registry import Decorated
from forensics_core import networks
from forensics_core.layers import Tree, from_uint8, to_uint8
from forensics_core.models import SavedModel
from input_pipeline.media.pixels import resize

TRANSLATORS = networks.Modules(
    "translator", dict.fromkeys(("aggan", "cyclegan", "mag", "unit"), "magjax.translation.models")
)
_MAX_ASPECT = 8  # A picture that is longer still is scaled down further.


def register_translator(name: str) -> Callable[[Decorated], Decorated]:
    """Returns a decorator that offers a Flax module as `translator.kind=NAME`.

    The module turns (N, H, W, 3) in [-1, 1] into the same. One for each direction is trained by CycleGAN's
    losses, with its fields from the section `generator`.
    """
    return TRANSLATORS.register(name, networks.module_class)


def build_translator(config: Mapping[str, Any], compute_dtype: str = "float32") -> nn.Module:
    """Builds the network that a config's `translator.kind` names."""
    name = config["translator"]["kind"]
    return networks.build(
        TRANSLATORS[name], config["retoucher" if name == "mag" else "generator"], compute_dtype
    )


def translate_function(module: nn.Module) -> Callable[[Tree, Tree, np.ndarray], jax.Array]:
    """Returns a compiled function of a model's weights, its frozen variables and uint8 (H, W, 3) pixels."""

    @jax.jit
    def translate(weights: Tree, frozen: Tree, pixels: jax.Array) -> jax.Array:
        name = "retoucher" if "retoucher" in weights else "to_retro"
        variables = networks.variables_of(weights, name, frozen)
        return to_uint8(networks.apply(module, variables, from_uint8(pixels[None]))[0])

    return translate


class Translator:
    """A trained translator. From upright uint8 (H, W, 3) it makes a picture whose short side is `size`."""

    def __init__(self, saved: SavedModel, size: int | None = None) -> None:
        module = build_translator(saved.config)
        multiple = networks.multiple_of(module)
        self._translate = translate_function(module)
        self._size = size or saved.config["data"]["size"]
        self._step = multiple * max(self._size // 4 // multiple, 1)  # With coarse steps, few shapes compile.
        self._weights, self._frozen = jax.device_put((saved.weights, networks.frozen_variables(module)))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        shape = np.array(pixels.shape[:2])
        wanted = shape * self._size / max(shape.min(), shape.max() / _MAX_ASPECT)
        height, width = np.maximum(wanted, 1).round().astype(int).tolist()
        # The picture is padded and not stretched, since training sees undistorted crops.
        margins = (0, -height % self._step), (0, -width % self._step), (0, 0)
        padded = np.pad(resize(pixels, height, width), margins, "symmetric")
        translated = np.asarray(self._translate(self._weights, self._frozen, padded))
        return np.ascontiguousarray(translated[:height, :width])
