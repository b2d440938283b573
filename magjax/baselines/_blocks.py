"""What NOI, CFA and DCT share: each scores blocks, then spreads the scores over the pixels."""

import cv2
import numpy as np

BLOCK = 8


def luma(pixels: np.ndarray) -> np.ndarray:
    """JPEG's luma of uint8 (H, W, 3) as float32 (H, W), not rounded, since rounding is noise of its own."""
    return cv2.cvtColor(np.ascontiguousarray(pixels, np.float32), cv2.COLOR_RGB2GRAY)


def split(plane: np.ndarray) -> np.ndarray:
    """The whole blocks of (H, W) as (H // 8, W // 8, 64), on the grid that starts at the top left."""
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    blocks = plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK)
    return blocks.swapaxes(1, 2).reshape(rows, columns, BLOCK**2)


def against_median(statistic: np.ndarray, floor: float, factor: float) -> np.ndarray:
    """Maps a statistic ≥ 0 into [0, 1), in order, with 0.5 at floor + factor × its median.

    Min-max scaling would flag something in every photo, and a fixed limit all of a grainy one.
    """
    return statistic / (statistic + floor + factor * np.median(statistic))


def spread(scores: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolates the scores of blocks of `side` pixels to float32 (H, W), out to the image's borders."""
    padded = np.pad(scores.astype(np.float32), ((0, 1), (0, 1)), "edge")
    # A whole factor keeps each score on its block; resizing straight to (H, W) would stretch the grid.
    large = cv2.resize(padded, None, fx=side, fy=side, interpolation=cv2.INTER_LINEAR)
    return large[: shape[0], : shape[1]].clip(0, 1)


def no_evidence(pixels: np.ndarray) -> np.ndarray:
    """The map of an image that gives a method nothing to measure."""
    return np.zeros(pixels.shape[:2], np.float32)
