"""What a download holds, worked out from its file names before any image is read."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.entries import Entry, size_and_time


@dataclass(frozen=True)
class Plan:
    root: Path
    splits: Mapping[str, Sequence[Entry]]
    config: str = "default"
    read_mask: Callable[[Path], np.ndarray] | None = None  # for a set's own convention: upright bool (H, W)
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what is left out on purpose, or derived
    read_record: Callable[[Entry], dict[str, Any]] | None = None  # for what is not a labelled image
    read_classes: Callable[[Entry], np.ndarray] | None = None  # in place of NumPy archives
    left_out: Mapping[str, Sequence[Entry]] = field(default_factory=dict)  # by a sentence; {} is the count
    beside: Sequence[Path] = ()  # folders of the download that lie outside its root
    scratch: Path | None = None  # work that outlives a kill, and is removed when the records are whole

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
