"""Which pixels of a mask mark a splice, by the conventions in which masks are drawn."""

import logging
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

Marks = tuple[np.ndarray, np.ndarray | None]  # bool (H, W): the spliced pixels, and any undecided ones

_LAST_LABEL = 15  # darker levels than this look black, so they were written as numbers and not painted
_GREY_SPREAD = 32  # between the channels of a grey pixel, after lossy compression
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")  # by the channels that are on
_PRIMARIES = ("red", "green", "blue")
_SQUARE = np.ones((3, 3), np.uint8)


class Drawing(NamedTuple):
    values: np.ndarray  # (H, W) or uint8 (H, W, 3), shown on black
    alpha: np.ndarray | None
    indices: np.ndarray | None  # into the palette
    format: str | None
    name: str


class Unclear(Exception):
    """The cause, and then each rule that would settle it."""


def is_coloured(values: np.ndarray) -> bool:
    return values.ndim == 3 and any(
        cv2.absdiff(values[..., channel], values[..., channel - 1]).max() > _GREY_SPREAD
        for channel in range(3)
    )


def marked(drawing: Drawing, rule: str) -> Marks:
    values, alpha = drawing.values, drawing.alpha
    if not np.isfinite(values).all():
        raise Unclear("has values that are not finite")
    if is_coloured(values):
        return _of_colours(drawing, rule)
    if alpha is not None and alpha.any() and not values.any():
        if rule not in ("light", "dark") and not is_figure(alpha > alpha.max() / 2):
            raise Unclear("is black with transparent holes, and either may be the splice", "light", "dark")
        values, rule = (255 - alpha, rule) if rule in ("light", "dark") else (alpha, rule)
    if rule in _PRIMARIES and values.any():
        raise Unclear(f"is grey, so nothing in it is {rule}")
    if values.ndim == 3:  # labels may stand in one channel alone
        values = _luminance(values) if values.max() > _LAST_LABEL else values.max(axis=-1)
    return _of_levels(values, rule, drawing.format)


def _luminance(pixels: np.ndarray) -> np.ndarray:
    return pixels @ np.array([299, 587, 114], np.float32) / 1000  # exact for grey


def _of_levels(values: np.ndarray, rule: str, format: str | None) -> Marks:
    values = values.astype(np.float32)
    low, top = float(values.min()), float(values.max())
    two_levels = not ((low < values) & (values < top)).any()
    if two_levels and rule not in ("nonzero", "ignore_255"):
        light = values > (low if low < top else 0)
        return ~light if rule == "dark" else light, None
    levels = np.unique(values)
    lossy = format in ("JPEG", "MPO") or (format in ("WEBP", "AVIF", "HEIF") and len(levels) > _LAST_LABEL)
    void = values == (65535 if top == 65535 else 255)
    if rule == "ignore_255" and lossy:
        raise Unclear("is compressed with loss, which does not keep the value 255 apart. Save it as PNG")
    if rule == "ignore_255" or (not rule and _are_labels(values, levels, void, lossy)):
        return (values > 0) & ~void, void if void.any() else None
    if rule == "nonzero" and (not lossy or top <= _LAST_LABEL):
        return values > 0, None
    if not lossy and top <= _LAST_LABEL and (levels % 1 == 0).all():
        steps = levels.tolist()
    else:
        # Half of the brightest, unless the ground itself is far from black.
        steps = [0 if 0 <= low <= top / 4 else low, *_middle_levels(values), top]
    if not rule and len(steps) > 2:
        found = ", ".join(f"{level:g}" for level in steps)
        raise Unclear(f"has {len(steps)} grey levels ({found})", "nonzero", "light", "dark", "ignore_255")
    light = values > sum(steps[-2:] if rule == "light" else steps[:2]) / 2
    return ~light if rule == "dark" else light, None


def _are_labels(values: np.ndarray, levels: np.ndarray, void: np.ndarray, lossy: bool) -> bool:
    """0 for the ground and small whole numbers for regions, perhaps with 255 for "ignore"."""
    labels = levels[:-1] if void.any() else levels
    if labels[0] != 0 or labels[-1] > _LAST_LABEL or (labels % 1).any():
        return False
    if not void.any():
        return True
    # Beside white, stray pixels of 1 or 2 are noise.
    return not lossy and bool(_inside((values > 0) & ~void, _SQUARE[:2, :2]).any())


