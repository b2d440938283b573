"""A trained annotator as a detector."""

import numpy as np

from forensics_core.models.saved import Saved
from forensics_core.models.traces import kept_jit
from forensics_core.nn import networks
from forensics_core.nn.layers import from_bytes
from input_pipeline.media.resizing import resize
from magjax.detection.interface import Detection, peak
from magjax.detection.views import Views
from magjax.networks.annotators import build_annotator

_UNCALIBRATED = {"map": (1.0, 0.0), "score": (1.0, 0.0)}  # each a slope and an offset, in logits


class TrainedDetector:
    def __init__(self, saved: Saved) -> None:
        settings, classes = saved.config["inference"], len(saved.facts["class_names"])
        self.module = build_annotator(saved.config["annotator"], classes)
        self.variables = networks.variables_of(
            saved.weights, "annotator", networks.frozen_variables(self.module)
        )
        sides = [side or saved.config["data"]["size"] for side in settings["sides"]]
        self.calibration = saved.calibration
        self._views = Views(
            sides,
            networks.multiple_of(self.module),
            settings["keep_shape"],
            settings["mirror"],
            settings["smoothing"],
        )
        apply, self._variables = networks.for_inference(self.module, self.variables)
        self._forward = kept_jit(
            lambda variables, pixels: 2 * apply(variables, from_bytes(pixels[None]))[0, ..., 0], self.module
        )

    def __call__(self, pixels: np.ndarray) -> Detection:
        logits, lines = self.logits(pixels), self.calibration or _UNCALIBRATED
        chances = _sigmoid(np.polyval(lines["map"], logits)).astype(np.float32)
        score = _sigmoid(np.polyval(lines["score"], peak(logits)))
        return Detection(resize(chances, *pixels.shape[:2]), float(score))

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """Of "spliced", uncalibrated, at the size at which the network works."""
        return self._views.average(self.predict, pixels)

    def predict(self, view: np.ndarray) -> np.ndarray:
        """One pass of the network, from uint8 (h, w, 3) to logits (h, w)."""
        return np.asarray(self._forward(self._variables, view))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    """SciPy's takes longer to import than a small photo takes to read and report."""
    return np.exp(-np.logaddexp(0, -x))
