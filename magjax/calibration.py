"""Fits a model's map and score on photos that its training held out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.linear_model import LogisticRegression

from forensics_base.errors import UsageError
from forensics_base.progress import progress
from forensics_core.models import SavedModel
from input_pipeline.batches import Example, Examples, stream
from input_pipeline.media.pixels import resize
from magjax.data import composers, composite_section
from magjax.detectors import TrainedDetector
from magjax.methods import peak

_PICTURES = 320  # Every second one is untouched.
_MIN_FALSE_ALARMS = (
    3  # A low rate takes more pictures, so that this many untouched ones are over the threshold.
)
_SIZE = 480, 320
_PIXELS = 2000  # This many are drawn from each composite.


def calibration_for(saved: SavedModel, false_alarms: float) -> dict[str, Any]:
    """Returns lines for a model's map and score with which `false_alarms` of honest photos are flagged."""
    data = composite_section(ConfigDict(saved.config["data"]))
    if data is None:
        raise UsageError("--calibrate needs a run that was trained on composites (data.photos).")
    trained, held_out, _ = composers(data)
    if held_out.sources[0] in trained.sources:
        raise UsageError("--calibrate needs held-out photos, and this run has none (data.validation_share).")

    def make(item: int, rng: np.random.Generator) -> Example:
        made = held_out.make(item // 2, _SIZE, rng, spliced=item % 2 == 1)
        return {"pixels": made.pixels} | ({} if made.mask is None else {"mask": made.mask})

    detector, rng = TrainedDetector(saved), np.random.default_rng(0)
    count = max(_PICTURES, round(2 * _MIN_FALSE_ALARMS / false_alarms))
    pictures = stream(Examples(2 * len(held_out.sources), make), seed=0)[:count]
    untouched, spliced, pixels, truths = [], [], [], []
    for picture in progress(pictures, count, "Calibrating"):
        logits = detector.logits(picture["pixels"])
        if "mask" not in picture:
            untouched.append(peak(logits))
            continue
        spliced.append(peak(logits))
        chosen = rng.integers(picture["mask"].size, size=_PIXELS)
        pixels.append(resize(logits, *picture["mask"].shape).flat[chosen])
        truths.append(picture["mask"].flat[chosen])
    return {
        "map": map_line(np.array(pixels), np.array(truths)),
        "score": score_line(untouched, spliced, false_alarms),
        "false_alarms": false_alarms,
        "photos": len(held_out.sources),
    }


def map_line(logits: np.ndarray, truths: np.ndarray) -> tuple[float, float]:
    """Returns the slope and offset that turn logits into the chance that a forgery's pixel is pasted in."""
    return _logistic(logits.ravel(), truths.ravel())


def score_line(
    untouched: Sequence[float], spliced: Sequence[float], false_alarms: float
) -> tuple[float, float]:
    """Returns the slope and offset for a map's peak that put `false_alarms` of untouched ones over 0.5."""
    labels = np.repeat([False, True], [len(untouched), len(spliced)])
    slope, _ = _logistic(np.concatenate([untouched, spliced]), labels)
    return slope, -slope * float(np.quantile(untouched, 1 - false_alarms))


def _logistic(values: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    fit = LogisticRegression().fit(values[:, None].astype(float), labels)
    if fit.coef_.item() <= 0:
        raise UsageError(
            "The model does no better than chance on held-out photos, so it cannot be calibrated."
        )
    return fit.coef_.item(), fit.intercept_.item()