def _middle_levels(values: np.ndarray) -> list[float]:
    """The levels between darkest and lightest that fill areas, as soft edges and ringing do not."""
    smooth = cv2.medianBlur(values, 5)
    low, span = smooth.min(), np.ptp(smooth)
    between = (low + 0.06 * span < values) & (values < low + 0.8 * span)
    flat = cv2.dilate(values, _SQUARE) == cv2.erode(values, _SQUARE)
    levels, counts = np.unique(values[between & flat], return_counts=True)
    return levels[counts >= max(4, 0.03 * between.sum())].tolist()


def _of_colours(drawing: Drawing, rule: str) -> Marks:
    pixels, colours = drawing.values, _palette(drawing.values, rule)
    if not rule and not _is_drawn_in(pixels, colours):
        logging.getLogger("magjax").warning(
            "%s looks like a photo and not a mask. Its lighter half is taken as spliced.", drawing.name
        )
        return (light := _luminance(pixels)) > light.max() / 2, None
    names = list(colours)
    on_black = "black" in names
    if drawing.indices is not None and on_black and not pixels[drawing.indices == 0].any():
        labels = np.unique(drawing.indices)
        if rule == "ignore_255" or (
            not rule and len(names) > 2 and labels[labels < 255].max() <= _LAST_LABEL and labels[0] == 0
        ):
            return _of_levels(drawing.indices, "ignore_255", None)
    if on_black and len(names) <= 2 and rule not in _PRIMARIES:
        return _of_levels(_luminance(pixels), rule, drawing.format)

    def nearest_is(*wanted: str) -> np.ndarray:
        distances = [
            np.square(pixels - colour.astype(np.float32)).sum(axis=-1) for colour in colours.values()
        ]
        return np.isin(np.argmin(distances, axis=0), [names.index(name) for name in wanted])

    if rule in names:
        return nearest_is(rule), None
    if rule in _PRIMARIES and len(names) == 1 and not on_black:
        return np.zeros(pixels.shape[:2], bool), None
    if rule == "nonzero" and on_black:
        return ~nearest_is("black"), None
    if rule in ("light", "dark") and len(names) > 1:
        ranked = sorted(names, key=lambda name: float(_luminance(colours[name])))
        return nearest_is(ranked[-1 if rule == "light" else 0]), None
    # Here Columbia's convention and the eye agree. Red on green would set them against each other.
    if not rule and names == ["red", "green"] and is_figure(green := nearest_is("green")):
        return green, None
    rules = [name for name in _PRIMARIES if name in names] + ["nonzero"] * on_black
    rules += ["light", "dark"] * (len(names) > 1 and not set(names) <= set(_PRIMARIES))
    raise Unclear(f"is in colour ({', '.join(names) or 'with no even area'})", *rules)


def _palette(pixels: np.ndarray, asked_for: str) -> dict[str, np.ndarray]:
    """The colours that a mask was drawn in, by name, without the blends along its edges."""
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    on = (pixels > brightness[..., None] // 2) & (brightness > brightness.max() // 4)[..., None]
    hues = on @ np.array([1, 2, 4], np.uint8)
    exact = Image.fromarray(pixels).getcolors(len(_HUES)) is not None  # too few colours to hold blends
    colours: dict[str, np.ndarray] = {}
    for hue in np.flatnonzero(np.bincount(hues.ravel())):
        inner = _inside(area := hues == hue, _SQUARE)
        if inner.sum() > 0.2 * area.sum() or exact or _HUES[hue] == asked_for:
            colour = np.median(pixels[inner if inner.any() else area], axis=0)
            # Noise throws a colour between two names, such as orange, to both.
            if all(np.abs(colour - other).max() > _GREY_SPREAD for other in colours.values()):
                colours[_HUES[hue]] = colour
    return colours


def _is_drawn_in(pixels: np.ndarray, colours: dict[str, np.ndarray]) -> bool:
    """Whether it has few colours, or is mostly of these."""
    if Image.fromarray(pixels).getcolors(256):
        return True
    sample = pixels[::4, ::4]
    near = [np.abs(sample - colour).max(axis=-1) <= _GREY_SPREAD for colour in colours.values()]
    return bool(np.any(near, axis=0).mean() > 0.7)


def _inside(area: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.erode(area.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0


def is_figure(area: np.ndarray) -> bool:
    """Whether the rest is its ground: larger, and along most of the border."""
    return bool(
        area.mean() < 0.5 and np.concatenate([area[0], area[-1], area[:, 0], area[:, -1]]).mean() < 0.5
    )
