"""Training fakes from real faces alone: a face is blended with a changed copy of itself.

After Shiohara and Yamasaki 2022. The changes, the masks and their odds are ours. Each function draws the same
numbers for faces of any size, so one seed treats all frames of a track alike.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.filming import Filming
from input_pipeline.media.resizing import resize
from input_pipeline.splices import history


def real_and_blended(faces: Sequence[Face], film: Filming, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A track twice, each uint8 (T, size, size, 3). The two differ by the blend alone."""
    blending = rng.integers(2**63)
    pairs = [
        self_blend(film.working(face), face.frame, np.random.default_rng(blending))
        for face in (tightened(face, film.margin) for face in faces)
    ]
    return film.twins(pairs, rng)


def self_blend(pixels: np.ndarray, frame: Sequence[float], rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The target, and the target with the source's face on it. `frame` is the face's box, in shares."""
    if rng.random() < 0.5:  # the training photos are soft, and most video is not
        pixels = _sharpened(pixels, rng)
    source, target = _recoloured(pixels, rng), pixels
    if rng.random() < 0.3:  # or the odd colour itself would be the clue
        source, target = target, source
    way = rng.random()  # A model that meets only blurred faces looks for nothing else, and misses seams.
    if way < 0.4:
        source = _regenerated(source, rng)
    elif way < 0.55:
        target = cv2.GaussianBlur(target, (0, 0), rng.uniform(0.8, 2))
    elif way < 0.65:
        source = _sharpened(source, rng)
    source = _moved(source, rng)
    alpha = _mask(len(pixels), frame, rng) * np.float32(rng.choice((0.75, 1, 1, 1)))
    return target, cv2.blendLinear(source, target, alpha, 1 - alpha)


def crude_blend(pixels: np.ndarray, frame: Sequence[float], amount: float, rng: Generator) -> np.ndarray:
    """A self-blend whose colours, detail and fit are all the worse as `amount` goes from 0 to 1."""
    side = len(pixels)
    small = round(side / (1 + 5 * amount * rng.uniform(0.4, 1)))
    source = history.resample(resize(pixels, small, small), (side, side), rng)
    source = history.tone(_moved(source, rng, amount), rng, 1.2 * amount)
    alpha = _mask(side, frame, rng)
    return cv2.blendLinear(source, pixels, alpha, 1 - alpha)


def _recoloured(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    strength = rng.uniform(0.4, 1.1)
    shifted = history.tone(pixels, rng, strength) + strength * rng.normal(0, 6, 3).astype(np.float32)
    return history.to_bytes(shifted)


def _sharpened(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    return history.sharpened(pixels, amount=rng.uniform(0.5, 1.8), radius=rng.uniform(0.8, 1.6))


def _regenerated(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """As a face generator leaves it: with less detail, and often with flatter shading."""
    side = len(pixels)
    small = round(side / history.log_uniform(rng, 1.15, 3.2))
    pixels = history.resample(resize(pixels, small, small), (side, side), rng)
    if rng.random() < 0.6:
        pixels = history.sharpened(pixels, rng.uniform(3, 10), -rng.uniform(0.05, 0.35))
    return pixels


def _moved(pixels: np.ndarray, rng: Generator, amount: float = 1.0) -> np.ndarray:
    side = len(pixels)
    grid = np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32) - side / 2] * 2))
    bend = cv2.resize(rng.standard_normal((6, 6, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    places = grid * rng.uniform(0.92, 1.08, 2) + side * (0.5 + rng.uniform(-1, 1, 2) * (0.03, 0.025))
    places = amount * (places + side * rng.uniform(0, 0.012) * bend) + (1 - amount) * (grid + side / 2)
    across, down = cv2.split(places.astype(np.float32))
    return cv2.remap(pixels, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _mask(side: int, frame: Sequence[float], rng: Generator) -> np.ndarray:
    """Soft and deformed: from the forehead or the brows to the chin, or over the lower face alone."""
    top = rng.uniform(0.12, 0.36) if rng.random() < 0.94 else rng.uniform(0.45, 0.58)
    bottom, reach, chin = rng.uniform(0.8, 0.98), rng.uniform(0.27, 0.47), rng.uniform(0.4, 0.95)
    across = reach * np.array(
        [0, 0.85, 1, (1 + chin) / 2, 0.7 * chin, 0, -0.7 * chin, -(1 + chin) / 2, -1, -0.85]
    )
    down = top + (bottom - top) * np.array([0, 0.02, 0.3, 0.7, 0.95, 1, 0.95, 0.7, 0.3, 0.02])
    corner, far = np.reshape(frame, (2, 2))
    points = np.stack([0.5 + across, down], axis=1) + rng.normal(0, 0.025, (len(down), 2))
    mask = np.zeros((side, side), np.float32)
    cv2.fillPoly(mask, [(side * (corner + points * (far - corner))).astype(np.int32)], (1,))
    return cv2.GaussianBlur(mask, (0, 0), side * history.log_uniform(rng, 0.002, 0.03))
