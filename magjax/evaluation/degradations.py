"""What a picture may go through before it is examined. Arrays are uint8 (H, W, 3)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from forensics_base.errors import UsageError
from input_pipeline.media.images import encode, read_photo
from input_pipeline.media.resizing import resize


def _jpeg(pixels: np.ndarray, quality: float) -> np.ndarray:
    return read_photo(encode(pixels, "JPEG", quality=round(quality))).pixels


def _scale(pixels: np.ndarray, factor: float) -> np.ndarray:
    return resize(pixels, *(max(round(side * factor), 1) for side in pixels.shape[:2]))


def _blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def _noise(pixels: np.ndarray, sigma: float) -> np.ndarray:
    rng = np.random.default_rng(zlib.crc32(pixels.tobytes()))  # so that the images' order does not matter
    return (pixels + sigma * rng.standard_normal(pixels.shape, np.float32)).round().clip(0, 255).astype("u1")


@dataclass(frozen=True)
class Kind:
    apply: Callable[[np.ndarray, float], np.ndarray]
    limits: tuple[float, float]
    sweep: tuple[float, ...]  # from mild to harsh
    title: str


KINDS = {
    "jpeg": Kind(_jpeg, (1, 100), (90, 70, 50, 30), "JPEG quality"),
    "scale": Kind(_scale, (0.01, 2), (0.75, 0.5, 0.25), "scale"),
    "blur": Kind(_blur, (0.1, 20), (0.5, 1, 2), "Gaussian blur, σ in pixels"),
    "noise": Kind(_noise, (0, 100), (2, 5, 10), "Gaussian noise, σ in grey levels"),
}
NAMED = {"messenger": "scale:0.5,jpeg:75", "screenshot": "scale:1.37"}  # the second is saved as a PNG


def degradation(recipe: str) -> Callable[[np.ndarray], np.ndarray]:
    """From a name in `NAMED`, or steps such as `scale:0.5,jpeg:75`. An empty recipe changes nothing."""
    steps = [_step(step) for step in NAMED.get(recipe, recipe).split(",") if step]

    def degrade(pixels: np.ndarray) -> np.ndarray:
        for kind, level in steps:
            pixels = kind.apply(pixels, level)
        return pixels

    return degrade


def _step(step: str) -> tuple[Kind, float]:
    name, _, level = step.partition(":")
    kind = KINDS.get(name)
    if kind and level.replace(".", "", 1).isdecimal() and kind.limits[0] <= float(level) <= kind.limits[1]:
        return kind, float(level)
    ranges = ", ".join(f"{name}:{kind.limits[0]} to {kind.limits[1]}" for name, kind in KINDS.items())
    raise UsageError(f"--degrade cannot do {step!r}. It takes {', '.join(NAMED)}, or steps from {ranges}.")
