"""Keeps a photo's transparent part from a learned model, which would take a flat patch for a paste."""

import cv2
import numpy as np

from input_pipeline.media.resizing import at_most, resize

_WORKING_SIDE = 1024
_RIM = 0.02  # of the short side: how far into the photo the seam may still draw a model's eye


def filled(pixels: np.ndarray, transparent: np.ndarray) -> np.ndarray:
    """The visible part, mirrored at its border into the transparent one."""
    from scipy import ndimage  # slow to import, and few photos need it

    hidden = _small(transparent)
    if hidden.all():
        return pixels
    nearest = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    last = np.reshape(hidden.shape, (2, 1, 1)) - 1
    mirrored = (2 * nearest - np.indices(hidden.shape)).clip(0, last)
    rows, columns = nearest[:, mirrored[0], mirrored[1]]
    fill = at_most(pixels, _WORKING_SIDE)[rows, columns]
    return np.where(transparent[..., None], resize(fill, *transparent.shape), pixels)


def cleared(map: np.ndarray, transparent: np.ndarray) -> np.ndarray:
    """0 on the transparent part and its rim. The rest loses its median: a cut-out stands out as a whole."""
    hidden = _small(transparent).astype(np.uint8)
    side = 2 * round(_RIM * min(hidden.shape)) + 1
    visible = resize(255 * cv2.dilate(hidden, np.ones((side, side), np.uint8)), *map.shape) == 0
    return (map - np.median(map[visible])).clip(0) * visible if visible.any() else np.zeros_like(map)


def _small(transparent: np.ndarray) -> np.ndarray:
    return at_most(transparent * np.uint8(255), _WORKING_SIDE) > 0
