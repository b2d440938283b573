"""What every loaded model offers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from forensics_core.nn import Tree
from input_pipeline.media.images import Picture

Found = TypeVar("Found")


@dataclass(frozen=True, repr=False)
class Loaded(Generic[Found]):
    """`module.apply(variables, ...)` runs the Flax module as it was trained, on a batch of any size."""

    examine: Callable[[Picture], Found]
    module: Any
    params: Tree
    variables: Tree  # `params`, and `batch_stats` or a frozen backbone if it has them
    step: int

    def __call__(self, picture: Picture) -> Found:
        return self.examine(picture)

    def batch(self, pictures: Iterable[Picture]) -> list[Found]:
        """Of paths, of pictures of any sizes, or of one uint8 (N, H, W, 3) array."""
        return [self(picture) for picture in pictures]
