"""Shows a picture of any size to a network in a few fixed shapes, so that few are compiled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from input_pipeline.media.resizing import resize

Predict = Callable[[np.ndarray], np.ndarray]  # uint8 (h, w, 3) to float32 (h, w)

_OBLONG = 1.5  # a window is square, or this much longer than wide
_STRETCH = math.sqrt(_OBLONG)  # the most that a picture is distorted to fit one window
_LONGEST = 24  # in short sides; a picture that is longer still is squeezed


@dataclass(frozen=True)
class Views:
    sides: Sequence[int]  # short sides; one after the least is used only if the picture has that many pixels
    multiple: int  # of which the network's input sizes must be
    keep_shape: bool  # False stretches every picture to a square, as the paper does
    mirror: bool
    smoothing: float = 0.0  # a Gaussian's σ, as a share of the short side

    def average(self, predict: Predict, pixels: np.ndarray) -> np.ndarray:
        """The mean prediction, at the size of the largest view."""
        sides = [side for side in sorted(self.sides) if side <= max(min(self.sides), min(pixels.shape[:2]))]
        found = [self._at_side(predict, pixels, side) for side in sides]
        mean = np.mean([resize(values, *found[-1].shape) for values in found], axis=0)
        return cv2.GaussianBlur(mean, (0, 0), self.smoothing * min(mean.shape)) if self.smoothing else mean

    def _at_side(self, predict: Predict, pixels: np.ndarray, side: int) -> np.ndarray:
        def look(window: np.ndarray) -> np.ndarray:
            return (
                (predict(window) + predict(window[:, ::-1])[:, ::-1]) / 2 if self.mirror else predict(window)
            )

        height, width = pixels.shape[:2]
        aspect = max(height, width) / min(height, width) if self.keep_shape else 1
        short, window = self._rounded(side), self._rounded(side * (_OBLONG if aspect > _STRETCH else 1))
        length = max(round(short * min(aspect, _LONGEST)), window) if aspect > _OBLONG * _STRETCH else window
        if width >= height:
            return _along(look, resize(pixels, short, length), window)
        lying = resize(pixels, length, short).swapaxes(0, 1)
        return _along(lambda part: look(part.swapaxes(0, 1)).T, lying, window).T

    def _rounded(self, size: float) -> int:
        return max(round(size / self.multiple), 1) * self.multiple


def _along(predict: Predict, pixels: np.ndarray, window: int) -> np.ndarray:
    """Windows that overlap by a third or more, each fading out towards its ends, so that no seam shows."""
    spare = pixels.shape[1] - window
    fade = np.sin(np.pi * (np.arange(window, dtype=np.float32) + 0.5) / window) ** 2
    total, weight = np.zeros(pixels.shape[:2], np.float32), np.zeros(pixels.shape[1], np.float32)
    for left in np.linspace(0, spare, 1 + math.ceil(1.5 * spare / window)).round().astype(int):
        total[:, left : left + window] += fade * predict(pixels[:, left : left + window])
        weight[left : left + window] += fade
    return total / weight
