"""What a model's name stands for."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from forensics_base.locations import PathLike
from forensics_core.models.loaded import Loaded
from forensics_core.models.saved import Saved, model_name
from magjax.detection.consistency import ConsistencyDetector
from magjax.detection.interface import METHODS, Detection, Detector, Method
from magjax.detection.trained import TrainedDetector

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped"
DETECTORS: dict[str, type[TrainedDetector | ConsistencyDetector]] = {  # by task
    "splices": TrainedDetector,
    "mantra": TrainedDetector,
    "lsc": ConsistencyDetector,
}


def read_model(model: PathLike | None, step: int | None = None) -> Saved:
    return Saved.named(model, SHIPPED_FOLDER, DETECTORS, list(METHODS), step)


def load_model(model: PathLike | None = None, *, step: int | None = None) -> Loaded[Detection]:
    """A workdir, an exported folder, a method such as `noi`, `cfa` or `dct` or, left out, the shipped model.

    The result is called with a path or with uint8 (H, W, 3) RGB pixels, and its `batch` with several. Its map
    is upright, and it may raise `BadFile`. A trained one has its Flax `module`, `params`, `variables` and
    `step`, which is a workdir's newest unless given here. Raises `UsageError`.
    """
    if (name := model_name(model)) in METHODS and step is None:
        return Loaded(METHODS[name], None, {}, {}, 0)
    saved = read_model(model, step)
    detector = DETECTORS[saved.config["task"]](saved)
    return Loaded(
        Method(name, detector, trims=True),
        detector.module,
        detector.variables["params"],
        detector.variables,
        saved.step,
    )


def load_method(model: PathLike | Detector | None, name: str = "") -> Method:
    """Of whatever may stand for a model: a name, a folder, a loaded model or a function."""
    found: Any = model if callable(model) else load_model(model)
    found = found.examine if isinstance(found, Loaded) else found
    method = found if isinstance(found, Method) else Method(getattr(found, "__name__", "function"), found)
    return replace(method, name=name or method.name)
