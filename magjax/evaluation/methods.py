"""What an evaluation compares: models, folders of another tool's maps, and two floors."""

import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core.evaluation import check_distinct
from input_pipeline.media.images import Photo, upright
from input_pipeline.media.masks import open_maps
from input_pipeline.media.resizing import resize
from input_pipeline.splices.folders import ByName, by_stem
from input_pipeline.splices.labelled import Labelled, LabelledSet
from magjax.detection.interface import Detection, Method


@dataclass(frozen=True)
class Contender:
    """`examine` takes an image and the stored pixels to look at. It gives an upright map."""

    name: str
    examine: Callable[[Labelled, np.ndarray], Detection]  # may raise BadFile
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
    methods: Sequence[Method],
    maps: Sequence[str],
    sets: Mapping[str, LabelledSet],
    photos: Sequence[PathLike] = (),
    masks: Sequence[PathLike] = (),
) -> dict[str, list[Contender]]:
    """By set. The folders of `photos` and `masks` may lie among the maps, and masks serve as maps."""
    folders = [
        *photos,
        *(each for each in masks if os.path.realpath(each) not in map(os.path.realpath, maps)),
    ]
    check_distinct([*(method.name for method in methods), *maps, *FLOORS])
    floors = [_of_method(Method(*named), sees_pixels=False) for named in FLOORS.items()]
    homes = {tool: _homes(tool, sets) for tool in maps}
    return {
        name: [
            *map(_of_method, methods),
            *(_of_folder(tool, homes[tool][name], images.names, folders) for tool in maps),
            *floors,
        ]
        for name, images in sets.items()
    }


def _of_method(method: Method, sees_pixels: bool = True) -> Contender:
    def examine(image: Labelled, pixels: np.ndarray) -> Detection:
        size = "" if pixels.shape == image.pixels.shape else " resized to {1}×{0}".format(*pixels.shape)
        hidden = image.transparent
        hidden = None if hidden is None else resize(hidden * np.uint8(255), *pixels.shape[:2]) > 0
        return method.on_photo(Photo(pixels, image.orientation, {}, transparent=hidden), image.name + size)

    return Contender(method.name, examine, sees_pixels)


def _homes(tool: str, sets: Mapping[str, LabelledSet]) -> dict[str, Path]:
    """Of several sets, each has its maps in the subfolder of its name, if there is one."""
    own = {name: Path(tool, name.lstrip("/")) for name in sets}
    homes = {name: path if len(sets) > 1 and path.is_dir() else Path(tool) for name, path in own.items()}
    owners: dict[str, str] = {}
    for name in (name for name, home in homes.items() if home == Path(tool)):
        for image in sets[name].names:
            if (other := owners.setdefault(Path(image).stem.lower(), name)) != name:
                raise UsageError(
                    f"{other} and {name} both have an image named like {image}, so their maps cannot be told "
                    f"apart. Put them in {own[other]} and {own[name]}."
                )
    return homes


def _of_folder(tool: str, folder: Path, names: Sequence[str], folders: Sequence[PathLike]) -> Contender:
    finder, rivals, read_map = ByName(folder, "map", folders), by_stem(names), open_maps(folder)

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
        map = read_map(finder.find(image.name, rivals[image.name]))
        if map.shape != upright(image.pixels[..., 0], image.orientation).shape:
            warn_once()
        return Detection.of(resize(map, *upright(pixels[..., 0], image.orientation).shape))

    return Contender(tool, examine, sees_pixels=False)
