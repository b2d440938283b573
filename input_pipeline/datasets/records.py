"""The builders of the two kinds of record: a labelled image, and a video's face tracks.

A built-in data set derives from one of them and lists its own download. For a plug-in, the classes at the end
take the items from the user's function. Changing a record needs a new `store.VERSION`.
"""

import itertools
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow_datasets as tfds

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.datasets.builder import Builder
from input_pipeline.datasets.listing import Listing, split_by_group
from input_pipeline.datasets.store import PLUGIN_SPLITS, UNDECIDED
from input_pipeline.faces.finder import finder_kind
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import PicklableFinder, TrackCache
from input_pipeline.items import Item, parse_label
from input_pipeline.media.images import encode, read_photo, read_upright
from input_pipeline.media.masks import AmbiguousMask, read_indices, read_mask_and_ignored
from input_pipeline.media.pixels import as_stored, upright

_UNRELATED = 0.8  # A photo that differs from the forgery in more of its pixels is not its background.
# Saving again as JPEG moves nine in ten untouched pixels of a CASIA image by 12 grey levels or less.
_NOISE = 16
_MIN_REGION = 40  # pixels
_MIN_CLEAR = 10  # pixels of a region that must differ by twice the noise; ringing along an edge has none
_MAX_HOLE = 200  # pixels; larger holes are real, such as the gap under an arm
_BRUSH = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class ImageBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of images, each stored byte for byte with its mask and class map as PNGs."""

    SPLITS: tuple[str, ...] = ("test",)  # the splits that a download can have
    SUPERVISED_KEYS = ("image", "mask")
    ITEM = "spliced image"
    NEEDS_FORGERIES = True

    def features(self) -> dict[str, Any]:
        grey = (None, None, 1)
        return {
            "image": tfds.features.Image(doc="The downloaded file, byte for byte."),
            "label": tfds.features.ClassLabel(names=["authentic", "spliced"]),
            "mask": tfds.features.Image(shape=grey, doc="White where spliced, and 127 where undecided."),
            "classes": tfds.features.Image(shape=grey, doc="0 for no object."),
            "has_classes": np.bool_,
        }

    def read_mask(self, path: Path) -> np.ndarray:
        """Returns an upright (H, W) mask: bool, or uint8 if some pixels are undecided."""
        try:
            mask, undecided = read_mask_and_ignored(path)
        except BadFile as error:
            cause = error.__context__
            if isinstance(cause, AmbiguousMask):  # The usual advice, --mask_rule, does not apply here.
                raise BadFile(f"{path} {cause.args[0]}. Save it in black and white.") from None
            raise
        return mask if undecided is None else np.where(undecided, UNDECIDED, 255 * mask).astype(np.uint8)

    def read_classes(self, image: Path, path: Path) -> np.ndarray:
        """Returns the upright uint8 (H, W) class map of `image` that `path` holds, with 0 for no object."""
        return read_indices(path).astype(np.uint8)

    def make_record(self, item: Item) -> dict[str, Any]:
        photo = read_photo(item.path)
        pixels = upright(photo.pixels, photo.orientation)
        # TFDS has no optional images, so a label that does not apply is stored as a black one.
        mask = classes = np.zeros(pixels.shape[:2], bool)
        try:
            if item.forged and item.mask:
                mask = _same_size(self.read_mask(item.mask), item.mask, pixels)
                if mask.max() in (0, UNDECIDED):
                    raise BadFile(f"{item.mask} marks no pixel as spliced.")
            elif item.forged:
                mask = _subtract_background(pixels, item.backgrounds)
            elif item.mask and self.read_mask(item.mask).any():
                raise BadFile(f"it is labelled authentic, but {item.mask} marks a splice.")
            if item.classes:
                classes = _same_size(self.read_classes(item.path, item.classes), item.classes, pixels)
        except BadFile as error:
            raise BadFile(f"{item.path} is left out: {error}") from error
        return {
            "image": item.path.read_bytes(),
            "label": int(item.forged),
            "mask": encode(as_stored(mask, photo.orientation), "PNG"),
            "classes": encode(as_stored(classes, photo.orientation), "PNG"),
            "has_classes": item.classes is not None,
        }


def _subtract_background(pixels: np.ndarray, candidates: tuple[Path, ...]) -> np.ndarray:
    """Subtracts the first candidate that proves to be the background. Some of CASIA's names swap the ids."""
    faults = []
    for path in candidates:
        try:
            background = _same_size(read_upright(path), path, pixels)
        except BadFile as error:
            faults.append(str(error))
            continue
        mask = _difference(pixels, background)
        if 0 < mask.mean() <= _UNRELATED:
            return mask
        faults.append(f"subtracting {path} leaves {'nearly everything' if mask.any() else 'nothing'}.")
    raise BadFile("; ".join(fault.rstrip(".") for fault in faults) + ".")


