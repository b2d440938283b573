"""What one MAG step takes: a spliced image A with its labels, and an authentic image B.

| key | uint8 array |
| --- | --- |
| `spliced`, `authentic` | (S, S, 3) |
| `mask`, `edge` | (S, S) of 0 and 1 |
| `classes`, `authentic_classes` | (S, S): 0 for no object, k for the k-th class |
| `has_classes`, `authentic_has_classes` | (): 0 where the photo has no class labels |
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from forensics_base.errors import BadFile
from input_pipeline.batches import Example, Examples
from input_pipeline.media.images import upright
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.labelled import Labelled, LabelledSet
from input_pipeline.splices.shapes import edge_band

JITTER = 286 / 256  # a labelled image is scaled to this much over the size, then cropped


@dataclass(frozen=True)
class ExampleSpec:
    size: int
    edge_width: int
    with_authentic: bool = True  # False leaves B out, for a recipe that does not use it
    turned_share: float = 0.0  # of examples that get quarter turns, as phones store their photos


def from_composites(composer: Composer, spec: ExampleSpec, untouched_share: float = 0.0) -> Examples:
    """An epoch has each photo as A's host once. `untouched_share` of the As get no splice."""
    count, size = len(composer.sources), (spec.size, spec.size)

    def make(item: int, rng: Generator) -> Example:
        example = _arrays(composer.make(item, size, rng, spliced=rng.random() >= untouched_share), spec, rng)
        if spec.with_authentic:
            example |= _as_b(
                _arrays(composer.make(int(rng.integers(count)), size, rng, spliced=False), spec, rng)
            )
        return example

    return Examples(count, make)


def from_labelled(images: LabelledSet, spec: ExampleSpec) -> Examples:
    """Without authentic images, B is the largest untouched square of a spliced one. Both are upright."""

    def make(item: int, rng: Generator) -> Example:
        example = _arrays(_crop(_upright(images.spliced[item]), spec.size, rng), spec, rng)
        if spec.with_authentic:
            pool = images.authentic or images.spliced
            other = _untouched_part(_upright(pool[int(rng.integers(len(pool)))]))
            example |= _as_b(_arrays(_crop(other, spec.size, rng), spec, rng))
        return example

    return Examples(len(images.spliced), make)


def paired(a: Labelled, b: Labelled, spec: ExampleSpec, rng: Generator) -> Example:
    """Of two pictures that have the spec's size already."""
    return _arrays(a, spec, rng) | _as_b(_arrays(b, spec, rng))


def _arrays(image: Labelled, spec: ExampleSpec, rng: Generator) -> Example:
    blank = np.zeros(image.pixels.shape[:2], np.uint8)
    mask = blank if image.mask is None else image.mask.astype(np.uint8)
    planes = {
        "spliced": image.pixels,
        "mask": mask,
        "edge": edge_band(mask, spec.edge_width),
        "classes": blank if image.classes is None else image.classes,
    }
    mirror = -1 if rng.random() < 0.5 else 1
    turns = int(rng.choice((1, 2, 3), p=(0.45, 0.1, 0.45))) if rng.random() < spec.turned_share else 0
    planes = {key: np.rot90(plane[:, ::mirror], turns) for key, plane in planes.items()}
    return planes | {"has_classes": np.asarray(image.classes is not None, np.uint8)}


def _as_b(arrays: Example) -> Example:
    return {
        "authentic": arrays["spliced"],
        "authentic_classes": arrays["classes"],
        "authentic_has_classes": arrays["has_classes"],
    }


def _upright(image: Labelled) -> Labelled:
    mask, classes, ignored = (
        None if plane is None else upright(plane, image.orientation)
        for plane in (image.mask, image.classes, image.ignored)
    )
    return Labelled(image.name, upright(image.pixels, image.orientation), mask, classes, ignored=ignored)


def _crop(image: Labelled, size: int, rng: Generator) -> Labelled:
    side = round(size * JITTER)
    top, left = rng.integers(side - size + 1, size=2)

    def cut(plane: np.ndarray, way: int) -> np.ndarray:
        return cv2.resize(plane, (side, side), interpolation=way)[top : top + size, left : left + size]

    shrinks = min(image.pixels.shape[:2]) > side
    pixels = cut(image.pixels, cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    mask = None if image.mask is None else cut(image.mask * np.uint8(255), cv2.INTER_LINEAR) > 127
    classes = None if image.classes is None else cut(image.classes, cv2.INTER_NEAREST_EXACT)
    return Labelled(image.name, pixels, mask, classes)


def _untouched_part(image: Labelled) -> Labelled:
    if image.mask is None or not image.mask.any():
        return image
    doubtful = image.mask if image.ignored is None else image.mask | image.ignored
    room = cv2.distanceTransform(np.pad(~doubtful, 1).astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(room.argmax(), room.shape)
    reach = int(room.max()) - 1
    if reach < 2:
        raise BadFile(f"{image.name} has no untouched part to stand in for an authentic photo.")
    window = np.s_[row - reach : row + reach + 1, column - reach : column + reach + 1]
    classes = None if image.classes is None else image.classes[window]
    return Labelled(image.name, image.pixels[window], None, classes)
