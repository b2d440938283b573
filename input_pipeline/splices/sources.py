"""The photos that composites are made from, with their objects if they have any."""

import json
import logging
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import cachetools
import cv2
import numpy as np
import psutil
from pycocotools import mask as coco_mask

from forensics_base.errors import BadFile, UsageError
from forensics_base.parallel import WORKERS
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_mask
from input_pipeline.splices.folders import ByName, by_stem

_LONGEST_SIDE = 1600  # larger photos are scaled down on reading, which bounds the time an example takes
# Decoding is two thirds of a composite's time.
_CACHE_BYTES = max(psutil.virtual_memory().total // 6, 2**29) // int(os.environ.get(WORKERS, 1))


@dataclass(frozen=True)
class Instance:
    category: str  # empty for one that is known by its mask alone
    segmentation: Any  # COCO polygons or run lengths
    box: tuple[float, ...]  # left, top, width, height
    area: float
    crowd: bool


@dataclass(frozen=True)
class Source:
    path: Path
    name: str  # its place in its folder
    instances: tuple[Instance, ...] | None = None  # None without annotations
    size: tuple[int, int] = (0, 0)  # the width and height that the annotations refer to
    annotations: Path | None = None  # their file, if they have classes

    def pixels(self) -> np.ndarray:
        """Upright uint8 (H, W, 3), shared between callers and so read-only."""
        pixels, size = _read(self.path)
        if self.instances is not None and size != self.size:
            raise BadFile(
                f"{self.path} is {size[0]}×{size[1]}, but is annotated as {self.size[0]}×{self.size[1]}."
            )
        return pixels

    def class_map(self, names: Sequence[str]) -> np.ndarray:
        """uint8, of the size of `pixels`: k where `names[k - 1]` is, or 0. Small objects lie on top."""
        classes = np.zeros(self.pixels().shape[:2], np.uint8)
        for instance in sorted(self.instances or (), key=lambda instance: -instance.area):
            if instance.category in names:
                classes[self.mask(instance, classes.shape) > 0] = names.index(instance.category) + 1
        return classes

    def mask(self, instance: Instance, shape: tuple[int, ...]) -> np.ndarray:
        """An instance as uint8 0 or 1, for `pixels` of this shape."""
        width, height = self.size
        if isinstance(instance.segmentation, list):
            mask = np.zeros(shape[:2], np.uint8)
            for polygon in instance.segmentation:
                points = np.reshape(polygon, (-1, 2)) * shape[1] / width - 0.5
                cv2.fillPoly(mask, [np.round(points * 16).astype(np.int32)], (1,), shift=4)
            return mask
        runs = instance.segmentation
        if isinstance(runs["counts"], list):
            runs = coco_mask.frPyObjects(runs, height, width)
        return cv2.resize(coco_mask.decode(runs), shape[1::-1], interpolation=cv2.INTER_NEAREST)


@cachetools.cached(cachetools.LRUCache(_CACHE_BYTES, lambda found: found[0].nbytes), lock=threading.Lock())
def _read(path: Path) -> tuple[np.ndarray, tuple[int, int]]:
    pixels = read_upright(path)
    height, width = pixels.shape[:2]
    if (scale := _LONGEST_SIDE / max(height, width)) < 1:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    pixels.flags.writeable = False
    return pixels, (width, height)


def find_sources(
    folders: Sequence[str], annotations: str = "", object_masks: Sequence[str] = ()
) -> list[Source]:
    """The folders' photos. Unless `annotations` names a file, each folder's own is looked for.

    `object_masks` are folders too, for the first of `folders`.
    """
    if len(object_masks) > len(folders):
        raise UsageError(
            "data.object_masks has more folders than data.photos, to which they belong in order."
        )
    sources = []
    for folder, masks in zip_longest(map(Path, folders), object_masks):
        paths = images_in(folder)
        described = _read_masks(masks, [p.relative_to(folder).as_posix() for p in paths]) if masks else {}
        for file in [Path(annotations)] if annotations else _annotation_files(folder):
            described |= _read_annotations(file)
        for path in paths:
            name = path.relative_to(folder).as_posix()
            sources.append(Source(path, name, *described.get(name, described.get(path.name, ()))))
    if annotations and all(source.annotations is None for source in sources):
        raise UsageError(f"{annotations} describes none of the photos in {', '.join(folders)}.")
    return sources


def commonest_categories(sources: Sequence[Source], count: int) -> tuple[str, ...]:
    counts = Counter(each.category for source in sources for each in source.instances or () if each.category)
    return tuple(sorted(counts, key=lambda name: (-counts[name], name))[:count])


def _read_masks(folder: str, names: Sequence[str]) -> dict[str, Any]:
    """Each mask is one object. A photo without a usable one still serves as a host."""
    finder, rivals, found, faults = ByName(folder, "mask"), by_stem(names), {}, []
    for name in names:
        try:
            mask = read_mask(finder.find(name, rivals[name])).astype(np.uint8)
        except BadFile as error:
            faults.append(error)
            continue
        runs = coco_mask.encode(np.asfortranarray(mask))
        found[name] = (
            (Instance("", runs, tuple(cv2.boundingRect(mask)), int(mask.sum()), False),),
            mask.shape[::-1],
        )
    if faults and not found:
        raise UsageError(f"{folder} has no mask for any photo. {faults[0]}")
    if faults:
        logging.getLogger("magjax").warning("%d photos give no object. The first: %s", len(faults), faults[0])
    return found


def _annotation_files(folder: Path) -> list[Path]:
    """In the folder, beside it, or where COCO's own download has them."""
    folder = folder.resolve()
    places = (
        folder.glob("instances*.json"),
        folder.glob("annotations/instances*.json"),
        folder.parent.glob("instances.json"),
        [path for path in [folder.parent / f"annotations/instances_{folder.name}.json"] if path.is_file()],
    )
    return next(filter(None, map(sorted, places)), [])


def _read_annotations(file: Path) -> dict[str, tuple[tuple[Instance, ...], tuple[int, int], Path]]:
    try:
        coco = json.loads(file.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        found = defaultdict(list)
        for item in coco["annotations"]:
            if item.get("segmentation"):
                left, top, width, height, area = map(float, (*item["bbox"], item["area"]))
                shape = item["segmentation"], (left, top, width, height), area, bool(item.get("iscrowd"))
                found[item["image_id"]].append(Instance(names[item["category_id"]], *shape))
        return {
            image["file_name"]: (tuple(found[image["id"]]), (image["width"], image["height"]), file)
            for image in coco["images"]
        }
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} is not a COCO instances file: {type(error).__name__} {error}.") from error