def _difference(forged: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Returns the bool (H, W) mask of where two uint8 (H, W, 3) images differ by more than JPEG noise."""
    difference = cv2.absdiff(forged, background).max(axis=2)
    changed = (cv2.medianBlur(difference, 3) > _NOISE).astype(np.uint8)

    count, regions, stats, _ = cv2.connectedComponentsWithStats(changed)
    clear = np.bincount(regions[difference > 2 * _NOISE], minlength=count)
    keep = (stats[:, cv2.CC_STAT_AREA] >= _MIN_REGION) & (clear >= _MIN_CLEAR)
    keep[0] = False  # the unchanged pixels

    # Where the pasted object happens to have the background's colour, it leaves cracks and holes.
    mask = cv2.morphologyEx(keep[regions].astype(np.uint8), cv2.MORPH_CLOSE, _BRUSH) > 0
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~mask).astype(np.uint8), connectivity=4)
    return mask | (stats[:, cv2.CC_STAT_AREA] <= _MAX_HOLE)[np.asarray(holes, int)]


def _same_size(array: np.ndarray, path: Path, pixels: np.ndarray) -> np.ndarray:
    if array.shape[:2] != pixels.shape[:2]:
        found, wanted = (f"{each.shape[1]}×{each.shape[0]}" for each in (array, pixels))
        raise BadFile(f"{path} is {found}, but the image is {wanted}.")
    return array


class VideoBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of videos, each stored as the fields of its `Tracks`."""

    SUPERVISED_KEYS = ("jpegs", "label")
    ITEM = "video"
    FOR_RECORDS = ("tracks",)

    def __init__(
        self, *, face_model: PathLike | None = None, rate: int | None = None, **options: Any
    ) -> None:
        """`face_model` finds the faces, in `rate` frames a second."""
        self.face_model = face_model
        self.rate = rate or RATE
        if self.rate != RATE:
            self.variant_prefix = f"rate{rate}_"
            self.variant_words = f" at {rate} frames a second"
        super().__init__(**options)

    def features(self) -> dict[str, Any]:
        def rows(dtype: type, *shape: int) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, encoding="bytes")

        return {
            "label": tfds.features.ClassLabel(names=["real", "fake"]),
            "labels": rows(np.int32),
            "track": rows(np.int32),
            "times": rows(np.float32),
            "boxes": rows(np.int32, 4),
            "frames": rows(np.float32, 4),
            "ends": rows(np.int64),
            "jpegs": rows(np.uint8),
        }

    def survey(self, source: PathLike, limit: int | None = None) -> Listing:
        config = self.variant_prefix + finder_kind(self.face_model)
        return replace(super().survey(source, limit), config=config)

    def write(self, config: str) -> None:
        # Tracks are cached until the records are whole, so that a stopped build can resume.
        scratch = self.home.local / ".tracks"
        finder = PicklableFinder(self.face_model)
        self.tracks = TrackCache(scratch, finder, finder_kind(self.face_model), self.rate)
        super().write(config)
        shutil.rmtree(scratch, ignore_errors=True)

    def make_record(self, item: Item) -> dict[str, Any]:
        return {"label": int(item.forged), **vars(self.tracks(item))}


class PluginBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """The data set `name`, whose items `function` yields when it is given the download's folder."""

    KIND: str  # the key of an item's file

    def __init__(self, *, name: str, function: Callable[[Path], Any], **options: Any) -> None:
        self.name = name
        self.function = function
        super().__init__(**options)

    def list_items(self, root: Path) -> Listing:
        items = self._read_items(root)
        groups: dict[str, dict[Item, str]] = defaultdict(dict)  # each item's group, by split
        for item in items:
            groups[item.split][item] = item.group or os.path.relpath(item.path, root)
        if "" in groups and len(groups) > 1:
            unsplit = next(iter(groups[""]))
            raise UsageError(f"The data set {self.name} gives {unsplit.path} no split, but others have one.")

        splits = {split: list(part) for split, part in groups.items()}
        notes = []
        if "" in groups and self.KIND == "image" and not any(item.group for item in items):
            splits = {"test": items}
        elif "" in groups:
            splits = split_by_group(groups[""], with_test=True)
            notes.append("The items name no split, so their groups are dealt out 80/10/10.")
        elif "train" in groups and "validation" not in groups:
            splits |= split_by_group(groups["train"], with_test=False)
            if splits["validation"]:
                notes.append("A tenth of train is held out for validation.")
        sides = [set(part.values()) for part in groups.values()]
        if leaks := {group for one, other in itertools.combinations(sides, 2) for group in one & other}:
            notes.append(
                f"Groups in more than one split, which flatters a model: {len(leaks)}, such as {min(leaks)}."
            )
        # Outputs are written under the items' names, so no name may contain `..`.
        top = Path(os.path.commonpath([root, *(item.path.parent for item in items)]))
        return Listing(top, splits, notes=tuple(notes))

    def _read_items(self, root: Path) -> list[Item]:
        items: dict[Path, Item] = {}
        for number, fields in enumerate(self.function(root) or (), 1):
            where = f"Item {number} of the data set {self.name}"
            item = _item_of(fields, self.KIND, root, where)
            if item.path in items:
                raise UsageError(f"{where} repeats {item.path}.")
            items[item.path] = item
        if not items:
            raise UsageError(f"The data set {self.name} finds no {self.KIND} in {root}.")
        return list(items.values())


def _item_of(fields: Any, kind: str, root: Path, where: str) -> Item:
    """Returns the item that a plug-in's dict describes. `where` names the dict in messages."""
    keys = (kind, "mask", "label", "split", "group")
    advice = f"Yield a dict with {kind}, and any of {', '.join(keys[1:])}."
    if not isinstance(fields, Mapping):
        raise UsageError(f"{where} is a {type(fields).__name__}. {advice}")
    if fields.get(kind) is None or not fields.keys() <= set(keys):
        raise UsageError(f"{where} has the keys {', '.join(map(str, fields))}. {advice}")

    def locate(key: str) -> Path | None:
        value = fields.get(key)
        if not isinstance(value, str | os.PathLike | None):
            raise UsageError(f"{where} needs a file's path as its {key}, and has a {type(value).__name__}.")
        return Path(os.path.abspath(root / value)) if value else None

    path, mask = locate(kind), locate("mask")
    # Many fake videos have no mask, so a video without one needs a label.
    label = fields.get("label", bool(mask) if mask or kind == "image" else None)
    forged = parse_label(label)
    if not path or forged is None:
        raise UsageError(
            f"{where} has the {kind} {fields[kind]!r} and the label {label!r}. "
            "Give a path, and 1 for fake or 0 for real."
        )
    if (split := fields.get("split") or "") not in ("", *PLUGIN_SPLITS):
        raise UsageError(f"{where} has the split {split!r}. Choose from {', '.join(PLUGIN_SPLITS)}.")
    fault = f"{path} is labelled spliced, but has no mask." if forged and not mask and kind == "image" else ""
    group = "" if fields.get("group") is None else str(fields["group"])
    return Item(path, forged, mask, split, group, fault=fault)


class PluginImages(PluginBuilder, ImageBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A user's own data set of spliced and authentic images."""

    KIND = "image"


class PluginVideos(PluginBuilder, VideoBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The face tracks of a user's own data set of videos."""

    KIND = "video"
