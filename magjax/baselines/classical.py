"""The classical baselines NOI, CFA and DCT. Each scores blocks, and spreads the scores over the pixels."""

import cv2
import numpy as np

from input_pipeline.media.images import Photo
from magjax.methods import register_method

BLOCK = 8


def luma(pixels: np.ndarray) -> np.ndarray:
    """Returns the luma of uint8 (H, W, 3) as float32 (H, W), since rounding would add noise."""
    return cv2.cvtColor(np.ascontiguousarray(pixels, np.float32), cv2.COLOR_RGB2GRAY)


def _blocks(plane: np.ndarray) -> np.ndarray:
    """Cuts (H, W) into whole blocks, (H // 8, W // 8, 64), on the grid that starts at the top left."""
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
    """Returns the map of an image that gives a method nothing to measure."""
    return np.zeros(pixels.shape[:2], np.float32)


# NOI: the local noise level (Mahdian and Saic 2009).

_NOI_SIDE = 2 * BLOCK  # One block of the half-size wavelet band covers this many pixels.
# Texture reads as noise, so the limit is generous. It was set on untouched Kodak and COCO photos.
_NOI_FLOOR, _NOI_FACTOR = 10.0, 1.5


def noise_levels(grey: np.ndarray) -> np.ndarray:
    """Returns the noise's standard deviation in each block of an (H, W) plane, as (H // 16, W // 16)."""
    import pywt  # Checking a photo imports this module, and seldom runs NOI.

    # Two 1-D passes skip the three bands that `dwt2` would compute for nothing.
    diagonal = pywt.dwt(pywt.dwt(grey, "db8", axis=1)[1], "db8", axis=0)[1]
    # The filter's energy lags by about one coefficient, and the band runs past the image's far edges.
    diagonal = diagonal[1 : 1 + grey.shape[0] // 2, 1 : 1 + grey.shape[1] // 2]
    return np.median(_blocks(np.abs(diagonal)), axis=-1) / 0.6745


@register_method("noi")
def noi(pixels: np.ndarray) -> np.ndarray:
    """Maps uint8 (H, W, 3) to float32 (H, W), over 0.5 where the noise is far above the image's own."""
    if min(pixels.shape[:2]) < _NOI_SIDE:
        return no_evidence(pixels)
    return spread(
        against_median(noise_levels(luma(pixels)), _NOI_FLOOR, _NOI_FACTOR), _NOI_SIDE, pixels.shape
    )


# DCT: blocks that do not fit the image's JPEG quantisation (Ye et al. 2007).

# These are the lowest AC frequencies. Higher ones are mostly quantised to 0, which shows no period.
FREQUENCIES = [(u, v) for u in range(BLOCK) for v in range(BLOCK) if 0 < u + v <= 4]
_COSINES = np.cos(np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) * np.pi / BLOCK)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_BASIS = np.array([np.outer(_COSINES[u], _COSINES[v]).ravel() for u, v in FREQUENCIES], np.float32)
_STEPS = np.arange(2, 101)[:, None]
_BINS_PER_UNIT = 4
_VALUES = np.arange(1024 * _BINS_PER_UNIT + 1) / _BINS_PER_UNIT  # No 8-bit block has a larger coefficient.
# The peak at 0 fits every step, so it is left out. Counting from under half a step tells against a step
# that is twice the true one.
_COUNTED = (np.maximum(0.4 * _STEPS, 1) < _VALUES).astype(np.float32)
_COMBS = _COUNTED * np.cos(2 * np.pi * _VALUES / _STEPS).astype(np.float32)
# Rounding the decoded pixels to 8 bits alone moves each coefficient by about 0.25.
_DCT_FLOOR, _DCT_FACTOR = 0.25 * len(FREQUENCIES), 1.5


def coefficients(grey: np.ndarray) -> np.ndarray:
    """Returns the DCT of each block of an (H, W) plane at `FREQUENCIES`, as (H // 8, W // 8, 14)."""
    return _blocks(grey) @ _BASIS.T


def quantisation_steps(c: np.ndarray) -> np.ndarray:
    """Returns the period of each frequency's histogram, or 1 where it has none: (..., 14) to (14,)."""
    bins = np.rint(np.abs(c.reshape(-1, len(FREQUENCIES))) * _BINS_PER_UNIT).astype(np.int16)
    histograms = np.array([np.bincount(column, minlength=len(_VALUES)) for column in bins.T], np.float32).T
    counted = np.maximum(_COUNTED @ histograms, 1)
    fit = _COMBS @ histograms / counted  # (step, frequency): 1 if all lie on multiples of the step
    fit[fit < 0.15 + 3 / np.sqrt(counted)] = 0  # Chance can give this much.
    # The true step's divisors fit about as well as it does, and so do its neighbours: take the last peak.
    around = np.pad(fit, ((1, 1), (0, 0)))
    peaks = (fit > around[:-2]) & (fit >= around[2:])
    return np.where(peaks & (fit >= 0.8 * fit.max(axis=0)), _STEPS, 1).max(axis=0)


