"""Operations on decoded pixels: resizing, turning upright, mapping colours, and finding bars."""

import functools
import math

import cv2
import numpy as np

Window = tuple[slice, slice]  # rows and columns
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the weights of red, green and blue in brightness

# For each EXIF orientation, this says whether to mirror, and then how many quarter turns anticlockwise.
_TO_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}

PQ, HLG = 16, 18  # transfer characteristics, as H.273 numbers them
_BT709 = 1  # primaries
_WHITE = 203  # cd/m², of paper in an HDR picture (BT.2408)
_KNEE = 0.7  # share of that white up to which light is kept as it is
_BT2020_LUMA = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_ROWS = 128  # Tone mapping takes this many rows at a time, which bounds its memory.

# These describe the bars round a picture.
_SAMPLES = 384  # pixels of each row or column that are looked at
_FLAT = 3  # levels by which compression moves a bar's pixels, away from the picture
_RINGING = 16  # lines beside the picture in which it moves them by more
_STEP = 6  # levels by which a picture's first line differs from the bar
_DETAIL = 36  # levels by which no more than a speck in a bar differs from it
_THINNEST = 3  # lines; scans and sensors leave thinner rims
_SMALLEST = 32  # pixels, of a side of the picture
_RIM = 4  # lines of an inner frame into which the outer one's colour bleeds
_DEPTH = 3  # frames within frames
_CHUNK = 8  # lines read at a time, so that an ordinary photo costs next to nothing


