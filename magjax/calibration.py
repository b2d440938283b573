"""Calibrates a splice model or a method on honest photos, or a model's map and score on composites."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_base.progress import progress
from forensics_core.calibration import fit_threshold, require_enough, without_threshold
from forensics_core.honest_files import Calibrator
from forensics_core.models import SavedModel
from input_pipeline.batches import Example, Examples, stream
from input_pipeline.items import ItemSet
from input_pipeline.media.images import Photo
from input_pipeline.media.pixels import resize
from input_pipeline.sources import Source
from magjax.data import composers, composite_section
from magjax.detectors import TrainedDetector, method_of
from magjax.methods import peak

_PICTURES = 320  # Every second one is untouched.
_MIN_FALSE_ALARMS = 3  # A low rate takes more pictures, so that this many untouched ones are flagged.
_SIZE = 480, 320
_PIXELS = 2000  # This many are drawn from each composite.
log = logging.getLogger("magjax")


def _scores(saved: SavedModel, photos: ItemSet) -> Iterator[float]:
    method = method_of(saved)
    for item in progress(photos.items, len(photos.items), "Scoring"):
        try:
            image = photos.load(item)
            photo = Photo(image.pixels, image.orientation, {}, transparent=image.transparent)
            yield method.on_photo(photo, item.path).score
        except BadFile as error:
            log.warning("Skipped: %s", error)


def _fit(saved: SavedModel, photos: ItemSet, false_alarms: float) -> dict[str, Any]:
    require_enough(len(photos.items), false_alarms)
    own = without_threshold(saved.calibration)
    scores = list(_scores(replace(saved, calibration=own), photos))
    # Under its own threshold, `clones` would flag a photo and have no pair of regions to show.
    return own | fit_threshold(scores, false_alarms, only_raise=saved.config.get("method") == "clones")


CALIBRATOR = Calibrator("image", _scores, _fit)


def calibration_for(saved: SavedModel, folders: Sequence[PathLike], false_alarms: float) -> dict[str, Any]:
    """Calibrates on folders of honest photos or, with none, on what the model's run held out."""
    if not folders and saved.config["task"] == "splices" and saved.weights:
        data = composite_section(ConfigDict(saved.config["data"]))
        if data is not None:
            return _on_composites(saved, data, false_alarms)
    return CALIBRATOR.for_export(saved, Source("real", folders), false_alarms)


def _on_composites(saved: SavedModel, data: ConfigDict, false_alarms: float) -> dict[str, Any]:
    """Returns lines for a model's map and score with which `false_alarms` of untouched ones are flagged."""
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
    from sklearn.linear_model import LogisticRegression  # It is slow to import, and a run does without.

    fit = LogisticRegression().fit(values[:, None].astype(float), labels)
    if fit.coef_.item() <= 0:
        raise UsageError(
            "The model does no better than chance on held-out photos, so it cannot be calibrated."
        )
    return fit.coef_.item(), fit.intercept_.item()
