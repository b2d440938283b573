"""Finds the photos in a screenshot of a chat or a post.

An app draws its page in a few flat colours, with lettering on them. A photo is a detailed rectangle there.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from input_pipeline.media.pixels import content_box

Window = tuple[slice, slice]  # rows and columns
_WORKING_SIDE = 720  # A page of twice this width is searched in every second pixel, and so on.
_MIN_SIDE = 96  # A smaller picture is an avatar or a sticker.
_TOLERANCE = np.array([6, 14, 14])  # Compression moves a flat colour's Y, Cr and Cb by up to this much.
_GAP = 4  # Scaling and compression smear a photo's edge over this many pixels.
_MAX_COLOURS = 6


def photo_windows(pixels: np.ndarray) -> list[Window]:
    """Returns where the photos lie in (H, W, 3) pixels. An ordinary photo is one window, less any bars."""
    top, bottom, left, right = content_box(pixels)
    step = max(min(bottom - top, right - left) // _WORKING_SIDE, 1)
    page = cv2.cvtColor(np.ascontiguousarray(pixels[top:bottom:step, left:right:step]), cv2.COLOR_RGB2YCrCb)
    windows = []
    for x, y, w, h in _photos_on(page):  # The outermost line may still have the page's colour.
        rows = slice(top + step * (y + 1), top + step * (y + h - 1))
        columns = slice(left + step * (x + 1), left + step * (x + w - 1))
        windows.append((rows, columns))
    return windows or [(slice(top, bottom), slice(left, right))]


def _photos_on(page: np.ndarray) -> list[cv2.typing.Rect]:
    """Returns each photo's left, top, width and height, or nothing unless the rest looks like a page."""
    flat = cv2.morphologyEx(page[..., 0], cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) <= 1
    if flat.mean() < 0.1:
        return []
    found: list[cv2.typing.Rect] = []
    colours = list(_page_colours(page, flat))
    for tolerance in _TOLERANCE // 3, _TOLERANCE:  # The first tells a dark photo from a dark page.
        content = np.ones(flat.shape, np.uint8)
        for colour in colours:
            content[cv2.inRange(page, colour - tolerance, colour + tolerance) > 0] = 0
            solid = cv2.morphologyEx(content, cv2.MORPH_OPEN, np.ones((11, 11), np.uint8))  # Lettering goes.
            found += _rectangles(solid, flat)

    def detail(box: cv2.typing.Rect) -> float:
        """Of nested rectangles, this prefers a photo both to its flat bubble and to a part of itself."""
        x, y, w, h = box
        return w * h * (0.3 - flat[y : y + h, x : x + w].mean())

    photos: list[cv2.typing.Rect] = []
    outside = np.ones_like(flat)
    for x, y, w, h in sorted(found, key=detail, reverse=True):
        if outside[y : y + h, x : x + w].all():
            outside[y : y + h, x : x + w] = False
            photos.append((x, y, w, h))
    return photos if photos and solid[outside].mean() < 0.1 else []


def _page_colours(page: np.ndarray, flat: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the commonest flat colours, as long as each covers 0.3% of the page."""
    sampled = flat[::4, ::4]
    samples = page[::4, ::4][sampled].astype(int)
    for _ in range(_MAX_COLOURS):
        _, first, counts = np.unique(samples @ (2**16, 2**8, 1), return_index=True, return_counts=True)
        if counts.max(initial=0) <= 0.003 * sampled.size:
            return
        colour = samples[first[counts.argmax()]]
        samples = samples[(np.abs(samples - colour) > _TOLERANCE).any(1)]
        yield colour


def _rectangles(solid: np.ndarray, flat: np.ndarray) -> Iterator[cv2.typing.Rect]:
    """Yields the detailed rectangles in a mask that have the page along two opposite sides."""
    padded = np.pad(solid, _GAP, constant_values=1)
    for x, y, w, h, _ in cv2.connectedComponentsWithStats(solid)[2][1:].tolist():
        if min(w, h) < _MIN_SIDE or flat[y : y + h, x : x + w].mean() > 0.5:
            continue
        inner = solid[y + _GAP : y + h - _GAP, x + _GAP : x + w - _GAP]
        outer = padded[y : y + h + 2 * _GAP, x : x + w + 2 * _GAP]
        edges = [side.mean() for side in (inner[0], inner[-1], inner[:, 0], inner[:, -1])]
        beyond = min(outer[[0, -1]].mean(), outer[:, [0, -1]].mean())
        if min(edges) > 0.2 and np.mean(edges) > 0.65 and beyond < 0.25:
            yield x, y, w, h
