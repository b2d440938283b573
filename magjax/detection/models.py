"""What a model's name stands for."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from input_pipeline.errors import UsageError
from input_pipeline.files import PathLike
from magjax.baselines.cfa import cfa
from magjax.baselines.dct import dct
from magjax.baselines.noi import noi
from magjax.detection.interface import Detection, Detector

SHIPPED = "shipped"
SHIPPED_FOLDER = Path(__file__).parents[1] / SHIPPED
CLASSICAL: dict[str, Callable[[np.ndarray], np.ndarray]] = {"noi": noi, "cfa": cfa, "dct": dct}


def model_name(model: PathLike | None) -> str:
    return SHIPPED if model is None else os.fspath(model)


def model_folder(model: PathLike | None) -> Path:
    """A name wins over a folder of that name, which `./name` reaches."""
    name = model_name(model)
    if name in CLASSICAL:
        raise UsageError(f"{name} is not a trained model.")
    if name != SHIPPED and not os.path.isdir(name):
        names = ", ".join([SHIPPED, *CLASSICAL])
        raise UsageError(f"There is no model {name}. Give a workdir, an exported folder, or one of {names}.")
    return SHIPPED_FOLDER if name == SHIPPED else Path(name)


def load_model(model: PathLike | None = None) -> Detector:
    """A workdir, an exported folder, `noi`, `cfa`, `dct` or, left out, the shipped model.

    The result is called with uint8 (H, W, 3) pixels, and gives a `Detection`. Raises `UsageError`.
    """
    if method := CLASSICAL.get(model_name(model)):
        return lambda pixels: Detection.of(method(pixels))
    folder = model_folder(model)

    from forensics_core.saved import Saved  # the classical methods need no JAX
    from magjax.detection.trained import TrainedDetector

    return TrainedDetector(Saved.read(folder, "annotator"))
