"""The flagged regions of a map, and the map as a picture."""

from typing import Any

import cv2
import numpy as np

_SMALLEST = 0.001  # of the picture
_MOST = 8
_WORKING_SIDE = 1024  # regions are found at this size at most, which bounds memory


def to_grey(map: np.ndarray) -> np.ndarray:
    """uint8, with 128 and over exactly where the map is over 0.5."""
    grey = cv2.convertScaleAbs(map, alpha=255)
    grey[map == 0.5] = 127
    return grey


def flagged_regions(grey: np.ndarray) -> list[dict[str, Any]]:
    """Largest first. `box` is left, top, right, bottom in pixels; `area` is a share of the picture."""
    height, width = grey.shape
    stride = -(-max(height, width) // _WORKING_SIDE)
    flagged = (grey[::stride, ::stride] > 127).astype(np.uint8)
    found = sorted(cv2.connectedComponentsWithStats(flagged)[2][1:].tolist(), key=lambda row: -row[4])
    return [
        {
            "box": [x * stride, y * stride, min((x + w) * stride, width), min((y + h) * stride, height)],
            "area": round(area / flagged.size, 4),
        }
        for x, y, w, h, area in found[:_MOST]
        if area >= _SMALLEST * flagged.size
    ]


def overlay(grey: np.ndarray) -> np.ndarray:
    """RGBA: clear at 0, yellow in doubt, and red from the threshold up."""
    stops = (0, 24, 127, 128, 255)
    channels = ((255,) * 5, (230, 230, 190, 70, 0), (0, 0, 0, 30, 70), (0, 0, 170, 220, 255))
    table = np.stack([np.interp(np.arange(256), stops, values) for values in channels], axis=-1)
    return table.astype(np.uint8)[grey & 0xF8]  # 32 levels look as smooth, and compress far better
