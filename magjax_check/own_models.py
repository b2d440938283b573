"""A user's model as a check of its own: `--checks=splice,FOLDER`. Its finding has the folder's name."""

import os
import re
from collections.abc import Iterable

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, absolute, is_remote
from forensics_core.checking import Check
from forensics_core.exchange.runtime import Network
from forensics_core.models import SavedModel
from magjax.checks import RegionCheck
from magjax.detectors import DETECTORS, METHOD_TASK
from qnetjax.checks import FaceCheck


def is_model(given: str) -> bool:
    """Says whether a word of `--checks` that is no check's name stands for a model."""
    return is_remote(given) or os.path.isdir(os.path.expanduser(given))


def _name_of(model: str) -> str:
    """Returns the last part of a model's path, in characters that are safe in a file's name and a page."""
    return re.sub(r"[^\w@.-]+", "_", os.path.basename(absolute(model).rstrip("/")))


def _read(model: str) -> SavedModel:
    return SavedModel.read(model, [*DETECTORS, METHOD_TASK, "video"])


def require_usable(model: str, others: Iterable[str]) -> None:
    """Raises `UsageError` if the model is wrongly described, or if another check has its name."""
    if (name := _name_of(model)).casefold() in {_name_of(other).casefold() for other in others}:
        raise UsageError(f"{model} would be a second check named {name}. Give its folder another name.")
    if onnx := _read(model).onnx:
        Network(onnx)


def model_check(model: str, face_model: PathLike | None) -> Check:
    """Returns the check that runs a model of photos or of faces."""
    name = _name_of(model)
    if _read(model).config["task"] != "video":
        return RegionCheck(name, model, f".{name}.png")
    check = FaceCheck(model, face_model)
    check.name = name
    return check
