"""What a download holds, worked out from its file names before any image is read."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from input_pipeline.media.masks import read_mask


@dataclass(frozen=True)
class Entry:
    """One image or video, and the files that label it."""

    image: Path
    spliced: bool = False  # for a video: a face is swapped
    mask: Path | None = None
    backgrounds: tuple[Path, ...] = ()  # photos to try subtracting, when there is no mask
    classes: Path | None = None
    fault: str = ""  # the sentence that says why it cannot be used, when the names show that already

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.image, self.mask, *self.backgrounds, self.classes) if path]


def masked(image: Path, mask: Path | None, expected: Path | str, classes: Path | None = None) -> Entry:
    """A spliced image whose mask may not have been found at `expected`."""
    fault = "" if mask else f"{image} has no mask: expected {expected}."
    return Entry(image, spliced=True, mask=mask, classes=classes, fault=fault)


def size_and_time(path: Path) -> tuple[int, int]:
    """Zeros for a file that is not there: reading it will say so."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Plan:
    root: Path
    splits: Mapping[str, Sequence[Entry]]
    config: str = "default"
    read_mask: Callable[[Path], np.ndarray] = read_mask  # gives upright bool (H, W)
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what is left out on purpose, or derived
    read_tracks: Callable[[Entry], Mapping[str, np.ndarray]] | None = None  # for videos
    read_classes: Callable[[Entry], np.ndarray] | None = None  # in place of NumPy archives

    def name_of(self, entry: Entry) -> str:
        return entry.image.relative_to(self.root).as_posix()

    def fingerprint(self) -> str:
        """Changes when a file is added, removed, replaced, or moved to another folder or split.

        Sizes and times stand in for contents, which would take minutes to read at every start.
        """
        digest = hashlib.sha256(ascii(self.class_names).encode())
        for split, entries in sorted(self.splits.items()):
            for entry in entries:
                files = [(str(path), size_and_time(path)) for path in entry.files]
                digest.update(ascii((split, entry.spliced, files)).encode())
        return digest.hexdigest()[:12]
