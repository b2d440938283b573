"""A trained Q-Net, ready to score."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from forensics_base.locations import PathLike
from forensics_core.models.saved import Saved
from forensics_core.nn import Tree
from forensics_core.nn.chunks import in_chunks
from input_pipeline.faces.crops import faces_in, network_input
from qnetjax.quality.encoding import build_encoder
from qnetjax.quality.network import Prediction, QNet, build_qnet

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped" / "quality"


def read_model(model: PathLike | None, step: int | None = None) -> Saved:
    return Saved.named(model, SHIPPED_FOLDER, ["quality"], step=step)


def predict(network: QNet, params: Tree, inputs: np.ndarray) -> Tree:
    """A `Prediction` of NumPy arrays."""
    return in_chunks(functools.partial(_apply, network, params), inputs, 1 if inputs.ndim == 4 else 8)


@functools.partial(jax.jit, static_argnums=0)
def _apply(network: QNet, params: Tree, inputs: jax.Array) -> Tree:
    return network.apply({"params": params}, inputs)


class Scorer:
    """Called with cropped faces, each upright uint8 (H, W, 3), it gives their qualities in [0, 1]."""

    def __init__(self, saved: Saved) -> None:
        self.threshold: float = saved.config["threshold"]
        self.generators: tuple[str, ...] = tuple(saved.facts["generators"])  # that it was trained on
        self._data, self._encode = saved.config["data"], build_encoder(saved.config["qnet"])
        self.network = build_qnet(saved.config["qnet"], len(self.generators))
        self._params = jax.device_put(saved.weights["qnet"])

    def __call__(self, faces: Sequence[np.ndarray]) -> list[float]:
        return self.predict([self.shrink(face) for face in faces]).quality.tolist() if len(faces) else []

    def shrink(self, face: np.ndarray) -> np.ndarray:
        """To the network's size, so that many faces can wait for `predict` in little memory."""
        return network_input(faces_in(face, None)[0].pixels, self._data["size"], self._data["detail"])

    def predict(self, shrunk: Sequence[np.ndarray]) -> Prediction:
        return predict(self.network, self._params, self._encode(np.array(shrunk)))
