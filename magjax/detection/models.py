"""What a model's name stands for."""

from dataclasses import replace
from pathlib import Path

from forensics_core.models.saved import Saved, model_name
from input_pipeline.media.files import PathLike
from magjax.detection.interface import METHODS, Detector, Method
from magjax.detection.trained import TrainedDetector

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped"


def read_model(model: PathLike | None) -> Saved:
    return Saved.named(model, SHIPPED_FOLDER, "inference", list(METHODS))


def load_method(model: PathLike | Detector | None, name: str = "") -> Method:
    """Of whatever may stand for a model: a name, a folder, a loaded model or a function."""
    if callable(model):
        name = name or getattr(model, "name", None) or getattr(model, "__name__", "function")
        return replace(model, name=name) if isinstance(model, Method) else Method(name, model)
    if model_name(model) in METHODS:
        return replace(METHODS[model_name(model)], name=name or model_name(model))
    return Method(name or model_name(model), TrainedDetector(read_model(model)))


def load_model(model: PathLike | None = None) -> Method:
    return load_method(model)
