"""Labelled photos and videos, in the one form that folders, manifests, data sets and plug-ins share."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile, UsageError
from input_pipeline.media.images import Photo

_AUTHENTIC = ("0", "real", "authentic", "false", "no", "genuine", "original", "pristine")
_FORGED = ("1", "fake", "spliced", "true", "yes", "forged", "forgery", "tampered", "manipulated", "deepfake")


@dataclass(frozen=True)
class Item:
    """A photo or video, its label, and the files that annotate it. Making one reads no file."""

    path: Path
    forged: bool = False  # the label: a photo is spliced, or a video has a swapped face
    mask: Path | None = None
    split: str = ""  # "train", "validation" or "test"; empty if the source names none
    group: str = ""  # items of one group always stay in the same split
    name: str = ""  # its place in its set, such as "Tp/1.jpg"; results are filed under it
    backgrounds: tuple[Path, ...] = ()  # photos to try subtracting, when there is no mask
    classes: Path | None = None  # its class map, or the annotations that the map is drawn from
    fault: str = ""  # a sentence that says why it cannot be used, if that is known without reading it
    dataset: str = ""  # the prepared data set that holds it and its mask, if one does
    line: int = 0  # its line in a manifest

    @property
    def files(self) -> list[Path]:
        """Every file that the item names."""
        return [path for path in (self.path, self.mask, *self.backgrounds, self.classes) if path]


@dataclass(frozen=True)
class LabelledImage:
    """A loaded photo with its labels. All arrays are as the file stores them, before any EXIF turn."""

    name: str
    pixels: np.ndarray  # uint8 (H, W, 3)
    mask: np.ndarray | None = None  # bool (H, W), true where spliced; None if authentic or without a mask
    classes: np.ndarray | None = None  # uint8 (H, W): 0 for no object, k for class_names[k - 1]
    orientation: int = 1
    ignored: np.ndarray | None = None  # bool (H, W): pixels that the mask leaves undecided
    transparent: np.ndarray | None = None  # bool (H, W)
    note: str | None = None  # a remark of the image reader
    header: Mapping[str, Any] = field(default_factory=dict)  # as `Photo.header`

    @classmethod
    def of(cls, name: str, photo: Photo) -> "LabelledImage":
        """Returns a photo that has no labels yet."""
        keys = ("pixels", "orientation", "transparent", "note", "header")
        return cls(name, **{key: getattr(photo, key) for key in keys})


@dataclass(frozen=True)
class ItemSet:
    """The items of a source, and the way to load them."""

    items: Sequence[Item]
    read: Callable[[Item], Any]
    notes: tuple[str, ...] = ()  # sentences on what was left out on purpose, or derived
    class_names: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()  # of the whole source

    @property
    def usable(self) -> list[Item]:
        """The items that have no known fault."""
        return [item for item in self.items if not item.fault]

    @property
    def skipped(self) -> list[Item]:
        """The items that have a known fault."""
        return [item for item in self.items if item.fault]

    def load(self, item: Item) -> Any:
        """Returns a photo's `LabelledImage` or a video's `Tracks`, or raises `BadFile`."""
        if item.fault:
            raise BadFile(item.fault)
        return self.read(item)

    def subset(self, items: Iterable[Item]) -> "ItemSet":
        """Returns the same set with only these items."""
        return replace(self, items=list(items))


def masked(image: Path, mask: Path | None, expected: Path | str, classes: Path | None = None) -> Item:
    """Returns the item of a spliced image. If no mask was found, its fault says where one was expected."""
    fault = "" if mask else f"{image} has no mask: expected {expected}."
    return Item(image, forged=True, mask=mask, classes=classes, fault=fault)


def parse_label(label: object) -> bool | None:
    """Returns whether a label such as 1, "fake" or "real" means forged, or None if it is unclear."""
    word = str(label).lower()
    with suppress(ValueError):  # A spreadsheet may save a column of numbers as 1.0 or 1,00.
        word = f"{float(word.replace(',', '.')):g}"
    return word in _FORGED if word in _AUTHENTIC + _FORGED else None


def item_from_dict(fields: Any, kind: str, root: Path, where: str) -> Item:
    """Returns the item that a plug-in's dict describes, or raises `UsageError`.

    `kind` is "image" or "video", paths start at `root`, and `where` names the dict in messages.
    """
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
    # Many fake videos have no mask, so there its absence says nothing.
    label = fields.get("label", bool(mask) if mask or kind == "image" else None)
    forged = parse_label(label)
    if not path or forged is None:
        raise UsageError(
            f"{where} has the {kind} {fields[kind]!r} and the label {label!r}. "
            "Give a path, and 1 for fake or 0 for real."
        )
    fault = f"{path} is labelled spliced, but has no mask." if forged and not mask and kind == "image" else ""
    group = "" if fields.get("group") is None else str(fields["group"])
    return Item(path, forged, mask, split=fields.get("split") or "", group=group, fault=fault)


def size_and_time(path: Path) -> tuple[int, int]:
    """Returns a file's size and modification time, or zeros if it is missing: reading it will say so."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
