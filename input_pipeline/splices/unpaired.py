"""For translation: a modern photo as MAG's A, with classes and no splice, and a retro one as B."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.batches import Example, Examples
from input_pipeline.media.images import upright
from input_pipeline.media.resizing import resize
from input_pipeline.splices.examples import JITTER, ExampleSpec, paired
from input_pipeline.splices.labelled import Labelled


def unpaired(modern: Sequence[Labelled], retro: Sequence[Labelled], size: int) -> Examples:
    """An epoch has each modern photo once."""

    def make(item: int, rng: Generator) -> Example:
        a, b = (_square(photo, size, rng) for photo in (modern[item], retro[int(rng.integers(len(retro)))]))
        return paired(a, b, ExampleSpec(size, edge_width=1), rng)

    return Examples(len(modern), make)


def _square(photo: Labelled, size: int, rng: Generator) -> Labelled:
    """Upright and undistorted, or the discriminator could tell the two sets by their shapes."""
    pixels = upright(photo.pixels, photo.orientation)
    side = max(round(min(pixels.shape[:2]) / JITTER), 1)
    top, left = (rng.integers(length - side + 1) for length in pixels.shape[:2])
    window, classes = np.s_[top : top + side, left : left + side], photo.classes
    if classes is not None:
        classes = upright(classes, photo.orientation)[window]
        classes = cv2.resize(classes, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    return Labelled(photo.name, resize(pixels[window], size, size), None, classes)
