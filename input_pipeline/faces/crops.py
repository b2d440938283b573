"""Crops faces, for training and scoring alike."""

from typing import NamedTuple

import cv2
import numpy as np

from forensics_base.errors import BadFile
from input_pipeline.faces.finder import Box, Finder
from input_pipeline.media.pixels import resize

MAX_FACES = 200
MARGIN = 1.5  # a crop's side over the face's, which frames it about as face generators do


class Face(NamedTuple):
    """A face's box in its picture, and a square crop around it."""

    box: Box
    pixels: np.ndarray  # uint8 (S, S, 3)
    frame: tuple[float, ...]  # the box within `pixels`, in shares of their side


def faces_in(
    pixels: np.ndarray, finder: Finder | None, margin: float = MARGIN, name: object = "The picture"
) -> list[Face]:
    """Returns the faces, largest first. Without a finder the picture's middle square is the one face."""
    boxes = finder(pixels) if finder else [Box(0, 0, *pixels.shape[1::-1])]
    if len(boxes) > MAX_FACES:
        raise BadFile(f"{name} shows {len(boxes)} faces at once, and the limit is {MAX_FACES}. Crop it.")
    return [crop(pixels, box, margin) for box in boxes]


def crop(pixels: np.ndarray, box: Box, margin: float = MARGIN) -> Face:
    """Cuts a square around the box's centre, which shrinks and moves to stay within the picture."""
    height, width = pixels.shape[:2]
    side = min(round(margin * box.side), height, width)
    left = min(max((box.left + box.right - side) // 2, 0), width - side)
    top = min(max((box.top + box.bottom - side) // 2, 0), height - side)
    frame = tuple((edge - start) / side for edge, start in zip(box, (left, top) * 2, strict=True))
    return Face(box, pixels[top : top + side, left : left + side], frame)


def tightened(face: Face, margin: float) -> Face:
    """Cuts a crop down to a smaller margin. One that is within a few pixels of it stays as it is."""
    box = Box(*np.round(np.multiply(face.frame, len(face.pixels))).astype(int).tolist())
    if margin * box.side > len(face.pixels) - 3:
        return face
    return crop(face.pixels, box, margin)._replace(box=face.box)


def network_input(face: np.ndarray, size: int, detail: int) -> np.ndarray:
    """Resizes a face to (size, size, 3). A `detail` over 0 is a size that it passes through first."""
    if detail:
        face = cv2.GaussianBlur(resize(face, detail, detail), (0, 0), 0.5)
    return resize(face, size, size)
