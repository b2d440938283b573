"""Images with splice masks: the form that folders and prepared data sets share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from input_pipeline.items import LabelledImage

T = TypeVar("T")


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
    spliced: Sequence[LabelledImage]
    authentic: Sequence[LabelledImage] = ()
    class_names: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # a sentence for each image left out, naming the files and the reason
    names: Sequence[str] = ()  # of the spliced, authentic and unmasked images, known without loading them
    skipped_names: Sequence[str] = ()  # a prepared set keeps only the sentences
    skipped_authentic: Sequence[str] = ()  # among `skipped_names`
    notes: tuple[str, ...] = ()  # what was left out on purpose, or derived
    unmasked: Sequence[LabelledImage] = ()  # forgeries without a mask, which count in image-level figures alone
