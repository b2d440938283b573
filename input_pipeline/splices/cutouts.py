"""Pieces cut from donor photos, ready to paste."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.splices import history, shapes
from input_pipeline.splices.sources import Instance, Source

_SMALLEST_OBJECT = 1200  # pixels
_MARGIN = 10  # pixels around an object, for snapping and feathering
_MOST_ENLARGED = 1.5  # more would let blur alone give a splice away


@dataclass(frozen=True)
class Cutout:
    pixels: np.ndarray  # uint8 (H, W, 3)
    alpha: np.ndarray  # float32 (H, W)
    category: str = ""


class Objects:
    """The annotated objects of some photos. Large, whole objects and rare classes are drawn more often."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._all = [
            (source, instance)
            for source in sources
            for instance in source.instances or ()
            if instance.area >= _SMALLEST_OBJECT and not instance.crowd
        ]
        counts = Counter(instance.category for _, instance in self._all)
        self._cumulative = np.cumsum(
            [
                min(instance.area, 20_000) ** 0.5
                * counts[instance.category] ** -0.35
                * (0.4 if _touches_frame(source, instance) else 1)
                for source, instance in self._all
            ]
        )

    def __len__(self) -> int:
        return len(self._all)

    def cut(self, area: float, rng: Generator) -> Cutout:
        """An object of about `area` pixels."""
        for _ in range(4):
            source, instance = self._all[self._cumulative.searchsorted(rng.random() * self._cumulative[-1])]
            if instance.area * _MOST_ENLARGED**2 >= area:
                break
        pixels = source.pixels()
        mask = source.mask(instance, pixels.shape)
        left, top, width, height = cv2.boundingRect(mask)
        window = np.s_[
            max(top - _MARGIN, 0) : top + height + _MARGIN, max(left - _MARGIN, 0) : left + width + _MARGIN
        ]
        mask = shapes.tidy(mask[window], pixels[window], rng)
        scale = min((area / max(int(mask.sum()), 1)) ** 0.5, _MOST_ENLARGED)
        return replace(_scaled(pixels[window], mask, scale, rng), category=instance.category)


def _touches_frame(source: Source, instance: Instance) -> bool:
    left, top, width, height = instance.box
    return min(left, top, source.size[0] - left - width, source.size[1] - top - height) < 3


def cut_region(pixels: np.ndarray, area: float, scale: float, rng: Generator) -> Cutout:
    """Any part of a photo, of about `area` pixels once resized by `scale`; often along its own edges."""
    aspect = history.log_uniform(rng, 0.5, 2)
    side = (2 * area) ** 0.5 / scale
    window = _somewhere(pixels, round(side * aspect**0.5), round(side / aspect**0.5), rng)
    height, width = window.shape[:2]
    mask = shapes.free_form(height, width, rng)
    if rng.random() < 0.5:
        mask = shapes.snap(mask, window, int(np.clip(min(height, width) // 10, 2, 14)))
    return _scaled(window, mask, scale, rng)


def refill(cutout: Cutout, pixels: np.ndarray, scale: float, rng: Generator) -> Cutout:
    """The same outline around a part of another photo, so that being an object is not the clue."""
    height, width = cutout.alpha.shape
    window = _somewhere(pixels, round(height / scale), round(width / scale), rng)
    return Cutout(history.resample(window, (width, height), rng), cutout.alpha)


def turn(cutout: Cutout, rng: Generator) -> Cutout:
    """Mirrored half of the time, and sometimes rotated."""
    pixels, alpha = cutout.pixels, cutout.alpha
    if rng.random() < 0.5:
        pixels, alpha = cv2.flip(pixels, 1), cv2.flip(alpha, 1)
    if rng.random() < 0.3:
        height, width = alpha.shape
        angle = rng.normal(0, 12) if rng.random() < 0.8 else rng.uniform(-180, 180)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        size = np.ceil(np.abs(matrix[:, :2]) @ (width, height)).astype(int)
        matrix[:, 2] += (size - (width, height)) / 2
        pixels = cv2.warpAffine(
            pixels, matrix, size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        alpha = cv2.warpAffine(alpha, matrix, size.tolist())
    return Cutout(pixels, alpha, cutout.category)


def _somewhere(pixels: np.ndarray, height: int, width: int, rng: Generator) -> np.ndarray:
    height, width = min(max(height, 4), pixels.shape[0]), min(max(width, 4), pixels.shape[1])
    top, left = rng.integers(pixels.shape[0] - height + 1), rng.integers(pixels.shape[1] - width + 1)
    return pixels[top : top + height, left : left + width]


def _scaled(pixels: np.ndarray, mask: np.ndarray, scale: float, rng: Generator) -> Cutout:
    size = max(round(mask.shape[1] * scale), 2), max(round(mask.shape[0] * scale), 2)
    way = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return Cutout(history.resample(pixels, size, rng), cv2.resize(mask.astype("f4"), size, interpolation=way))
