"""DCT: blocks that do not fit the image's JPEG quantisation (Ye et al. 2007)."""

import numpy as np

from magjax.baselines._blocks import BLOCK, against_median, luma, no_evidence, split, spread
from magjax.detection.interface import register_method

# The lowest AC frequencies. Higher ones are mostly quantised to 0, which shows no period.
FREQUENCIES = [(u, v) for u in range(BLOCK) for v in range(BLOCK) if 0 < u + v <= 4]
_COSINES = np.cos(np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) * np.pi / BLOCK)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_BASIS = np.array([np.outer(_COSINES[u], _COSINES[v]).ravel() for u, v in FREQUENCIES], np.float32)
_STEPS = np.arange(2, 101)[:, None]
_BINS_PER_UNIT = 4
_VALUES = np.arange(1024 * _BINS_PER_UNIT + 1) / _BINS_PER_UNIT  # no 8-bit block has a larger coefficient
# The peak at 0 fits every step, so it is left out. Counting from under half a step tells against a step
# that is twice the true one.
_COUNTED = (np.maximum(0.4 * _STEPS, 1) < _VALUES).astype(np.float32)
_COMBS = _COUNTED * np.cos(2 * np.pi * _VALUES / _STEPS).astype(np.float32)
# Rounding the decoded pixels to 8 bits alone moves each coefficient by about 0.25.
FLOOR, FACTOR = 0.25 * len(FREQUENCIES), 1.5


def coefficients(grey: np.ndarray) -> np.ndarray:
    """The DCT of each block of an (H, W) plane at `FREQUENCIES`, as (H // 8, W // 8, 14)."""
    return split(grey) @ _BASIS.T


def quantisation_steps(c: np.ndarray) -> np.ndarray:
    """The period of each frequency's histogram, or 1 where it has none: (..., 14) to (14,)."""
    bins = np.rint(np.abs(c.reshape(-1, len(FREQUENCIES))) * _BINS_PER_UNIT).astype(np.int16)
    histograms = np.array([np.bincount(column, minlength=len(_VALUES)) for column in bins.T], np.float32).T
    counted = np.maximum(_COUNTED @ histograms, 1)
    fit = _COMBS @ histograms / counted  # (step, frequency): 1 if all lie on multiples of the step
    fit[fit < 0.15 + 3 / np.sqrt(counted)] = 0  # what chance can give
    # The true step's divisors fit about as well as it does, and so do its neighbours: take the last peak.
    around = np.pad(fit, ((1, 1), (0, 0)))
    peaks = (fit > around[:-2]) & (fit >= around[2:])
    return np.where(peaks & (fit >= 0.8 * fit.max(axis=0)), _STEPS, 1).max(axis=0)


@register_method("dct", as_stored=True)
def dct(pixels: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3) to float32 (H, W) in [0, 1]; over 0.5 where blocks are off the image's JPEG steps."""
    # Clipping moves a block off the steps too, so a block with a channel at 0 or 255 is no evidence.
    ends = (pixels == 0) | (pixels == 255)
    usable = ~split(ends[..., 0] | ends[..., 1] | ends[..., 2]).any(axis=-1)
    if not usable.any():
        return no_evidence(pixels)
    c = coefficients(luma(pixels))
    steps = quantisation_steps(c[usable]).astype(np.float32)
    misfit = np.abs(c - steps * np.rint(c / steps)).sum(axis=-1)
    misfit[~usable] = np.median(misfit[usable])
    return spread(against_median(misfit, FLOOR, FACTOR), BLOCK, pixels.shape)
