"""Finds the picture inside bars or a frame of one colour, as screenshots and reposts have them."""

import numpy as np

_SAMPLES = 384  # pixels of each row or column that are looked at
_FLAT = 3  # levels by which compression moves a bar's pixels, away from the picture
_RINGING = 16  # lines beside the picture in which it moves them by more
_STEP = 6  # levels by which a picture's first line differs from the bar
_DETAIL = 36  # levels by which no more than a speck in a bar differs from it
_THINNEST = 3  # lines; scans and sensors leave thinner rims
_SMALLEST = 32  # pixels, of a side of the picture
_RIM = 4  # lines of an inner frame into which the outer one's colour bleeds
_DEPTH = 3  # frames within frames
_CHUNK = 64  # lines read at a time, so that an ordinary photo costs next to nothing


def content_box(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """Top, bottom, left and right, so that `pixels[top:bottom, left:right]` is the picture; from (H, W, 3).

    A clear sky or a studio's ground is flat too. Bars differ in that they come in opposite pairs of one
    colour, and end at a straight edge.
    """
    top, bottom, left, right = 0, pixels.shape[0], 0, pixels.shape[1]
    for depth in range(_DEPTH):
        inner = pixels[top:bottom, left:right]
        if min(inner.shape[:2]) <= _SMALLEST:
            break
        above, below, before, after = _frame(inner, _RIM if depth else 0)
        if not above + before:
            break
        top, bottom, left, right = top + above, bottom - below, left + before, right - after
    return top, bottom, left, right


def _sides(pixels: np.ndarray) -> list[np.ndarray]:
    """Views whose first line is the top, bottom, left and right one."""
    turned = pixels.swapaxes(0, 1)
    return [pixels, pixels[::-1], turned, turned[::-1]]


def _frame(pixels: np.ndarray, rim: int) -> list[int]:
    """The widths of the outermost bars, in the order of `_sides`. The first `rim` lines may be smeared."""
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
                widths[i], sharp[i] = _edge(sides[i][:, span], flat[i], colours[i])
    for pair in slice(0, 2), slice(2, 4):
        # Where a picture's side has the bar's colour, symmetry or the other three sides must speak for it.
        likely = all(sharp[pair]) or sum(sharp) == 3 or (any(sharp[pair]) and np.ptp(widths[pair]) <= 2)
        if not likely or min(widths[pair]) < _THINNEST:
            widths[pair] = 0, 0
    return widths


def _sampled(lines: np.ndarray) -> np.ndarray:
    return lines[:, :: max(lines.shape[1] // _SAMPLES, 1)].astype(np.float32)


def _distance(lines: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """(lines, samples). Colours count less than brightness, since compression smears them further."""
    offsets = _sampled(lines) - colour
    return np.maximum(
        np.abs(offsets @ np.array([0.299, 0.587, 0.114], np.float32)), np.abs(offsets).max(2) / 4
    )


def _flat_lines(side: np.ndarray, colour: np.ndarray, rim: int) -> int:
    for start in range(rim, len(side), _CHUNK):
        distance = _distance(side[start : start + _CHUNK], colour)
        rough = (distance.mean(1) > (2 * _FLAT if rim else _FLAT)) | ((distance > _DETAIL).mean(1) > 0.01)
        if rough.any():
            return start + int(rough.argmax())
    return len(side)


def _edge(side: np.ndarray, flat: int, colour: np.ndarray) -> tuple[int, bool]:
    """The picture's first line, and whether most of it steps away from the bar's colour."""
    start = max(flat - 2, 0)
    distance = _distance(side[start : flat + _RINGING], colour).clip(max=2 * _DETAIL)
    line = 1 + int(np.diff(distance.mean(1)).argmax())
    # Scaling blurs the edge over a line or two.
    outside, inside = distance[max(line - 2, 0)], distance[min(line + 1, len(distance) - 1)]
    return start + line, bool((inside > 2 * outside + _STEP).mean() > 0.5)
