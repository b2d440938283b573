"""Changes the size of pictures and maps."""

import math

import cv2
import numpy as np


def resize(values: np.ndarray, height: int, width: int) -> np.ndarray:
    """Photos are enlarged by the bicubic filter; maps by the bilinear one, which stays within their range."""
    enlarging = cv2.INTER_CUBIC if values.ndim == 3 else cv2.INTER_LINEAR
    for size in (width, len(values)), (width, height):  # an axis at a time, since one may grow as one shrinks
        if size != values.shape[1::-1]:
            shrinks = math.prod(size) < math.prod(values.shape[:2])
            values = cv2.resize(values, size, interpolation=cv2.INTER_AREA if shrinks else enlarging)
    return values


def at_most(pixels: np.ndarray, longest: int) -> np.ndarray:
    """Scaled down, if need be, so that no side is longer."""
    scale = min(longest / max(pixels.shape[:2]), 1)
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def letterboxed(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """(H, W, 3) scaled to fit, in the middle of black bars."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(height / pixels.shape[0], width / pixels.shape[1])
    rows, columns = (max(round(side * scale), 1) for side in pixels.shape[:2])
    bars = [(spare // 2, spare - spare // 2) for spare in (height - rows, width - columns, 0)]
    return np.pad(resize(pixels, rows, columns), bars)
