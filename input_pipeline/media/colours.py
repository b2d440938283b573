"""From a file's samples to the 8-bit colours that an ordinary screen shows."""

import functools

import cv2
import numpy as np

PQ, HLG = 16, 18  # transfer characteristics, as H.273 numbers them
_BT709 = 1  # primaries
_WHITE = 203  # cd/m², of paper in an HDR picture (BT.2408)
_KNEE = 0.7  # share of that white up to which light is kept as it is
_BT2020_LUMA = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_ROWS = 128  # mapped at a time, which bounds the memory


def to_eight_bits(samples: np.ndarray) -> np.ndarray:
    """From 8 or 16 bits, or from floating point. Raises `ValueError`."""
    if samples.dtype.kind == "f":
        if not 0 <= samples.min() <= samples.max() <= 1:
            raise ValueError("its floating-point values are not all from 0 to 1")
        return (255 * samples).round().astype(np.uint8)
    if samples.dtype == np.uint8:
        return samples
    return ((samples.astype(np.int32).clip(0, 65535) + 128) // 257).astype(np.uint8)


def over_white(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3) with the opacity uint8 (H, W), as on a white page."""
    return 255 - cv2.multiply(255 - colours, cv2.merge([alpha] * 3), scale=1 / 255)


def tone_mapped(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """From uint16 (H, W, 3) in `PQ` or `HLG` to uint8 sRGB. Highlights are rolled off, and keep their hue."""
    shown = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), _ROWS):
        light = _light(transfer)[signal[top : top + _ROWS]]
        if transfer == HLG:  # from the scene's light to that of a display of 1,000 cd/m²
            light *= 1000 / _WHITE * cv2.transform(light, _BT2020_LUMA)[..., None] ** 0.2
        if primaries != _BT709:
            light = cv2.transform(light, _BT2020_TO_BT709).clip(0)
        over = (functools.reduce(np.maximum, cv2.split(light)) - _KNEE).clip(0)
        light *= ((_KNEE + over / (1 + over / (1 - _KNEE))) / (_KNEE + over))[..., None]
        shown[top : top + _ROWS] = _srgb()[(light * 65535).astype(np.uint16)]
    return shown


@functools.cache
def _light(transfer: int) -> np.ndarray:
    """Of each 16-bit level, by BT.2100: for PQ in units of white, and for HLG the scene's, up to 1."""
    level = np.linspace(0, 1, 65536)
    if transfer == HLG:
        bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(level <= 0.5, level**2 / 3, bright).astype(np.float32)
    root = level ** (32 / 2523)
    share = ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return (10_000 / _WHITE * share).astype(np.float32)


@functools.cache
def _srgb() -> np.ndarray:
    light = np.linspace(0, 1, 65536)
    level = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * level).round().astype(np.uint8)
