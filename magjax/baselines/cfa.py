"""CFA: where the trace of Bayer demosaicing is missing (Ferrara et al. 2012)."""

import cv2
import numpy as np

from magjax.baselines._blocks import BLOCK, luma, no_evidence, spread
from magjax.baselines.dct import coefficients, quantisation_steps
from magjax.detection.interface import register_method

_ERROR = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], np.float32) / 4
_OFFSETS = np.arange(-3, 4)
# A 7×7 Gaussian, σ = 1, with only the taps on its centre's lattice: one filter then serves both lattices.
_WINDOW = np.exp(-np.add.outer(_OFFSETS**2, _OFFSETS**2) / 2) * (np.add.outer(_OFFSETS, _OFFSETS) % 2 == 0)
_WINDOW /= _WINDOW.sum()
MIN_VARIANCE = 0.01  # under what rounding to 8 bits leaves, so only clipped or synthetic areas reach it
MIN_SPREAD = 0.01  # of a mixture component's variance, which could otherwise collapse on to one value
# Photos with no Bayer trace give the feature a variance of 0.1 to 0.2. Left free, the tampered component
# grows far wider to cover an untouched photo's outliers, and flags them.
MAX_TAMPERED_SPREAD = 0.2
FULL_TRACE = 0.6  # the intact mean from which the map counts in full; at half of it nothing is flagged


def log_ratios(green: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per block of uint8 (H, W): the feature, even lattice over odd, and whether it could be measured.

    The feature is the log ratio of the geometric means of the prediction error's local variance.
    """
    error = cv2.filter2D(green, cv2.CV_32F, _ERROR)
    variance: np.ndarray = cv2.filter2D(error * error, -1, _WINDOW)
    variance -= np.square(cv2.filter2D(error, -1, _WINDOW))
    rows, columns = green.shape[0] // BLOCK, green.shape[1] // BLOCK
    variance = variance[: rows * BLOCK, : columns * BLOCK]

    def block_means(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA)

    measured = block_means((variance > MIN_VARIANCE).astype(np.float32)) > 0.5
    logs = np.log(np.maximum(variance, MIN_VARIANCE))
    logs[0::2, 1::2] *= -1
    logs[1::2, 0::2] *= -1
    return 2 * block_means(logs).astype(np.float64), measured


def _log_density(x: np.ndarray, mean: float, variance: float) -> np.ndarray:
    return -((x - mean) ** 2 / variance + np.log(variance)) / 2


def fit_mixture(x: np.ndarray) -> tuple[float, float, float]:
    """EM for two Gaussians: the intact one's mean and variance, and that of the tampered one, at mean 0."""
    # A region on the other lattice lies far below 0, where only the intact component could stretch to it.
    # On a histogram, a step costs the same for any image size.
    counts, edges = np.histogram(np.maximum(x, -np.sqrt(MAX_TAMPERED_SPREAD)), 256)
    x, weights = (edges[1:] + edges[:-1]) / 2, counts / counts.sum()
    mean = weights @ x
    intact = max(weights @ (x - mean) ** 2, MIN_SPREAD)
    tampered, share = MAX_TAMPERED_SPREAD, 0.5
    for _ in range(100):
        odds = _log_density(x, mean, intact) - _log_density(x, 0, tampered) + np.log(share / (1 - share))
        own = weights * ((1 + np.tanh(odds / 2)) / 2).clip(1e-9, 1 - 1e-9)
        rest = weights - own
        share = own.sum()
        mean, before = own @ x / share, mean
        intact = max(own @ (x - mean) ** 2 / share, MIN_SPREAD)
        tampered = np.clip(rest @ x**2 / rest.sum(), MIN_SPREAD, MAX_TAMPERED_SPREAD)
        if abs(mean - before) < 1e-4:
            break
    return mean, intact, tampered


def _trust(pixels: np.ndarray, trace: float) -> float:
    """A factor on the whole map. It keeps the order of the pixels, and under 0.5 none is flagged."""
    # With no trace anywhere, as after resizing, the two components coincide and their ratio is noise.
    trust = float(np.clip(trace / FULL_TRACE, 0.1, 1))
    # JPEG wipes the trace from smooth areas and leaves it in busy ones, which looks just like a splice.
    if trust > 0.4 and np.mean(quantisation_steps(coefficients(luma(pixels))) > 1) > 0.25:
        return 0.4
    return trust


@register_method("cfa", as_stored=True)
def cfa(pixels: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3) to float32 (H, W) in [0, 1]; over 0.5 where the image's Bayer trace is missing."""
    if min(pixels.shape[:2]) < BLOCK:
        return no_evidence(pixels)
    feature, measured = log_ratios(np.ascontiguousarray(pixels[..., 1]))
    if not measured.any():
        return no_evidence(pixels)
    # The Bayer layouts put green on one of two lattices, and the interpolated one is the better predicted.
    if feature[measured].mean() < 0:
        feature = -feature
    mean, intact, tampered = fit_mixture(feature[measured])
    # Beyond the two means the wider Gaussian would win on both sides, so there the ratio goes on as a line.
    between = feature.clip(0, max(mean, 0))
    ratio = _log_density(between, 0, tampered) - _log_density(between, mean, intact) + between - feature
    ratio[~measured] = -1  # a clipped sky has no trace either: unflagged, but above the clearly intact
    ratio = cv2.medianBlur(ratio.astype(np.float32), 5)
    scores = (1 + ratio / (1 + np.abs(ratio))) / 2  # the logistic sigmoid would round to ties at 0 and 1
    return spread(scores * _trust(pixels, mean), BLOCK, pixels.shape)
