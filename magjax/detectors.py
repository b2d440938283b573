"""Loads a splice model by name or folder, and runs a trained annotator on a picture of any size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from forensics_base.locations import PathLike
from forensics_core import batching, networks
from forensics_core.cache import kept_jit
from forensics_core.exchange.runtime import Network, OnnxModel
from forensics_core.layers import from_uint8
from forensics_core.models import SHIPPED, SHIPPED_BASE, LoadedModel, SavedModel, model_name, or_default
from input_pipeline.media.pixels import resize
from magjax.annotators import build_annotator
from magjax.baselines.lsc import ConsistencyDetector
from magjax.methods import METHODS, Detection, Detector, Method, peak

SHIPPED_MODELS = {
    SHIPPED: Path(__file__).parent / "shipped",
    SHIPPED_BASE: Path(__file__).parent / "shipped/base",
}
Predict = Callable[[np.ndarray], np.ndarray]  # It turns uint8 (h, w, 3) into float32 (h, w).

_OBLONG = 1.5  # A window is square, or this much longer than wide.
_MAX_STRETCH = math.sqrt(_OBLONG)  # A picture is distorted by at most this much to fit one window.
_MAX_ASPECT = 24  # A picture that is longer still is squeezed.
_UNCALIBRATED = {"map": (1.0, 0.0), "score": (1.0, 0.0)}  # Each is a slope and an offset, in logits.


@dataclass(frozen=True)
class Views:
    """Shows a picture to a network in a few fixed shapes, so that few are compiled."""

    sides: Sequence[int]  # A short side is skipped if the picture is smaller, except for the smallest one.
    multiple: int  # The network's input sizes must be divisible by this.
    keep_shape: bool  # False stretches every picture to a square, as the paper does.
    mirror: bool
    smoothing: float = 0.0  # This is a Gaussian's σ, as a share of the short side.

    def average(self, predict: Predict, pixels: np.ndarray) -> np.ndarray:
        """Returns the mean prediction, at the size of the largest view."""
        largest = max(min(self.sides), min(pixels.shape[:2]))
        found = [self._at_side(predict, pixels, side) for side in sorted(self.sides) if side <= largest]
        mean = np.mean([resize(values, *found[-1].shape) for values in found], axis=0)
        return cv2.GaussianBlur(mean, (0, 0), self.smoothing * min(mean.shape)) if self.smoothing else mean

    def _at_side(self, predict: Predict, pixels: np.ndarray, side: int) -> np.ndarray:
        def look(window: np.ndarray) -> np.ndarray:
            if self.mirror:
                return (predict(window) + predict(window[:, ::-1])[:, ::-1]) / 2
            return predict(window)

        height, width = pixels.shape[:2]
        aspect = max(height, width) / min(height, width) if self.keep_shape else 1
        short = self.rounded(side)
        length = window = self.rounded(side * _OBLONG if aspect > _MAX_STRETCH else side)
        if aspect > _OBLONG * _MAX_STRETCH:
            length = max(round(short * min(aspect, _MAX_ASPECT)), window)
        if width >= height:
            return _sliding_windows(look, resize(pixels, short, length), window)
        transposed = resize(pixels, length, short).swapaxes(0, 1)
        return _sliding_windows(lambda part: look(part.swapaxes(0, 1)).T, transposed, window).T

    def rounded(self, size: float) -> int:
        """Returns the nearest size that the network takes."""
        return max(round(size / self.multiple), 1) * self.multiple


def _sliding_windows(predict: Predict, pixels: np.ndarray, window: int) -> np.ndarray:
    """Blends windows that overlap by a third or more. Each fades towards its ends, so that no seam shows."""
    spare = pixels.shape[1] - window
    fade = np.sin(np.pi * (np.arange(window, dtype=np.float32) + 0.5) / window) ** 2
    total, weight = np.zeros(pixels.shape[:2], np.float32), np.zeros(pixels.shape[1], np.float32)
    for left in np.linspace(0, spare, 1 + math.ceil(1.5 * spare / window)).round().astype(int):
        total[:, left : left + window] += fade * predict(pixels[:, left : left + window])
        weight[left : left + window] += fade
    return total / weight


class TrainedDetector:
    """A trained annotator, which is called with upright uint8 (H, W, 3) pixels."""

    def __init__(self, saved: SavedModel) -> None:
        self.module = build_annotator(saved.config["annotator"], len(saved.facts["class_names"]))
        frozen = networks.frozen_variables(self.module)
        self.variables = networks.variables_of(saved.weights, "annotator", frozen)
        self.calibration = saved.calibration
        settings = saved.config["inference"]
        self.views = Views(
            [side or saved.config["data"]["size"] for side in settings["sides"]],
            networks.multiple_of(self.module),
            settings["keep_shape"],
            settings["mirror"],
            settings["smoothing"],
        )
        apply, variables = networks.for_inference(self.module, self.variables)
        forward = kept_jit(lambda variables, x: 2 * apply(variables, from_uint8(x))[..., 0], self.module)
        self._network = batching.Network(forward, variables, on_cpu=[1], batch=4)

    def __call__(self, pixels: np.ndarray) -> Detection:
        logits = self.logits(pixels)
        return _detection(logits, peak(logits), self.calibration, pixels.shape)

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the uncalibrated logits of "spliced", at the size at which the network works."""
        return self.views.average(self.predict, pixels)

    def predict(self, view: np.ndarray) -> np.ndarray:
        """Runs the network once, from uint8 (h, w, 3) to logits of (h, w)."""
        return np.asarray(self._network(view[None])[0])


