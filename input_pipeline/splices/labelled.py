"""Images with splice masks: the form that folders and prepared data sets share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Labelled:
    """One image. All arrays are in the stored layout."""

    name: str  # its place in the folder or data set, with the file ending
    pixels: np.ndarray  # uint8 (H, W, 3)
    mask: np.ndarray | None = None  # bool (H, W), true where spliced; None for an authentic image
    classes: np.ndarray | None = None  # uint8 (H, W): 0 for no object, k for class_names[k - 1]
    orientation: int = 1
    ignored: np.ndarray | None = None  # bool (H, W): pixels that the mask leaves undecided
    transparent: np.ndarray | None = None  # bool (H, W)
    note: str | None = None  # the reader's


@dataclass(frozen=True)
class Lazy(Sequence[T], Generic[T]):
    """A sequence that loads an item from its key each time it is asked for."""

    keys: Sequence[Any]
    load: Callable[[Any], T]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self.load(self.keys[index])


@dataclass(frozen=True)
class LabelledSet:
    spliced: Sequence[Labelled]
    authentic: Sequence[Labelled] = ()
    class_names: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # a sentence for each image left out, naming the files and the reason
    names: Sequence[str] = ()  # of the spliced, authentic and unmasked images, known without loading them
    skipped_names: Sequence[str] = ()  # a prepared set keeps only the sentences
    skipped_authentic: Sequence[str] = ()  # among `skipped_names`
    notes: tuple[str, ...] = ()  # what was left out on purpose, or derived
    unmasked: Sequence[Labelled] = ()  # forgeries without a mask, which count in image-level figures alone
