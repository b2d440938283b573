"""Splice masks from the difference between a forgery and the photo it was pasted into."""

import cv2
import numpy as np

# Saving again as JPEG moves nine in ten untouched pixels of a CASIA image by 12 grey levels or less.
_NOISE = 16
_MIN_REGION = 40  # pixels
_MIN_CLEAR = 10  # pixels of a region that must differ by twice the noise; ringing along an edge has none
_MAX_HOLE = 200  # pixels; larger holes are real, such as the gap under an arm
_BRUSH = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def mask_by_subtraction(forged: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Returns the bool (H, W) mask of where two uint8 (H, W, 3) images differ by more than JPEG noise."""
    difference = cv2.absdiff(forged, background).max(axis=2)
    changed = (cv2.medianBlur(difference, 3) > _NOISE).astype(np.uint8)

    count, regions, stats, _ = cv2.connectedComponentsWithStats(changed)
    clear = np.bincount(regions[difference > 2 * _NOISE], minlength=count)
    keep = (stats[:, cv2.CC_STAT_AREA] >= _MIN_REGION) & (clear >= _MIN_CLEAR)
    keep[0] = False  # the unchanged pixels

    # Where the pasted object happens to have the background's colour, it leaves cracks and holes.
    mask = cv2.morphologyEx(keep[regions].astype(np.uint8), cv2.MORPH_CLOSE, _BRUSH) > 0
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~mask).astype(np.uint8), connectivity=4)
    return mask | (stats[:, cv2.CC_STAT_AREA] <= _MAX_HOLE)[np.asarray(holes, int)]