class OnnxDetector:
    """An ONNX network, our export or anybody's, which is called with upright uint8 (H, W, 3) pixels."""

    module = None

    def __init__(self, model: OnnxModel, calibration: Mapping[str, Any]) -> None:
        self._network, self._spec, self.calibration = Network(model), model.spec, calibration
        self.variables: dict[str, Any] = {"params": {}}

    def __call__(self, pixels: np.ndarray) -> Detection:
        network, spec = self._network, self._spec
        if spec.sides:
            views = Views(spec.sides, spec.multiple, spec.keep_shape, mirror=False, smoothing=spec.smoothing)
            logits = views.average(lambda view: network.logits(network.run([view])[0], "map"), pixels)
            return _detection(logits, peak(logits), self.calibration, pixels.shape)
        (outputs,) = network.run([network.fit(pixels)])
        logits = network.logits(outputs, "map") if spec.map else np.full((1, 1), -1e4)
        score = float(network.logits(outputs, "score")) if spec.score else peak(logits)
        return _detection(logits, score, self.calibration, pixels.shape)


def _detection(logits: np.ndarray, score: float, calibration: Mapping[str, Any], shape: Any) -> Detection:
    """Turns the logits of a map and of a score into chances, by the calibration's lines."""
    lines = {**_UNCALIBRATED, **calibration}
    chances = _sigmoid(np.polyval(lines["map"], logits)).astype(np.float32)
    return Detection(resize(chances, *shape[:2]), float(_sigmoid(np.polyval(lines["score"], score))))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    """SciPy's sigmoid takes longer to import than a small photo takes to check."""
    return np.exp(-np.logaddexp(0, -x))


DETECTORS: dict[str, type[TrainedDetector | ConsistencyDetector]] = {  # by task
    "splices": TrainedDetector,
    "mantra": TrainedDetector,
    "lsc": ConsistencyDetector,
}
METHOD_TASK = "method"  # An export of this task has no weights. It names a method, and calibrates it.


def detector_of(saved: SavedModel) -> TrainedDetector | ConsistencyDetector | OnnxDetector:
    """Builds the detector of a trained model."""
    return (
        OnnxDetector(saved.onnx, saved.calibration) if saved.onnx else DETECTORS[saved.config["task"]](saved)
    )


def method_of(saved: SavedModel, name: str = "") -> Method:
    """Returns a saved model as a `Method` with its calibration. An exported method keeps its own name."""
    if saved.config["task"] != METHOD_TASK:
        gives_map = not saved.onnx or bool(saved.onnx.spec.map)
        return Method(
            name, detector_of(saved), trims=True, calibration=saved.calibration, gives_map=gives_map
        )
    METHODS.require(saved.config["method"])
    return replace(METHODS[saved.config["method"]], calibration=saved.calibration or None)


def read_model(model: PathLike | None, step: int | None = None) -> SavedModel:
    """Reads the config and weights of a workdir, an export or, for None, the shipped model."""
    return SavedModel.named(model, SHIPPED_MODELS, [*DETECTORS, METHOD_TASK], list(METHODS), step)


def load_model(model: PathLike | None = None, *, step: int | None = None) -> LoadedModel[Detection]:
    """Loads whatever `--model` takes, such as a workdir, an export or `noi`.

    The default is `shipped`, or `shipped_base` on an accelerator.

    Call the result with a path, a PIL image or uint8 (H, W, 3) RGB pixels, or its `batch` with several. Its
    map is upright, and it may raise `BadFile`. A Flax model has its `module`, `params`, `variables` and
    `step`, which is a workdir's newest unless it is given here. Raises `UsageError`.
    """
    model = or_default(model)
    if (name := model_name(model)) in METHODS and step is None:
        return LoadedModel(METHODS[name], None, {}, {}, 0)
    saved = read_model(model, step)
    method = method_of(saved, name)
    if saved.config["task"] == METHOD_TASK:
        return LoadedModel(method, None, {}, {}, 0, saved.folder)
    detector: Any = method.function
    variables = detector.variables
    return LoadedModel(method, detector.module, variables["params"], variables, saved.step, saved.folder)


def load_method(model: PathLike | Detector | None, name: str = "") -> Method:
    """Returns the `Method` for a model's name, a folder, a loaded model or a function."""
    found: Any = model if callable(model) else load_model(model)
    if isinstance(found, LoadedModel):
        found = found.examine
    if not isinstance(found, Method):
        found = Method(getattr(found, "__name__", "function"), found)
    return replace(found, name=name or found.name)
