"""The training fakes of FWA (Li and Lyu 2019): a real face is scaled, blurred and put back.

The authors place it by 68 landmarks. We have a box, so the square and the polygon are shares of that.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.filming import Filming
from input_pipeline.media.resizing import resize
from input_pipeline.splices import history

_SQUARE = np.array([[0.1, 0.25], [0.9, 0.9]])  # from the brows to under the lips
# Within that square.
_POLYGON = np.array([[0, 0.11], [0.18, 0], [0.82, 0], [1, 0.11], [0.74, 0.8], [0.5, 0.91], [0.26, 0.8]])


def real_and_warped(faces: Sequence[Face], film: Filming, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A track twice, each uint8 (T, size, size, 3). The two differ by the warp alone."""
    side, polygon, framing = int(rng.integers(64, 128)), rng.random() < 0.5, rng.integers(2**63)
    cut = (tightened(face, film.margin) for face in faces)
    pairs = [(face.pixels, warped(face, side, polygon)) for face in cut]
    real, fake = (
        np.array([_framed(pixels, film.size, np.random.default_rng(framing)) for pixels in track])
        for track in zip(*pairs, strict=True)
    )
    return real, fake


def warped(face: Face, side: int, polygon: bool) -> np.ndarray:
    """The square passes through `side` pixels, where it is blurred. All of it is pasted, or the polygon."""
    corner, far = np.reshape(face.frame, (2, 2)) * len(face.pixels)
    (left, top), (right, bottom) = (corner + _SQUARE * (far - corner)).clip(0, len(face.pixels)).astype(int)
    pixels, shape = face.pixels.copy(), (right - left, bottom - top)
    square = pixels[top:bottom, left:right]
    blurred = cv2.resize(cv2.GaussianBlur(cv2.resize(square, (side, side)), (5, 5), 0), shape)
    mask = np.full(square.shape[:2], not polygon, np.uint8)
    cv2.fillConvexPoly(mask, (_POLYGON * shape).astype(np.int32), (1,))
    square[mask > 0] = blurred[mask > 0]
    return pixels


def _framed(pixels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Another margin on each side, and other colours."""
    top, left, bottom, right = (len(pixels) * rng.uniform((0, 0, 0.9, 0.9), (0.1, 0.1, 1, 1))).astype(int)
    return history.tone(resize(pixels[top:bottom, left:right], size, size), rng, 0.7)
