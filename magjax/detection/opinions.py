"""Where a classical method has nothing to see, so that its dark map is not taken for an all-clear."""

import numpy as np

from input_pipeline.media.images import Photo
from magjax.baselines._blocks import BLOCK, luma
from magjax.baselines.cfa import FULL_TRACE, fit_mixture, log_ratios
from magjax.baselines.dct import FREQUENCIES, coefficients, quantisation_steps

OPINIONS = ("noi", "cfa", "dct")


def why_blind(method: str, photo: Photo) -> str | None:
    if method not in ("cfa", "dct"):
        return None
    if min(photo.pixels.shape[:2]) < BLOCK:
        return "The picture is too small."
    steps = quantisation_steps(coefficients(luma(photo.pixels)))
    compressed = np.mean(steps > 1) > 0.25
    if method == "cfa":
        if compressed:
            return "JPEG compression has wiped out the camera sensor's pattern."
        feature, measured = log_ratios(np.ascontiguousarray(photo.pixels[..., 1]))
        values = feature[measured]
        if not len(values) or fit_mixture(values * np.sign(values.mean()))[0] < FULL_TRACE / 2:
            return "It has no trace of a camera sensor's pattern, as after resizing."
        return None
    if not compressed:
        return "It has no JPEG grid that an edit could have broken."
    if tables := photo.header.get("quantization"):
        own = [tables[min(tables)][BLOCK * u + v] for u, v in FREQUENCIES]
        if np.mean(steps > own) <= 0.25:  # a save at a high quality leaves an earlier, coarser grid
            return "Its last save as a JPEG laid one grid over all of it."
    return None
