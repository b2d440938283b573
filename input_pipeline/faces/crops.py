"""Crops faces, for training and scoring alike."""

from typing import NamedTuple

import cv2
import numpy as np

from input_pipeline.faces.finder import Box, Finder
from input_pipeline.resizing import resize

MARGIN = 1.5  # a crop's side over the face's, which frames it about as face generators do


class Face(NamedTuple):
    box: Box
    pixels: np.ndarray  # uint8 (S, S, 3)


def faces_in(pixels: np.ndarray, finder: Finder | None) -> list[Face]:
    """Largest first. Without a finder the picture is one face already, and its middle square is taken."""
    if finder:
        return [Face(box, crop(pixels, box, round(MARGIN * box.side))) for box in finder(pixels)]
    whole = Box(0, 0, *pixels.shape[1::-1])
    return [Face(whole, crop(pixels, whole, min(pixels.shape[:2])))]


def crop(pixels: np.ndarray, box: Box, side: int) -> np.ndarray:
    """A square around the box's centre. It shrinks and moves to stay within the picture."""
    side = min(side, *pixels.shape[:2])
    top, left = (
        min(max((start + end - side) // 2, 0), length - side)
        for start, end, length in zip(box[1::-1], box[:1:-1], pixels.shape, strict=False)
    )
    return pixels[top : top + side, left : left + side]


def network_input(face: np.ndarray, size: int, detail: int) -> np.ndarray:
    """(size, size, 3). A `detail` over 0 is a size that it passes through, which hides finer resolution."""
    if detail:
        face = cv2.GaussianBlur(resize(face, detail, detail), (0, 0), 0.5)
    return resize(face, size, size)