def resize(values: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resizes a photo or a map. Maps are enlarged bilinearly, which keeps them within their range."""
    enlarging = cv2.INTER_CUBIC if values.ndim == 3 else cv2.INTER_LINEAR
    for size in (width, len(values)), (width, height):  # an axis at a time, since one may grow as one shrinks
        if size != values.shape[1::-1]:
            shrinks = math.prod(size) < math.prod(values.shape[:2])
            values = cv2.resize(values, size, interpolation=cv2.INTER_AREA if shrinks else enlarging)
    return values


def at_most(pixels: np.ndarray, longest: int) -> np.ndarray:
    """Shrinks a picture, if need be, so that no side is longer than `longest`."""
    scale = min(longest / max(pixels.shape[:2]), 1)
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def letterboxed(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Scales an (H, W, 3) picture to fit a size, and centres it between black bars."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(height / pixels.shape[0], width / pixels.shape[1])
    rows, columns = (max(round(side * scale), 1) for side in pixels.shape[:2])
    bars = [(spare // 2, spare - spare // 2) for spare in (height - rows, width - columns, 0)]
    return np.pad(resize(pixels, rows, columns), bars)


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Turns an (H, W, ...) array from the stored layout to the one that a viewer shows."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(stored[:, ::-1] if mirror else stored, turns))


def upright_box(
    box: tuple[int, int, int, int], shape: tuple[int, ...], orientation: int
) -> tuple[int, int, int, int]:
    """Returns where `upright` takes a box (left, top, right, bottom) of an array of this shape."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    (left, top, right, bottom), (height, width) = box, shape[:2]
    if mirror:
        left, right = width - right, width - left
    for _ in range(turns):
        left, top, right, bottom, height, width = top, width - right, bottom, width - left, width, height
    return left, top, right, bottom


def as_stored(shown: np.ndarray, orientation: int) -> np.ndarray:
    """Turns an (H, W, ...) array back to the stored layout. It is the inverse of `upright`."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    turned = np.rot90(shown, -turns)
    return np.ascontiguousarray(turned[:, ::-1] if mirror else turned)


def to_eight_bits(samples: np.ndarray) -> np.ndarray:
    """Scales 16-bit or floating-point samples to uint8. Raises `ValueError` for floats outside [0, 1]."""
    if samples.dtype.kind == "f":
        if not 0 <= samples.min() <= samples.max() <= 1:
            raise ValueError("its floating-point values are not all from 0 to 1")
        return (255 * samples).round().astype(np.uint8)
    if samples.dtype == np.uint8:
        return samples
    return ((samples.astype(np.int32).clip(0, 65535) + 128) // 257).astype(np.uint8)


def over_white(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Lays uint8 (H, W, 3) colours with a uint8 (H, W) opacity on a white page."""
    return 255 - cv2.multiply(255 - colours, cv2.merge([alpha] * 3), scale=1 / 255)


def tone_mapped(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Maps uint16 (H, W, 3) in `PQ` or `HLG` to uint8 sRGB. Highlights are rolled off and keep their hue."""
    shown = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), _ROWS):
        light = _light_table(transfer)[signal[top : top + _ROWS]]
        if transfer == HLG:  # from the scene's light to that of a display of 1,000 cd/m²
            light *= 1000 / _WHITE * cv2.transform(light, _BT2020_LUMA)[..., None] ** 0.2
        if primaries != _BT709:
            light = cv2.transform(light, _BT2020_TO_BT709).clip(0)
        over = (functools.reduce(np.maximum, cv2.split(light)) - _KNEE).clip(0)
        light *= ((_KNEE + over / (1 + over / (1 - _KNEE))) / (_KNEE + over))[..., None]
        shown[top : top + _ROWS] = _srgb_table()[(light * 65535).astype(np.uint16)]
    return shown


@functools.cache
def _light_table(transfer: int) -> np.ndarray:
    """Returns the light of each 16-bit level by BT.2100: PQ's in units of white, and HLG's up to 1."""
    level = np.linspace(0, 1, 65536)
    if transfer == HLG:
        bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(level <= 0.5, level**2 / 3, bright).astype(np.float32)
    root = level ** (32 / 2523)
    share = ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return (10_000 / _WHITE * share).astype(np.float32)


@functools.cache
def _srgb_table() -> np.ndarray:
    light = np.linspace(0, 1, 65536)
    level = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * level).round().astype(np.uint8)


def content_box(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """Returns the top, bottom, left and right of the picture inside any bars or frame of (H, W, 3) pixels.

    A clear sky or a studio's ground is flat too. Bars differ in that they come in opposite pairs of one
    colour, and end at a straight edge.
    """
    top, bottom, left, right = 0, pixels.shape[0], 0, pixels.shape[1]
    for depth in range(_DEPTH):
        inner = pixels[top:bottom, left:right]
        if min(inner.shape[:2]) <= _SMALLEST:
            break
        above, below, before, after = _bar_widths(inner, _RIM if depth else 0)
        if not above + before:
            break
        top, bottom, left, right = top + above, bottom - below, left + before, right - after
    return top, bottom, left, right


def _sides(pixels: np.ndarray) -> list[np.ndarray]:
    """Returns four views, whose first lines are the top, bottom, left and right ones."""
    turned = pixels.swapaxes(0, 1)
    return [pixels, pixels[::-1], turned, turned[::-1]]


def _bar_widths(pixels: np.ndarray, rim: int) -> list[int]:
    """Returns the outermost bars' widths, in the order of `_sides`. The first `rim` lines may be smeared."""
    sides = [side[:, rim : side.shape[1] - rim] for side in _sides(pixels)]
    colours = [np.median(_sampled(side[rim : 2 * rim + 1]), (0, 1)) for side in sides]
    flat = [_flat_lines(side, colour, rim) for side, colour in zip(sides, colours, strict=True)]
    widths, sharp = [0] * 4, [False] * 4
    for one, other, across in (0, 1, flat[2:]), (2, 3, flat[:2]):
        # The edge runs only between the bars of the other two sides.
        span = slice(across[0], sides[one].shape[1] - across[1])
        if (
            min(flat[one], flat[other]) > rim
            and min(len(sides[one]) - flat[one] - flat[other], span.stop - span.start) >= _SMALLEST
            and _distance(colours[one][None, None], colours[other]).item() <= 2 * _FLAT
        ):
            for i in one, other:
                widths[i], sharp[i] = _picture_edge(sides[i][:, span], flat[i], colours[i])
    for pair in slice(0, 2), slice(2, 4):
        # A bar without a sharp edge counts only if the other three have one, or its opposite is as wide.
        likely = all(sharp[pair]) or sum(sharp) == 3 or (any(sharp[pair]) and np.ptp(widths[pair]) <= 2)
        if not likely or min(widths[pair]) < _THINNEST:
            widths[pair] = 0, 0
    return widths


def _sampled(lines: np.ndarray) -> np.ndarray:
    return lines[:, :: max(lines.shape[1] // _SAMPLES, 1)].astype(np.float32)


def _distance(lines: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Returns (lines, samples) distances from a colour. Hue counts less, since compression smears it."""
    offsets = _sampled(lines) - colour
    return np.maximum(np.abs(offsets @ LUMA), np.abs(offsets).max(2) / 4)


def _flat_lines(side: np.ndarray, colour: np.ndarray, rim: int) -> int:
    for start in range(rim, len(side), _CHUNK):
        distance = _distance(side[start : start + _CHUNK], colour)
        rough = (distance.mean(1) > (2 * _FLAT if rim else _FLAT)) | ((distance > _DETAIL).mean(1) > 0.01)
        if rough.any():
            return start + int(rough.argmax())
    return len(side)


def _picture_edge(side: np.ndarray, flat: int, colour: np.ndarray) -> tuple[int, bool]:
    """Returns the picture's first line, and whether most of it steps away from the bar's colour."""
    start = max(flat - 2, 0)
    distance = _distance(side[start : flat + _RINGING], colour).clip(max=2 * _DETAIL)
    line = 1 + int(np.diff(distance.mean(1)).argmax())
    # Scaling blurs the edge over a line or two.
    outside, inside = distance[max(line - 2, 0)], distance[min(line + 1, len(distance) - 1)]
    return start + line, bool((inside > 2 * outside + _STEP).mean() > 0.5)
