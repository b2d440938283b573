"""What an evaluation compares: models, folders of another tool's maps, and two floors."""

import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from forensics_core.models.saved import SHIPPED
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import as_stored
from input_pipeline.media.masks import read_grey
from input_pipeline.media.resizing import resize
from input_pipeline.splices.folders import ByName, by_stem
from input_pipeline.splices.labelled import Labelled
from magjax.detection.interface import Detection, Detector
from magjax.detection.models import load_method


@dataclass(frozen=True)
class Method:
    name: str
    examine: Callable[
        [Labelled, np.ndarray], Detection
    ]  # the image, and the pixels to look at; may raise BadFile
    sees_pixels: bool = True


def constant(pixels: np.ndarray) -> Detection:
    """Flags everything, so its AP and IoU are the spliced share of the image."""
    return Detection(np.ones(pixels.shape[:2], np.float32), 1.0)


def centre_blob(pixels: np.ndarray) -> Detection:
    """A Gaussian with σ a quarter of each side."""
    down, across = (np.exp(-2 * np.linspace(-1, 1, side, dtype=np.float32) ** 2) for side in pixels.shape[:2])
    return Detection(np.outer(down, across), 1.0)


FLOORS = {"constant": constant, "centre_blob": centre_blob}


def gather(
    models: Sequence[PathLike] | Mapping[str, Detector],
    maps: Sequence[PathLike],
    names: Sequence[str],
    folders: Sequence[PathLike] = (),
) -> list[Method]:
    """`names` and `folders` are the images'. With neither models nor maps, the shipped model is taken."""
    if isinstance(models, Mapping):
        detectors = {name: load_method(model, name) for name, model in models.items()}
    else:
        detectors = {os.fspath(model): load_method(model) for model in models or ([] if maps else [SHIPPED])}
    methods = [_of_detector(*named) for named in detectors.items()]
    methods += [_of_folder(folder, names, folders) for folder in dict.fromkeys(map(str, maps))]
    methods += [_of_detector(*named, sees_pixels=False) for named in FLOORS.items()]
    for index, method in enumerate(methods):
        if method.name in (other.name for other in methods[:index]):
            raise UsageError(f"Two methods are named {method.name}. Write the folder as ./{method.name}.")
    return methods


def _of_detector(name: str, detector: Detector, sees_pixels: bool = True) -> Method:
    return Method(name, lambda _, pixels: load_method(detector, name).examine(pixels), sees_pixels)


def _of_folder(folder: str, names: Sequence[str], folders: Sequence[PathLike]) -> Method:
    finder, rivals = ByName(folder, "map", folders), by_stem(names)

    @functools.cache
    def warn_once() -> None:
        logging.getLogger("magjax").warning(
            "Maps in %s of another size than their image are resized.", folder
        )

    def examine(image: Labelled, pixels: np.ndarray) -> Detection:
        if image.mask is None and rivals[image.name].count(image.name) > 1:
            raise BadFile(
                f"The authentic {image.name} has no map of its own: a spliced image has the same name."
            )
        grey = as_stored(read_grey(finder.find(image.name, rivals[image.name])), image.orientation)
        if grey.shape != image.pixels.shape[:2]:
            warn_once()
        return Detection.of(resize(grey / np.float32(255), *pixels.shape[:2]))

    return Method(folder, examine, sees_pixels=False)
