"""Changes to a square uint8 face: some leave its quality alone, and some lower it by a known amount."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.media.resizing import resize
from input_pipeline.splices import history

_SIDE = 96  # at which faces are damaged


def mirrored(face: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.flip(face, 1) if rng.random() < 0.5 else face


def varied(face: np.ndarray, rng: Generator) -> np.ndarray:
    """Another framing, colour, focus and compression, so that none of these becomes the clue."""
    spare = int(len(face) * rng.uniform(0, 0.35))
    top, left = (int(spare * rng.uniform(*shares)) for shares in ((0.4, 0.85), (0.3, 0.7)))
    face = mirrored(np.ascontiguousarray(face[top:, left:][: len(face) - spare, : len(face) - spare]), rng)
    face = history.tone(face, rng, 0.7)
    if rng.random() < 0.4:
        face = history.focus(face, rng)
    return history.jpeg(face, rng, 70) if rng.random() < 0.3 else face


def shrunk(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """At 28 pixels for an `amount` of 0, and 4 for 1, as a generator that grows its output starts."""
    side = round(28 * (4 / 28) ** amount)
    way = cv2.INTER_NEAREST if rng.random() < 0.15 else (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return cv2.resize(resize(face, side, side), (_SIDE, _SIDE), interpolation=way)


def warped(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """As sharp as before, with its features out of shape."""
    grid = np.dstack(np.meshgrid(*[np.arange(_SIDE, dtype=np.float32)] * 2))
    places = grid + (1.2 + 4 * amount) * _waves(rng, int(rng.integers(8, 16)), 2)
    small = resize(face, _SIDE, _SIDE)
    return cv2.remap(small, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def blotched(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """With patches of wrong brightness and colour, fine and coarse."""
    stains = sum(_waves(rng, cells, 1) + 0.4 * _waves(rng, cells, 3) for cells in rng.integers(5, 48, size=2))
    return history.to_bytes(resize(face, _SIDE, _SIDE) + (5 + 25 * amount) * stains)


DAMAGES: dict[str, Callable[[np.ndarray, float, Generator], np.ndarray]] = {
    damage.__name__: damage for damage in (shrunk, warped, blotched)
}


def damaged(face: np.ndarray, label: float, rng: Generator) -> tuple[np.ndarray, float]:
    """Spoilt in one way, and its label lowered to half or less."""
    amount, damage = rng.random(), list(DAMAGES.values())[rng.choice(3, p=(0.5, 0.25, 0.25))]
    return damage(face, amount, rng), label * 0.5 * (1 - amount)


def _waves(rng: Generator, cells: int, channels: int) -> np.ndarray:
    """Smooth noise of about unit size."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return np.atleast_3d(cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC))
