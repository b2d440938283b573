"""Colours a map, for the report and for a notebook."""

import cv2
import numpy as np

from input_pipeline.media.images import encode
from input_pipeline.media.pixels import at_most

SHOWN_SIDE = 640  # A notebook shows a map at most this large.
_STRENGTH = 0.6
_CAPTION = 26  # The white strip under the picture is this many pixels high.


def to_grey(map: np.ndarray) -> np.ndarray:
    """Returns a map as uint8, with 128 and over exactly where it is over 0.5."""
    grey = cv2.convertScaleAbs(map, alpha=255)
    grey[map == 0.5] = 127
    return grey


def overlay(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a map's levels and their RGBA colours: clear at 0, yellow in doubt, red from the threshold."""
    stops = (0, 24, 127, 128, 255)
    channels = ((255,) * 5, (230, 230, 190, 70, 0), (0, 0, 0, 30, 70), (0, 0, 170, 220, 255))
    palette = np.stack([np.interp(np.arange(0, 256, 8), stops, values) for values in channels], axis=-1)
    return grey // 8, palette.astype(np.uint8)  # 32 levels look as smooth, and compress far better.


def overlaid_png(photo: np.ndarray | None, map: np.ndarray, caption: str) -> bytes:
    """Returns a PNG of a map over a small copy of its photo, or else over grey."""
    levels, palette = overlay(to_grey(at_most(np.asarray(map, np.float32), SHOWN_SIDE)))
    colours = palette[levels]
    height, width = colours.shape[:2]
    under = 160 if photo is None else cv2.resize(photo, (width, height))
    alpha = _STRENGTH * colours[..., 3:] / 255
    picture = (alpha * colours[..., :3] + (1 - alpha) * under).round().astype(np.uint8)
    page = np.pad(
        picture, ((0, _CAPTION), (0, max(9 * len(caption) - width, 0)), (0, 0)), constant_values=255
    )
    cv2.putText(page, caption, (4, len(page) - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return encode(page, "PNG")
