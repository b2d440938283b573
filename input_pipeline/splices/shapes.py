"""Outlines that a forger might cut along. Masks are uint8 (H, W) of 0 and 1."""

import cv2
import numpy as np
from numpy.random import Generator


def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def free_form(height: int, width: int, rng: Generator) -> np.ndarray:
    """A blob, polygon, ellipse or rectangle that about fills the frame."""
    kind = rng.random()
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    radii = np.ones_like(angles)
    if kind < 0.6:
        waves = np.arange(1, 14)[:, None]
        heights = rng.normal(0, 0.35, waves.shape) / waves ** rng.uniform(0.7, 1.4)
        radii = np.exp((heights * np.cos(waves * angles + rng.uniform(0, 2 * np.pi, waves.shape))).sum(0))
    elif kind < 0.78:
        corners = rng.integers(3, 10)
        angles = (np.arange(corners) + rng.uniform(0, 0.8, corners)) * 2 * np.pi / corners
        radii = rng.uniform(0.5, 1, corners)
    elif kind < 0.9:
        angles, radii = (np.arange(4) + 0.5) * np.pi / 2, np.ones(4)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
    points = (0.06 + 0.88 * (points - points.min(0)) / np.ptp(points, axis=0)) * (width, height)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [points.astype(np.int32)], (1,))
    return mask


def snap(mask: np.ndarray, pixels: np.ndarray, reach: int) -> np.ndarray:
    """Moves the outline to the strongest edge within `reach` pixels, as a selection tool does."""
    inside = cv2.erode(mask, _disc(reach))
    if inside.sum() < 0.15 * mask.sum():
        return mask
    markers = np.where(cv2.dilate(mask, _disc(reach)), 2 * inside, 1).astype(np.int32)
    snapped = cv2.watershed(np.ascontiguousarray(pixels), markers) == 2
    return cv2.medianBlur(snapped.astype(np.uint8), 3)


def tidy(mask: np.ndarray, pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """COCO's polygons leave a rim of the old background, which a careful forger's cut would not."""
    way = rng.random()
    if way < 0.6:
        mask = snap(mask, pixels, int(rng.integers(2, 6)))
    if 0.35 < way < 0.9:
        trimmed = cv2.erode(mask, _disc(1 if way < 0.6 else int(rng.integers(1, 4))))
        mask = trimmed if trimmed.sum() > 0.5 * mask.sum() else mask
    return mask


def soften(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """A float32 matte with a hard, an anti-aliased or a feathered border."""
    way = rng.random()
    if way < 0.25:
        return (alpha > 0.5).astype(np.float32)
    if way < 0.55:
        return alpha
    return _blurred(alpha, rng.uniform(0.5, 1.3) if way < 0.88 else rng.uniform(1.3, 4))


def alias(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """A hard matte, in steps of one to three pixels."""
    step = int(rng.integers(1, 4))
    coarse = (alpha[::step, ::step] > 0.5).astype(np.float32)
    return coarse.repeat(step, 0).repeat(step, 1)[: alpha.shape[0], : alpha.shape[1]]


def feather(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    return _blurred(alpha, rng.uniform(0.7, 1.8))


def _blurred(alpha: np.ndarray, sigma: float) -> np.ndarray:
    """Inwards, so that little of the old background shows."""
    return ((cv2.GaussianBlur(alpha, (0, 0), sigma) - 0.15) / 0.85).clip(0, 1)


def edge_band(mask: np.ndarray, width: int) -> np.ndarray:
    """A band `width` pixels wide, centred on the mask's border. The frame is no border."""
    outer, inner = (np.ones((2 * reach + 1,) * 2, np.uint8) for reach in (width // 2, (width + 1) // 2))
    return cv2.dilate(mask, outer) - cv2.erode(mask, inner)
