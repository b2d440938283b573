"""ManTra-Net's examples: first patches that have had one manipulation, then forgeries.

| key | array |
| --- | --- |
| `spliced` | uint8 (S, S, 3) |
| `mask` | uint8 (S, S) of 0 and 1; empty in the first stage |
| `manipulation` | int32 (): its place in `MANIPULATIONS`; −1 in the second stage |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.batches import Example, Examples
from input_pipeline.splices import history, shapes
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.patches import compressed, random_patch
from input_pipeline.splices.sources import Source

Manipulation = Callable[[np.ndarray, Generator], np.ndarray]  # of uint8 (H, W, 3)
_SQUARE = np.ones((2, 2), np.uint8)


def _blur(low: float, high: float, amount: float = -1) -> Manipulation:
    return lambda pixels, rng: history.sharpened(pixels, rng.uniform(low, high), amount)


def _noise(low: float, high: float, channels: int) -> Manipulation:
    return lambda x, rng: history.to_bytes(
        x + rng.normal(0, rng.uniform(low, high), (*x.shape[:2], channels))
    )


def _resampled(way: int) -> Manipulation:
    def change(pixels: np.ndarray, rng: Generator) -> np.ndarray:
        scale = rng.uniform(0.5, 0.8)
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cv2.resize(small, pixels.shape[1::-1], interpolation=way)

    return change


def _saved(format: str, low: int, high: int) -> Manipulation:
    return lambda pixels, rng: compressed(pixels, format, int(rng.integers(low, high)))


MANIPULATIONS: dict[str, Manipulation] = {
    "none": lambda x, _: x,
    "slight blur": _blur(0.5, 0.8),
    "strong blur": _blur(1.2, 2.5),
    "median": lambda x, _: cv2.medianBlur(x, 3),
    "bilateral": lambda x, rng: cv2.bilateralFilter(x, 5, rng.uniform(20, 60), 3),
    "sharpening": _blur(0.7, 1.5, amount=1.2),
    "erosion": lambda x, _: cv2.erode(x, _SQUARE),
    "dilation": lambda x, _: cv2.dilate(x, _SQUARE),
    "slight colour noise": _noise(1.5, 4, 3),
    "strong colour noise": _noise(6, 12, 3),
    "grey noise": _noise(3, 10, 1),
    "impulse noise": lambda x, rng: np.where(rng.random((*x.shape[:2], 1)) < 0.02, 255 - x, x),
    "nearest resampling": _resampled(cv2.INTER_NEAREST_EXACT),
    "cubic resampling": _resampled(cv2.INTER_CUBIC),
    "demosaicing": history.demosaic,
    "slight JPEG": _saved("JPEG", 60, 85),
    "strong JPEG": _saved("JPEG", 20, 45),
    "WebP": _saved("WEBP", 30, 80),
    "posterising": lambda x, _: x // 16 * 16 + 8,
    "equalising": lambda x, _: np.dstack([cv2.equalizeHist(plane) for plane in cv2.split(x)]),
}
_CHANGES = tuple(MANIPULATIONS.values())


def manipulated(sources: Sequence[Source], size: int) -> Examples:
    def make(item: int, rng: Generator) -> Example:
        kind = int(rng.integers(len(_CHANGES)))
        pixels = _CHANGES[kind](random_patch(sources[item].pixels(), size, rng), rng)
        return _example(pixels, np.zeros((size, size)), kind)

    return Examples(len(sources), make)


def forged(composer: Composer, size: int, enhanced_share: float = 0.0) -> Examples:
    """Composites or, for `enhanced_share` of them, photos of which one region has had a manipulation."""

    def make(item: int, rng: Generator) -> Example:
        made = composer.make(item, (size, size), rng, spliced=rng.random() >= enhanced_share)
        if made.mask is not None:
            return _example(made.pixels, made.mask)
        height, width = (int(side) for side in rng.integers(size // 4, 3 * size // 4, size=2))
        mask = np.zeros((size, size), np.uint8)
        top, left = rng.integers(size - height + 1), rng.integers(size - width + 1)
        mask[top : top + height, left : left + width] = shapes.free_form(height, width, rng)
        changed = _CHANGES[rng.integers(1, len(_CHANGES))](made.pixels, rng)
        return _example(np.where(mask[..., None], changed, made.pixels), mask)

    return Examples(len(composer.sources), make)


@dataclass(frozen=True, kw_only=True)
class Staged(Examples):
    """A run's first `switch` examples come from `first`."""

    first: Examples
    switch: int

    def draw(self, item: int, seed: int, index: int) -> Example:
        return self.first.draw(item, seed, index) if index < self.switch else super().draw(item, seed, index)


def _example(pixels: np.ndarray, mask: np.ndarray, kind: int = -1) -> Example:
    return {"spliced": pixels, "mask": mask.astype(np.uint8), "manipulation": np.asarray(kind, np.int32)}
