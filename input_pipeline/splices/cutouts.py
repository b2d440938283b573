"""The photos that composites are made from, their annotated objects, and the pieces cut from them.

Masks are uint8 (H, W) of 0 and 1.
"""

import json
import logging
import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import cachetools
import cv2
import numpy as np
import psutil
from numpy.random import Generator
from pycocotools import mask as coco_mask

from forensics_base.errors import BadFile, UsageError
from forensics_base.parallel import WORKERS
from input_pipeline.augmentations import log_uniform, random_window, resample
from input_pipeline.folders import list_real, list_samples, with_masks
from input_pipeline.items import Item
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_mask
from input_pipeline.media.pixels import at_most

_LONGEST_SIDE = 1600  # larger photos are scaled down on reading, which bounds the time an example takes
# Photos are cached, because decoding takes two thirds of a composite's time.
_CACHE_BYTES = max(psutil.virtual_memory().total // 6, 2**29) // int(os.environ.get(WORKERS, 1))
_SMALLEST_OBJECT = 1200  # pixels
_MARGIN = 10  # pixels around an object, for snapping and feathering
_MOST_ENLARGED = 1.5  # If an object were enlarged more, its blur alone would give the splice away.


@dataclass(frozen=True)
class Instance:
    """An annotated object in a photo."""

    category: str  # empty for one that is known by its mask alone
    segmentation: Any  # COCO polygons or run lengths
    box: tuple[float, ...]  # left, top, width, height
    area: float
    crowd: bool


@dataclass(frozen=True)
class SourcePhoto:
    """A photo that serves as a host or a donor."""

    path: Path
    name: str  # its place in its folder
    instances: tuple[Instance, ...] | None = None  # None without annotations
    size: tuple[int, int] = (0, 0)  # the width and height that the annotations refer to
    annotations: Path | None = None  # the annotations' file, if they have classes

    def pixels(self) -> np.ndarray:
        """Returns the upright uint8 (H, W, 3) pixels, which are cached and therefore read-only."""
        pixels, size = _read(self.path)
        # A mask file may have been saved at another scale. Only its shape says whether it is this photo's.
        rescaled = not self.annotations and math.isclose(
            size[0] * self.size[1], size[1] * self.size[0], rel_tol=0.01
        )
        if self.instances is not None and size != self.size and not rescaled:
            raise BadFile(
                f"{self.path} is {size[0]}×{size[1]}, but is annotated as {self.size[0]}×{self.size[1]}."
            )
        return pixels

    def class_map(self, names: Sequence[str]) -> np.ndarray:
        """Returns uint8 (H, W), with k where `names[k - 1]` is and 0 elsewhere. Small objects lie on top."""
        classes = np.zeros(self.pixels().shape[:2], np.uint8)
        for instance in sorted(self.instances or (), key=lambda instance: -instance.area):
            if instance.category in names:
                classes[self.mask(instance, classes.shape) > 0] = names.index(instance.category) + 1
        return classes

    def mask(self, instance: Instance, shape: tuple[int, ...]) -> np.ndarray:
        """Returns an instance's mask, for pixels of this shape."""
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
    """Returns a photo's pixels, shrunk if it is large, and its full width and height."""
    pixels = read_upright(path)
    height, width = pixels.shape[:2]
    pixels = at_most(pixels, _LONGEST_SIDE)
    pixels.flags.writeable = False
    return pixels, (width, height)


def find_photos(
    folders: Sequence[str], annotations: str = "", object_masks: Sequence[str] = ()
) -> list[SourcePhoto]:
    """Returns the folders' photos. Unless `annotations` names a COCO file, each folder's own is looked for.

    `object_masks` are folders with a mask for each photo. They belong to `folders` in order.
    """
    if len(object_masks) > len(folders):
        raise UsageError(
            "data.object_masks has more folders than data.photos, to which they belong in order."
        )
    photos = []
    for folder, masks in zip_longest(folders, object_masks):
        items = list_real([folder], "image")
        described = _read_masks(masks, items) if masks else {}
        for file in [Path(annotations)] if annotations else _annotation_files(Path(folder)):
            described |= _read_annotations(file)
        for item in items:
            fields = described.get(item.name, described.get(item.path.name, {}))
            photos.append(SourcePhoto(item.path, item.name, **fields))
    if annotations and all(photo.annotations is None for photo in photos):
        raise UsageError(f"{annotations} describes none of the photos in {', '.join(folders)}.")
    return photos


def sample_photos() -> list[SourcePhoto]:
    """Returns the built-in sample photos."""
    return [SourcePhoto(item.path, item.name) for item in list_samples()]


def commonest_categories(sources: Sequence[SourcePhoto], count: int) -> tuple[str, ...]:
    """Returns the names of the `count` categories that have the most objects."""
    counts = Counter(each.category for source in sources for each in source.instances or () if each.category)
    return tuple(sorted(counts, key=lambda name: (-counts[name], name))[:count])


def _read_masks(folder: str, items: Sequence[Item]) -> dict[str, dict[str, Any]]:
    """Reads each mask as one object. A photo without a usable one still serves as a host."""
    found, faults = {}, []
    for item in with_masks(items, folder):
        try:
            if not item.mask:
                raise BadFile(item.fault)
            mask = read_mask(item.mask).astype(np.uint8)
        except BadFile as error:
            faults.append(error)
            continue
        runs = coco_mask.encode(np.asfortranarray(mask))
        instance = Instance("", runs, tuple(cv2.boundingRect(mask)), int(mask.sum()), crowd=False)
        found[item.name] = {"instances": (instance,), "size": mask.shape[::-1]}
    if faults and not found:
        raise UsageError(f"{folder} has no mask for any photo. {faults[0]}")
    if faults:
        logging.getLogger("magjax").warning("%d photos give no object. The first: %s", len(faults), faults[0])
    return found


def _annotation_files(folder: Path) -> list[Path]:
    """Looks in the folder, beside it, and where COCO's own download has them."""
    folder = folder.resolve()
    places = (
        folder.glob("instances*.json"),
        folder.glob("annotations/instances*.json"),
        folder.parent.glob("instances.json"),
        [path for path in [folder.parent / f"annotations/instances_{folder.name}.json"] if path.is_file()],
    )
    return next(filter(None, map(sorted, places)), [])


def _read_annotations(file: Path) -> dict[str, dict[str, Any]]:
    try:
        coco = json.loads(file.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        found = defaultdict(list)
        for item in coco["annotations"]:
            if item.get("segmentation"):
                left, top, width, height, area = map(float, (*item["bbox"], item["area"]))
                box, crowd = (left, top, width, height), bool(item.get("iscrowd"))
                instance = Instance(names[item["category_id"]], item["segmentation"], box, area, crowd)
                found[item["image_id"]].append(instance)
        described = {}
        for image in coco["images"]:
            instances, size = tuple(found[image["id"]]), (image["width"], image["height"])
            described[image["file_name"]] = {"instances": instances, "size": size, "annotations": file}
        return described
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} is not a COCO instances file: {type(error).__name__} {error}.") from error


@dataclass(frozen=True)
class Cutout:
    """A piece of a photo, ready to paste."""

    pixels: np.ndarray  # uint8 (H, W, 3)
    alpha: np.ndarray  # float32 (H, W)
    category: str = ""


class Objects:
    """The annotated objects of some photos. Large, whole objects and rare classes are drawn more often."""

    def __init__(self, sources: Sequence[SourcePhoto]) -> None:
        self._all = [
            (source, instance)
            for source in sources
            for instance in source.instances or ()
            if instance.area >= _SMALLEST_OBJECT and not instance.crowd
        ]
        counts = Counter(instance.category for _, instance in self._all)
        self._cumulative = np.cumsum(
            [
                min(instance.area, 20_000) ** 0.5
                * counts[instance.category] ** -0.35
                * (0.4 if _touches_frame(source, instance) else 1)
                for source, instance in self._all
            ]
        )

    def __len__(self) -> int:
        return len(self._all)

    def cut(self, area: float, rng: Generator) -> Cutout:
        """Cuts out a random object, scaled to about `area` pixels."""
        for _ in range(4):
            source, instance = self._all[self._cumulative.searchsorted(rng.random() * self._cumulative[-1])]
            if instance.area * _MOST_ENLARGED**2 >= area:
                break
        pixels = source.pixels()
        mask = source.mask(instance, pixels.shape)
        left, top, width, height = cv2.boundingRect(mask)
        window = np.s_[
            max(top - _MARGIN, 0) : top + height + _MARGIN, max(left - _MARGIN, 0) : left + width + _MARGIN
        ]
        mask = _tidy(mask[window], pixels[window], rng)
        scale = min((area / max(int(mask.sum()), 1)) ** 0.5, _MOST_ENLARGED)
        return replace(_scaled(pixels[window], mask, scale, rng), category=instance.category)


def _touches_frame(source: SourcePhoto, instance: Instance) -> bool:
    left, top, width, height = instance.box
    return min(left, top, source.size[0] - left - width, source.size[1] - top - height) < 3


def cut_region(pixels: np.ndarray, area: float, scale: float, rng: Generator) -> Cutout:
    """Cuts out any part of a photo, which has about `area` pixels once it is resized by `scale`."""
    aspect = log_uniform(rng, 0.5, 2)
    side = (2 * area) ** 0.5 / scale
    window = _random_part(pixels, round(side * aspect**0.5), round(side / aspect**0.5), rng)
    height, width = window.shape[:2]
    mask = free_form(height, width, rng)
    if rng.random() < 0.5:
        mask = snap(mask, window, int(np.clip(min(height, width) // 10, 2, 14)))
    return _scaled(window, mask, scale, rng)


def refill(cutout: Cutout, pixels: np.ndarray, scale: float, rng: Generator) -> Cutout:
    """Fills a cutout's outline from another photo, so that being an object is not the clue."""
    height, width = cutout.alpha.shape
    window = _random_part(pixels, round(height / scale), round(width / scale), rng)
    return Cutout(resample(window, (width, height), rng), cutout.alpha)


def turn(cutout: Cutout, rng: Generator) -> Cutout:
    """Mirrors a cutout half of the time, and sometimes rotates it."""
    pixels, alpha = cutout.pixels, cutout.alpha
    if rng.random() < 0.5:
        pixels, alpha = cv2.flip(pixels, 1), cv2.flip(alpha, 1)
    if rng.random() < 0.3:
        height, width = alpha.shape
        angle = rng.normal(0, 12) if rng.random() < 0.8 else rng.uniform(-180, 180)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        size = np.ceil(np.abs(matrix[:, :2]) @ (width, height)).astype(int)
        matrix[:, 2] += (size - (width, height)) / 2
        pixels = cv2.warpAffine(
            pixels, matrix, size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        alpha = cv2.warpAffine(alpha, matrix, size.tolist())
    return Cutout(pixels, alpha, cutout.category)


def _random_part(pixels: np.ndarray, height: int, width: int, rng: Generator) -> np.ndarray:
    height, width = min(max(height, 4), pixels.shape[0]), min(max(width, 4), pixels.shape[1])
    return pixels[random_window(pixels.shape, height, width, rng)]


def _scaled(pixels: np.ndarray, mask: np.ndarray, scale: float, rng: Generator) -> Cutout:
    size = max(round(mask.shape[1] * scale), 2), max(round(mask.shape[0] * scale), 2)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    alpha = cv2.resize(mask.astype(np.float32), size, interpolation=method)
    return Cutout(resample(pixels, size, rng), alpha)


def free_form(height: int, width: int, rng: Generator) -> np.ndarray:
    """Returns the mask of a random blob, polygon, ellipse or rectangle that about fills the frame."""
    kind = rng.random()
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    radii = np.ones_like(angles)
    if kind < 0.6:
        waves = np.arange(1, 14)[:, None]
        heights = rng.normal(0, 0.35, waves.shape) / waves ** rng.uniform(0.7, 1.4)
        radii = np.exp((heights * np.cos(waves * angles + rng.uniform(0, 2 * np.pi, waves.shape))).sum(0))
    elif kind < 0.78:
        corners = rng.integers(3, 10)
        angles = (np.arange(corners) + rng.uniform(0, 0.8, corners)) * 2 * np.pi / corners
        radii = rng.uniform(0.5, 1, corners)
    elif kind < 0.9:
        angles, radii = (np.arange(4) + 0.5) * np.pi / 2, np.ones(4)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    points = (0.06 + 0.88 * (points - points.min(0)) / np.ptp(points, axis=0)) * (width, height)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [points.astype(np.int32)], (1,))
    return mask


def snap(mask: np.ndarray, pixels: np.ndarray, reach: int) -> np.ndarray:
    """Moves the outline to the strongest edge within `reach` pixels, as a selection tool does."""
    inside = cv2.erode(mask, _disc(reach))
    if inside.sum() < 0.15 * mask.sum():
        return mask
    markers = np.where(cv2.dilate(mask, _disc(reach)), 2 * inside, 1).astype(np.int32)
    snapped = cv2.watershed(np.ascontiguousarray(pixels), markers) == 2
    return cv2.medianBlur(snapped.astype(np.uint8), 3)


def _tidy(mask: np.ndarray, pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Removes the rim of old background that COCO's polygons leave, and a careful forger would not."""
    way = rng.random()
    if way < 0.6:
        mask = snap(mask, pixels, int(rng.integers(2, 6)))
    if 0.35 < way < 0.9:
        trimmed = cv2.erode(mask, _disc(1 if way < 0.6 else int(rng.integers(1, 4))))
        mask = trimmed if trimmed.sum() > 0.5 * mask.sum() else mask
    return mask


def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