def _steps_of(pixels: np.ndarray) -> np.ndarray:
    return quantisation_steps(coefficients(luma(pixels)))


def _is_coarser(steps: np.ndarray, than: int | list[int]) -> bool:
    """Says whether over a quarter of the frequencies have a larger step, which chance does not give."""
    return bool(np.mean(steps > than) > 0.25)


@register_method("dct", as_stored=True)
def dct(pixels: np.ndarray) -> np.ndarray:
    """Maps uint8 (H, W, 3) to float32 (H, W), over 0.5 where blocks are off the image's JPEG steps."""
    # Clipping moves a block off the steps too, so a block with a channel at 0 or 255 is no evidence.
    ends = (pixels == 0) | (pixels == 255)
    usable = ~_blocks(ends[..., 0] | ends[..., 1] | ends[..., 2]).any(axis=-1)
    if not usable.any():
        return no_evidence(pixels)
    c = coefficients(luma(pixels))
    steps = quantisation_steps(c[usable]).astype(np.float32)
    misfit = np.abs(c - steps * np.rint(c / steps)).sum(axis=-1)
    misfit[~usable] = np.median(misfit[usable])
    return spread(against_median(misfit, _DCT_FLOOR, _DCT_FACTOR), BLOCK, pixels.shape)


# CFA: where the trace of Bayer demosaicing is missing (Ferrara et al. 2012).

_ERROR = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], np.float32) / 4
_OFFSETS = np.arange(-3, 4)
# This 7×7 Gaussian, σ = 1, has only the taps on its centre's lattice, so that it serves both lattices.
_WINDOW = np.exp(-np.add.outer(_OFFSETS**2, _OFFSETS**2) / 2) * (np.add.outer(_OFFSETS, _OFFSETS) % 2 == 0)
_WINDOW /= _WINDOW.sum()
MIN_VARIANCE = 0.01  # Rounding to 8 bits leaves more, so only clipped or synthetic areas reach this.
MIN_SPREAD = 0.01  # Without this least variance, a mixture's component could collapse on to one value.
# Photos with no Bayer trace give the feature a variance of 0.1 to 0.2. Left free, the tampered component
# grows far wider to cover an untouched photo's outliers, and flags them.
MAX_TAMPERED_SPREAD = 0.2
FULL_TRACE = 0.6  # From this intact mean up, the map counts in full. At half of it, nothing is flagged.


def log_ratios(green: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the CFA feature of each block of uint8 (H, W), and whether it could be measured there.

    The feature is the log ratio, even lattice over odd, of the prediction error's local variance.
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
    """Fits two Gaussians. Returns the intact mean and variance, and the tampered variance about mean 0."""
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
    """Returns a factor on the whole map. It keeps the pixels' order, and under 0.5 none is flagged."""
    # With no trace anywhere, as after resizing, the two components coincide and their ratio is noise.
    trust = float(np.clip(trace / FULL_TRACE, 0.1, 1))
    # JPEG wipes the trace from smooth areas and leaves it in busy ones, which looks just like a splice.
    if trust > 0.4 and _is_coarser(_steps_of(pixels), 1):
        return 0.4
    return trust


@register_method("cfa", as_stored=True)
def cfa(pixels: np.ndarray) -> np.ndarray:
    """Maps uint8 (H, W, 3) to float32 (H, W), over 0.5 where the image's Bayer trace is missing."""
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
    ratio[~measured] = -1  # A clipped sky has no trace either. It is unflagged, but over the clearly intact.
    ratio = cv2.medianBlur(ratio.astype(np.float32), 5)
    scores = (1 + ratio / (1 + np.abs(ratio))) / 2  # The logistic sigmoid would round to ties at 0 and 1.
    return spread(scores * _trust(pixels, mean), BLOCK, pixels.shape)


def why_blind(method: str, photo: Photo) -> str | None:
    """Says why CFA or DCT can see nothing in a photo, so that a dark map is not taken for an all-clear."""
    if method not in ("cfa", "dct"):
        return None
    if min(photo.pixels.shape[:2]) < BLOCK:
        return "The picture is too small."
    steps = _steps_of(photo.pixels)
    if method == "cfa":
        if _is_coarser(steps, 1):
            return "JPEG compression has wiped out the camera sensor's pattern."
        feature, measured = log_ratios(np.ascontiguousarray(photo.pixels[..., 1]))
        values = feature[measured]
        if not len(values) or fit_mixture(values * np.sign(values.mean()))[0] < FULL_TRACE / 2:
            return "It has no trace of a camera sensor's pattern, as after resizing."
        return None
    if not _is_coarser(steps, 1):
        return "It has no JPEG grid that an edit could have broken."
    if tables := photo.header.get("quantization"):
        last_save = [tables[min(tables)][BLOCK * u + v] for u, v in FREQUENCIES]
        if not _is_coarser(steps, last_save):  # A save at a high quality leaves an earlier, coarser grid.
            return "Its last save as a JPEG laid one grid over all of it."
    return None
