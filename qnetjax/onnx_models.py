"""Builds a video detector or a Q-Net of either format. An ONNX one may be our export or anybody's network."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from forensics_core.exchange.runtime import Network, OnnxModel
from forensics_core.models import SavedModel
from input_pipeline.faces.crops import faces_in, network_input
from qnetjax.detector import Logits
from qnetjax.qnet import Prediction
from qnetjax.quality_model import Scorer
from qnetjax.video_model import VideoModel


def video_model_of(saved: SavedModel) -> VideoModel:
    """Builds a saved video detector. Raises `UsageError`."""
    return _OnnxVideoModel(saved, saved.onnx) if saved.onnx else VideoModel(saved)


def scorer_of(saved: SavedModel) -> Scorer:
    """Builds a saved Q-Net. Raises `UsageError`."""
    return _OnnxScorer(saved, saved.onnx) if saved.onnx else Scorer(saved)


class _OnnxVideoModel(VideoModel):
    """A network that scores single faces gives a track their mean logit, and a video its highest track's."""

    def __init__(self, saved: SavedModel, model: OnnxModel) -> None:
        spec, self._network = model.spec, Network(model)
        self.window, self.rate, self.over_windows = spec.frames, spec.rate, spec.over_windows
        self.skims, self.modules, self.variables = spec.skim, {}, {}
        self.calibrate(saved.calibration)
        self._margin, self._crowd_discount = spec.margin, spec.crowd_discount
        self._tracks = spec.tracks and model.session(spec.tracks)
        self._decide = self._decide_among
        if self._tracks and [each.name for each in self._tracks.get_inputs()] != ["track"]:
            model.refuse("tracks", "must name the second network of an export, whose input is track")

    def pool(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        fitted = [self._network.fit(face) for face in faces]
        if self._tracks:
            return np.asarray(self._network.run_together(np.array(fitted))["track"][0])
        return np.array([np.mean([self._network.logits(x, "score") for x in self._network.run(fitted)])])

    def pool_each(self, faces: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.pool([face]) for face in faces]

    def _decide_among(self, y: np.ndarray, present: np.ndarray) -> Sequence[np.ndarray]:
        if self._tracks:
            return list(self._tracks.run(Logits._fields, {"track": y[present].astype(np.float32)}))
        logits = y[present, 0]
        return logits.max(), logits, softmax(logits)


class _OnnxScorer(Scorer):
    def __init__(self, saved: SavedModel, model: OnnxModel) -> None:
        self._onnx = Network(model)
        self.threshold = model.spec.threshold
        self.generators = tuple(saved.facts.get("generators", ()))
        self.network = None  # type: ignore[assignment]  # There is no Flax module.

    def shrink(self, face: np.ndarray) -> np.ndarray:
        face, detail = faces_in(face, None)[0].pixels, self._onnx.spec.detail
        return self._onnx.fit(network_input(face, detail, detail) if detail else face)

    def predict(self, shrunk: Sequence[np.ndarray]) -> Prediction:
        found, name = self._onnx.run(shrunk), self._onnx.spec.features
        nothing = np.empty((len(found), 0))
        features = np.array([outputs[name].ravel() for outputs in found]) if name else nothing
        qualities = expit([self._onnx.logits(outputs, "score") for outputs in found])
        return Prediction(qualities, nothing, features)  # type: ignore[arg-type]  # They are NumPy's arrays.
