"""What a model's name stands for."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from forensics_core.saved import Saved, model_name
from input_pipeline.files import PathLike
from input_pipeline.images import Picture, read_photo, upright
from magjax.baselines.cfa import cfa
from magjax.baselines.dct import dct
from magjax.baselines.noi import noi
from magjax.detection.interface import Detection, Detector
from magjax.detection.trained import TrainedDetector

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped"
CLASSICAL: dict[str, Callable[[np.ndarray], np.ndarray]] = {"noi": noi, "cfa": cfa, "dct": dct}


def read_model(model: PathLike | None) -> Saved:
    return Saved.named(model, SHIPPED_FOLDER, "inference", list(CLASSICAL))


def load_detector(model: PathLike | None) -> Detector:
    if method := CLASSICAL.get(model_name(model)):
        return lambda pixels: Detection.of(method(pixels))
    return TrainedDetector(read_model(model))


def load_model(model: PathLike | None = None) -> Callable[[Picture], Detection]:
    """A workdir, an exported folder, `noi`, `cfa`, `dct` or, left out, the shipped model.

    The result is called with a path or with uint8 (H, W, 3) RGB pixels, and may raise `BadFile`. Its map is
    upright. Raises `UsageError`.
    """
    detector = load_detector(model)

    def examine(picture: Picture) -> Detection:
        photo = read_photo(picture)
        found = detector(photo.pixels)
        return Detection(upright(found.map, photo.orientation), found.score)

    return examine
