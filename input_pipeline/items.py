"""Labelled photos and videos, in the one form that folders, manifests, data sets and plug-ins share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from input_pipeline.media.images import Photo

_AUTHENTIC = ("0", "real", "authentic", "false", "no", "genuine", "original", "pristine")
_FORGED = ("1", "fake", "spliced", "true", "yes", "forged", "forgery", "tampered", "manipulated", "deepfake")


@dataclass(frozen=True)
class Item:
    """A photo or video, its label, and the files that annotate it. No file is read to make one."""

    path: Path
    forged: bool = False  # the label: a photo is spliced, or a video has a swapped face
    mask: Path | None = None
    split: str = ""  # "train", "validation" or "test"; empty if the source names none
    group: str = ""  # items of one group always stay in the same split
    name: str = ""  # its place in its set, such as "Tp/1.jpg"; results are filed under it
    backgrounds: tuple[Path, ...] = ()  # photos that may be its background, if it has no mask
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
    note: str | None = None  # what the user should know about how it was read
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
    notes: tuple[str, ...] = ()  # sentences that say what was left out on purpose, or was derived
    class_names: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()  # the names of all splits of the source, even in a subset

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


def parse_label(label: object) -> bool | None:
    """Returns whether a label such as 1, "fake" or "real" means forged, or None if it is unclear."""
    word = str(label).lower()
    with suppress(ValueError):  # A spreadsheet may save a column of numbers as 1.0 or 1,00.
        word = f"{float(word.replace(',', '.')):g}"
    return word in _FORGED if word in _AUTHENTIC + _FORGED else None


def size_and_time(path: Path) -> tuple[int, int]:
    """Returns a file's size and modification time, or zeros if it is missing: reading it will say so."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
