"""Builds Q-Net on the backbone that a config chooses, and scores faces with a trained one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_base.locations import PathLike
from forensics_core.backbones.dinov2 import Dinov2, pretrained_dinov2
from forensics_core.backbones.vgg16 import Vgg16
from forensics_core.batching import Network
from forensics_core.fast_cpu import ops_for_device
from forensics_core.layers import Ops, Tree, from_uint8
from forensics_core.models import SavedModel
from input_pipeline.faces.crops import faces_in, network_input
from qnetjax.qnet import Prediction, QNet

BACKBONES = ("vgg16", "dinov2")
SHIPPED_FOLDER = Path(__file__).parent / "shipped" / "quality"
SHIPPED_MODELS = {"shipped": SHIPPED_FOLDER, "shipped_quality": SHIPPED_FOLDER}  # `export` needs the second.
Encoder = Callable[[np.ndarray], np.ndarray]  # It turns uint8 faces, (N, S, S, 3), into a Q-Net's inputs.


@dataclass(frozen=True)
class Vgg16Backbone:
    """The paper's backbone, for uint8 faces. Taking q as the mean of the last map is our choice."""

    ops: Ops

    def __call__(self, faces: jax.Array) -> jax.Array:
        return Vgg16(self.ops, name="vgg16")(from_uint8(faces))[-1].mean((1, 2))


@dataclass(frozen=True)
class Dinov2Neck:
    """Our backbone, for the features of frozen DINOv2. It is the one layer that the reversal can change."""

    width: int

    def __call__(self, features: jax.Array) -> jax.Array:
        return nn.LayerNorm(name="norm")(nn.Dense(self.width, name="neck")(features))


def build_qnet(settings: Mapping[str, Any], domains: int, compute_dtype: str = "float32") -> QNet:
    """Builds the trained part of a config's `qnet` section, with the device's fast operations."""
    width = settings["head_width"]
    if settings["backbone"] == "vgg16":
        return QNet(Vgg16Backbone(ops_for_device(compute_dtype)), domains, width)
    return QNet(Dinov2Neck(width), domains, width)


def build_encoder(settings: Mapping[str, Any]) -> Encoder:
    """Builds the frozen part. VGG16 has none, and takes the pixels. DINOv2 gives features, (N, D)."""
    if settings["backbone"] == "vgg16":
        return np.asarray
    features = functools.partial(dinov2_features, ops_for_device(), settings["blocks"])
    return Network(features, pretrained_dinov2(), on_cpu=[8], batch=32)


@functools.partial(jax.jit, static_argnums=(0, 1))
def dinov2_features(ops: Ops, blocks: int, backbone: Tree, faces: jax.Array) -> jax.Array:
    """Returns the class token and the mean patch token of every third block up to `blocks`."""
    taps: Tree = Dinov2(range(3, blocks + 1, 3), ops=ops).apply({"backbone": backbone}, from_uint8(faces))
    return jnp.concatenate([part for tokens in taps for part in (tokens[:, 0], tokens[:, 1:].mean(1))], -1)


def predictor(network: QNet, params: Tree) -> Callable[[np.ndarray], Prediction]:
    """Returns a function that applies a Q-Net to any number of an encoder's outputs."""
    at_once = 1 if isinstance(network.backbone, Vgg16Backbone) else 8  # Pixels take far more memory.
    return Network(functools.partial(_apply, network), params, on_cpu=[at_once], batch=32)


@functools.partial(jax.jit, static_argnums=0)
def _apply(network: QNet, params: Tree, inputs: jax.Array) -> Tree:
    return network.apply({"params": params}, inputs)


def read_model(model: PathLike | None, step: int | None = None) -> SavedModel:
    """Reads a Q-Net's workdir or export, or with None the shipped model. Raises `UsageError`."""
    return SavedModel.named(model, SHIPPED_MODELS, ["quality"], step=step)


class Scorer:
    """A trained Q-Net. Called with cropped faces, each upright uint8 (H, W, 3), it gives their qualities."""

    def __init__(self, saved: SavedModel) -> None:
        self.threshold: float = saved.config["threshold"]
        self.generators: tuple[str, ...] = tuple(saved.facts["generators"])  # It was trained on these.
        self.network = build_qnet(saved.config["qnet"], len(self.generators))
        self._encode = build_encoder(saved.config["qnet"])
        self._predict = predictor(self.network, saved.weights["qnet"])
        self._data = saved.config["data"]

    def __call__(self, faces: Sequence[np.ndarray]) -> list[float]:
        return self.predict([self.shrink(face) for face in faces]).quality.tolist() if len(faces) else []

    def shrink(self, face: np.ndarray) -> np.ndarray:
        """Brings a face to the network's size, so that many can wait for `predict` in little memory."""
        return network_input(faces_in(face, None)[0].pixels, self._data["size"], self._data["detail"])

    def predict(self, shrunk: Sequence[np.ndarray]) -> Prediction:
        """Returns all of the network's outputs for faces from `shrink`."""
        return self._predict(self._encode(np.array(shrunk)))
