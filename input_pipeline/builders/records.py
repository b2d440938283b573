"""One image as a stored record, and back. A change here needs a new `store.VERSION`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from input_pipeline.builders.arrays import read_classes
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.subtraction import mask_by_subtraction
from input_pipeline.entries import Entry
from input_pipeline.media.images import as_stored, encode, read_photo, read_upright, upright
from input_pipeline.media.mask_rules import Unclear
from input_pipeline.media.masks import read_grey, read_mask_and_ignored
from input_pipeline.splices.labelled import Labelled

_UNRELATED = 0.8  # a photo that differs from the forgery in more of its pixels is not its background
_UNDECIDED = 127  # in a stored mask


@dataclass(frozen=True)
class Schema:
    item: str  # of which a set must have one
    features: Callable[[Any, tuple[str, ...]], dict[str, Any]]  # from `tfds.features` and the class names
    supervised: tuple[str, str]  # the input, and what is learnt from it
    needs_fakes: bool = False
    counted: bool = True  # as fake or real


def _features(features: Any, _class_names: tuple[str, ...]) -> dict[str, Any]:
    return {
        "image": features.Image(doc="The downloaded file, byte for byte."),
        "label": features.ClassLabel(names=["authentic", "spliced"]),
        "mask": features.Image(shape=(None, None, 1), doc="White where spliced, and 127 where undecided."),
        "classes": features.Image(shape=(None, None, 1), doc="0 for no object."),
        "has_classes": np.bool_,
    }


IMAGES = Schema("spliced image", _features, ("image", "mask"), needs_fakes=True)


def to_record(entry: Entry, plan: Plan) -> dict[str, Any]:
    """The image's own bytes, with its labels as PNGs in the stored layout. Raises `BadFile`."""
    if entry.fault:
        raise BadFile(entry.fault)
    photo = read_photo(entry.image)
    shown = upright(photo.pixels, photo.orientation)
    # TFDS has no optional images, so a label that does not apply is stored as a black one.
    mask = classes = np.zeros(shown.shape[:2], bool)
    try:
        if entry.spliced:
            mask = _mask(entry, plan, shown)
        elif entry.mask and _drawn(entry.mask, plan).any():
            raise BadFile(f"it is labelled authentic, but {entry.mask} marks a splice.")
        if entry.classes:
            read = plan.read_classes
            classes = read(entry) if read else read_classes(entry.classes, len(plan.class_names))
            _same_size(classes, entry.classes, shown)
    except BadFile as error:
        raise BadFile(f"{entry.image} is left out: {error}") from error
    return {
        "image": entry.image.read_bytes(),
        "label": int(entry.spliced),
        "mask": encode(as_stored(mask, photo.orientation), "PNG"),
        "classes": encode(as_stored(classes, photo.orientation), "PNG"),
        "has_classes": entry.classes is not None,
    }


def from_record(record: Mapping[str, Any]) -> Labelled:
    photo = read_photo(record["image"])
    levels = read_grey(record["mask"]) if record["label"] else None
    undecided = None if levels is None else levels == _UNDECIDED
    return Labelled(
        name=os.fsdecode(record["name"]),
        pixels=photo.pixels,
        mask=None if levels is None else levels > _UNDECIDED,
        classes=read_grey(record["classes"]) if record["has_classes"] else None,
        orientation=photo.orientation,
        ignored=undecided if undecided is not None and undecided.any() else None,
        transparent=photo.transparent,
        note=photo.note,
    )


def _mask(entry: Entry, plan: Plan, shown: np.ndarray) -> np.ndarray:
    if entry.mask is None:
        return _subtracted(shown, entry.backgrounds)
    mask = _same_size(_drawn(entry.mask, plan), entry.mask, shown)
    if mask.max() in (0, _UNDECIDED):
        raise BadFile(f"{entry.mask} marks no pixel as spliced.")
    return mask


def _drawn(path: Path, plan: Plan) -> np.ndarray:
    """Bool, or uint8 if some pixels are undecided."""
    try:
        mask, undecided = (plan.read_mask(path), None) if plan.read_mask else read_mask_and_ignored(path)
    except BadFile as error:
        if isinstance(cause := error.__context__, Unclear):  # its advice is a flag that only folders take
            raise BadFile(f"{path} {cause.args[0]}. Save it in black and white.") from None
        raise
    return mask if undecided is None else np.where(undecided, _UNDECIDED, 255 * mask).astype(np.uint8)


def _subtracted(shown: np.ndarray, backgrounds: tuple[Path, ...]) -> np.ndarray:
    """The mask from the first photo that proves to be the background: some names have the ids swapped."""
    faults = []
    for path in backgrounds:
        try:
            background = _same_size(read_upright(path), path, shown)
        except BadFile as error:
            faults.append(str(error))
            continue
        mask = mask_by_subtraction(shown, background)
        if 0 < mask.mean() <= _UNRELATED:
            return mask
        faults.append(f"subtracting {path} leaves {'nearly everything' if mask.any() else 'nothing'}.")
    raise BadFile("; ".join(fault.rstrip(".") for fault in faults) + ".")


def _same_size(array: np.ndarray, path: Path, shown: np.ndarray) -> np.ndarray:
    if array.shape[:2] != shown.shape[:2]:
        found, wanted = (f"{each.shape[1]}×{each.shape[0]}" for each in (array, shown))
        raise BadFile(f"{path} is {found}, but the image is {wanted}.")
    return array
