"""What a model's name stands for."""

from pathlib import Path

from forensics_core.models.restored import Restored
from forensics_core.models.saved import Saved, model_name
from input_pipeline.media.files import PathLike
from magjax.detection.interface import METHODS, Detector, Method
from magjax.detection.trained import TrainedDetector

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped"


class TrainedModel(Method, Restored):
    def __init__(self, name: str, saved: Saved) -> None:
        super().__init__(name, detector := TrainedDetector(saved))
        self.module, self.variables, self.step = detector.module, detector.variables, saved.step


def read_model(model: PathLike | None, step: int | None = None) -> Saved:
    return Saved.named(model, SHIPPED_FOLDER, ["splices"], list(METHODS), step)


def load_method(model: PathLike | Detector | None, name: str = "") -> Method:
    """Of whatever may stand for a model: a name, a folder, a loaded model or a function."""
    if callable(model):
        name = name or getattr(model, "name", None) or getattr(model, "__name__", "function")
        return (
            Method(name, model.function, model.as_stored)
            if isinstance(model, Method)
            else Method(name, model)
        )
    return load_method(load_model(model), name or model_name(model))


def load_model(model: PathLike | None = None, *, step: int | None = None) -> Method:
    """A workdir, an exported folder, a method such as `noi`, `cfa` or `dct` or, left out, the shipped model.

    The result is called with a path or with uint8 (H, W, 3) RGB pixels, and its `batch` with several. Its map
    is upright, and it may raise `BadFile`. A trained one has its Flax `module`, `params`, `variables` and
    `step`, which is a workdir's newest unless given here. Raises `UsageError`.
    """
    if model_name(model) in METHODS and step is None:
        return METHODS[model_name(model)]
    return TrainedModel(model_name(model), read_model(model, step))
