"""NOI: local noise level (Mahdian and Saic 2009)."""

import numpy as np
import pywt

from magjax.baselines._blocks import BLOCK, against_median, luma, no_evidence, split, spread
from magjax.detection.interface import register_method

SIDE = 2 * BLOCK  # pixels under one block of the half-size wavelet band
# Texture reads as noise, so the limit is generous. Set on untouched Kodak and COCO photos.
FLOOR, FACTOR = 10.0, 1.5


def noise_levels(grey: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in each block of an (H, W) plane, as (H // 16, W // 16)."""
    # Two 1-D passes skip the three bands that `dwt2` would compute for nothing.
    diagonal = pywt.dwt(pywt.dwt(grey, "db8", axis=1)[1], "db8", axis=0)[1]
    # The filter's energy lags by about one coefficient, and the band runs past the image's far edges.
    diagonal = diagonal[1 : 1 + grey.shape[0] // 2, 1 : 1 + grey.shape[1] // 2]
    return np.median(split(np.abs(diagonal)), axis=-1) / 0.6745


@register_method("noi")
def noi(pixels: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3) to float32 (H, W) in [0, 1]; over 0.5 where the noise is far above the image's own."""
    if min(pixels.shape[:2]) < SIDE:
        return no_evidence(pixels)
    return spread(against_median(noise_levels(luma(pixels)), FLOOR, FACTOR), SIDE, pixels.shape)
