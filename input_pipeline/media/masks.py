"""Reads masks by the conventions in which they are drawn, and class maps and other tools' maps."""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.files import files_under
from input_pipeline.media.images import eight_bits, opened, remaining_orientation
from input_pipeline.media.pixels import upright

log = logging.getLogger("magjax")

MASK_RULES = {  # what marks a splice
    "": "whatever clearly does; an unclear mask is refused",
    "nonzero": "every level or colour but black",
    "ignore_255": "every level but 0 and 255, which is left undecided",
    "light": "the lightest level or colour",
    "dark": "the darkest level or colour",
    "red": "the red part",
    "green": "the green part",
    "blue": "the blue part",
}

_Marks = tuple[np.ndarray, np.ndarray | None]  # bool (H, W): the spliced pixels, and any undecided ones

_LAST_LABEL = 15  # darker levels than this look black, so they were written as numbers and not painted
_GREY_SPREAD = 32  # between the channels of a grey pixel, after lossy compression
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")  # by the channels that are on
_PRIMARIES = ("red", "green", "blue")
_SQUARE = np.ones((3, 3), np.uint8)


class _Drawing(NamedTuple):
    values: np.ndarray  # (H, W) or uint8 (H, W, 3), shown on black
    alpha: np.ndarray | None
    indices: np.ndarray | None  # into the palette
    format: str | None
    name: str


class AmbiguousMask(Exception):
    """A mask that can be read in several ways. Its arguments are the cause, then each rule that helps."""


def check_rule(rule: str) -> None:
    """Raises `UsageError` unless `rule` is one of `MASK_RULES`."""
    if rule not in MASK_RULES:
        choices = ", ".join(filter(None, MASK_RULES))
        raise UsageError(f"There is no mask rule {rule!r}. Choose from {choices}.")


def read_mask(source: PathLike | bytes, rule: str = "") -> np.ndarray:
    """Returns an upright bool (H, W) mask, true where spliced. An ambiguous mask raises `BadFile`."""
    return read_mask_and_ignored(source, rule)[0]


def read_mask_and_ignored(source: PathLike | bytes, rule: str = "") -> tuple[np.ndarray, np.ndarray | None]:
    """Returns what `read_mask` does, and the pixels that the file leaves undecided, if it has any."""
    check_rule(rule)
    name = "The mask" if isinstance(source, bytes) else str(source)
    with opened(source) as image:
        orientation = remaining_orientation(image)
        indices = np.asarray(image) if image.mode == "P" else None
        drawing = _Drawing(*_on_black(image), indices, image.format, name)
    if not rule and Path(name).stem.endswith("_edgemask") and _is_coloured(drawing.values):
        rule = "green"  # In Columbia's masks green is the splice, even if it is the larger part.
    try:
        mask, ignored = _spliced_pixels(drawing, rule)
    except AmbiguousMask as error:
        cause, *rules = error.args
        ways = "; ".join(f"--mask_rule={each} for {MASK_RULES[each]}" for each in rules)
        advice = f" Say what marks a splice (in a config, with data.mask_rule): {ways}." if rules else ""
        raise BadFile(f"{name} {cause}.{advice}") from None
    return upright(mask, orientation), None if ignored is None else upright(ignored, orientation)


def _on_black(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns grey (H, W) at the file's depth or uint8 (H, W, 3), and the alpha if any is transparent.

    The hidden pixels of a layer may be of any colour, so they are made black.
    """
    deep = image.mode.startswith(("I", "F"))
    values = np.asarray(image if deep else image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    if not image.has_transparency_data or (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() == 255:
        return values, None
    share = alpha / np.float32(255)
    return (values * (share if values.ndim == 2 else share[..., None])).round().astype(values.dtype), alpha


def _is_coloured(values: np.ndarray) -> bool:
    return values.ndim == 3 and any(
        cv2.absdiff(values[..., channel], values[..., channel - 1]).max() > _GREY_SPREAD
        for channel in range(3)
    )


def _spliced_pixels(drawing: _Drawing, rule: str) -> _Marks:
    values, alpha = drawing.values, drawing.alpha
    if not np.isfinite(values).all():
        raise AmbiguousMask("has values that are not finite")
    if _is_coloured(values):
        return _from_colours(drawing, rule)
    if alpha is not None and alpha.any() and not values.any():
        if rule not in ("light", "dark") and not is_figure(alpha > alpha.max() / 2):
            raise AmbiguousMask(
                "is black with transparent holes, and either may be the splice", "light", "dark"
            )
        values = 255 - alpha if rule in ("light", "dark") else alpha
    if rule in _PRIMARIES and values.any():
        raise AmbiguousMask(f"is grey, so nothing in it is {rule}")
    if values.ndim == 3:  # labels may stand in one channel alone
        values = _luminance(values) if values.max() > _LAST_LABEL else values.max(axis=-1)
    return _from_levels(values, rule, drawing.format)


def _luminance(pixels: np.ndarray) -> np.ndarray:
    return pixels @ np.array([299, 587, 114], np.float32) / 1000  # exact for grey


def _from_levels(values: np.ndarray, rule: str, format: str | None) -> _Marks:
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
        raise AmbiguousMask(
            "is compressed with loss, which does not keep the value 255 apart. Save it as PNG"
        )
    if rule == "ignore_255" or (not rule and _are_labels(values, levels, void, lossy)):
        return (values > 0) & ~void, void if void.any() else None
    if rule == "nonzero" and (not lossy or top <= _LAST_LABEL):
        return values > 0, None
    if not lossy and top <= _LAST_LABEL and (levels % 1 == 0).all():
        steps = levels.tolist()
    else:
        # The threshold is half of the brightest level, unless the ground itself is far from black.
        steps = [0 if 0 <= low <= top / 4 else low, *_middle_levels(values), top]
    if not rule and len(steps) > 2:
        found = ", ".join(f"{level:g}" for level in steps)
        raise AmbiguousMask(
            f"has {len(steps)} grey levels ({found})", "nonzero", "light", "dark", "ignore_255"
        )
    light = values > sum(steps[-2:] if rule == "light" else steps[:2]) / 2
    return ~light if rule == "dark" else light, None


def _are_labels(values: np.ndarray, levels: np.ndarray, void: np.ndarray, lossy: bool) -> bool:
    """Returns whether the ground is 0 and regions are small whole numbers, perhaps with 255 to ignore."""
    labels = levels[:-1] if void.any() else levels
    if labels[0] != 0 or labels[-1] > _LAST_LABEL or (labels % 1).any():
        return False
    if not void.any():
        return True
    # Beside white, stray pixels of 1 or 2 are noise.
    return not lossy and bool(_eroded((values > 0) & ~void, _SQUARE[:2, :2]).any())


def _middle_levels(values: np.ndarray) -> list[float]:
    """Returns the levels between darkest and lightest that fill areas, as soft edges do not."""
    smooth = cv2.medianBlur(values, 5)
    low, span = smooth.min(), np.ptp(smooth)
    between = (low + 0.06 * span < values) & (values < low + 0.8 * span)
    flat = cv2.dilate(values, _SQUARE) == cv2.erode(values, _SQUARE)
    levels, counts = np.unique(values[between & flat], return_counts=True)
    return levels[counts >= max(4, 0.03 * between.sum())].tolist()


def _from_colours(drawing: _Drawing, rule: str) -> _Marks:
    pixels, colours = drawing.values, _palette(drawing.values, rule)
    if not rule and not _is_drawn_in(pixels, colours):
        log.warning(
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
            return _from_levels(drawing.indices, "ignore_255", None)
    if on_black and len(names) <= 2 and rule not in _PRIMARIES:
        return _from_levels(_luminance(pixels), rule, drawing.format)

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
    # A green figure on red is clear. A red figure on green is not, since Columbia's masks mean the green.
    if not rule and names == ["red", "green"] and is_figure(green := nearest_is("green")):
        return green, None
    rules = [name for name in _PRIMARIES if name in names]
    if on_black:
        rules.append("nonzero")
    if len(names) > 1 and not set(names) <= set(_PRIMARIES):
        rules += ["light", "dark"]
    raise AmbiguousMask(f"is in colour ({', '.join(names) or 'with no even area'})", *rules)


def _palette(pixels: np.ndarray, asked_for: str) -> dict[str, np.ndarray]:
    """Returns the colours that a mask was drawn in, by name, without the blends along its edges."""
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    on = (pixels > brightness[..., None] // 2) & (brightness > brightness.max() // 4)[..., None]
    hues = on @ np.array([1, 2, 4], np.uint8)
    exact = Image.fromarray(pixels).getcolors(len(_HUES)) is not None  # too few colours to hold blends
    colours: dict[str, np.ndarray] = {}
    for hue in np.flatnonzero(np.bincount(hues.ravel())):
        inner = _eroded(area := hues == hue, _SQUARE)
        if inner.sum() > 0.2 * area.sum() or exact or _HUES[hue] == asked_for:
            colour = np.median(pixels[inner if inner.any() else area], axis=0)
            # Noise splits a colour such as orange between two names, and it must count only once.
            if all(np.abs(colour - other).max() > _GREY_SPREAD for other in colours.values()):
                colours[_HUES[hue]] = colour
    return colours


def _is_drawn_in(pixels: np.ndarray, colours: dict[str, np.ndarray]) -> bool:
    """Returns whether a picture has few colours, or is mostly of these."""
    if Image.fromarray(pixels).getcolors(256):
        return True
    sample = pixels[::4, ::4]
    near = [np.abs(sample - colour).max(axis=-1) <= _GREY_SPREAD for colour in colours.values()]
    return bool(np.any(near, axis=0).mean() > 0.7)


def _eroded(area: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.erode(area.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0


def is_figure(area: np.ndarray) -> bool:
    """Returns whether a bool (H, W) area covers less than half of both the picture and its border."""
    border = np.concatenate([area[0], area[-1], area[:, 0], area[:, -1]])
    return bool(area.mean() < 0.5 and border.mean() < 0.5)


def read_grey(source: PathLike | bytes) -> np.ndarray:
    """Returns an upright uint8 (H, W) picture."""
    with opened(source) as image:
        return upright(np.asarray(eight_bits(image).convert("L")), remaining_orientation(image))


def read_indices(source: PathLike | bytes) -> np.ndarray:
    """Returns an upright int (H, W) class map, from grey levels or a palette's indices."""
    with opened(source) as image:
        values = upright(np.asarray(image), remaining_orientation(image)).astype(int)
    if values.ndim == 3 and np.ptp(values[..., :3], axis=-1).any():
        raise BadFile(
            f"{source!s} is in colour. A class map must hold class numbers, as grey levels or a palette."
        )
    return values if values.ndim == 2 else values[..., 0]


def open_maps(folder: PathLike) -> Callable[[PathLike], np.ndarray]:
    """Returns a reader of another tool's maps, as upright float32 (H, W) in [0, 1]. It may raise `BadFile`.

    Alone, a map of 0 and 1 cannot be told from a faint one of 0 to 255, so a folder's maps share one scale.
    """
    peak = 0
    for path in files_under(folder):
        with suppress(BadFile):  # The fault is reported when the map itself is read.
            if (values := _map_values(path)).dtype.kind != "f":
                peak = max(peak, int(values.max()))
                if peak > 127 and peak > _depth(values) / 2:
                    break
    white_of = functools.cache(lambda depth: _white(depth, peak, folder))  # so that it warns only once

    @functools.cache
    def warn_of_faint() -> None:
        log.warning("Some maps in %s hold only 0 and 1. Others go higher, so these count as faint.", folder)

    def read(path: PathLike) -> np.ndarray:
        values = _map_values(path)
        white = white_of(_depth(values))
        if white > 1 and values.max() == 1:
            warn_of_faint()
        return values.astype(np.float32) / np.float32(white)

    return read


def _map_values(path: PathLike) -> np.ndarray:
    with opened(path) as image:
        orientation = remaining_orientation(image)
        values, alpha = _on_black(image)
    if _is_coloured(values):
        raise BadFile(f"{path} is in colour, like a heat map. Save the scores themselves, as grey levels.")
    if alpha is not None and alpha.any() and not values.any():
        raise BadFile(f"{path} is black on a transparent layer. Save the scores as grey levels.")
    if not 0 <= values.min() <= values.max() <= _depth(values):
        raise BadFile(
            f"{path} has values from {values.min():g} to {values.max():g}, not 0 to {_depth(values)}."
        )
    return upright(values if values.ndim == 2 else values.max(axis=-1), orientation)


def _depth(values: np.ndarray) -> int:
    if values.dtype.kind == "f":
        return 1
    return 255 if values.itemsize == 1 else 65535


def _white(depth: int, peak: int, place: PathLike) -> int:
    """Returns the value that stands for a score of 1, among maps whose highest is `peak`."""
    if depth == 1 or not peak:
        return depth
    white = next(each for each in (1, 255, depth) if each >= min(peak, depth))
    if white < depth:
        log.warning("%s has no value over %d, so %d is read as a score of 1.", place, peak, white)
    elif peak < white / 2:
        log.warning("%s has no value over %d of %d, so no score reaches 0.5.", place, peak, white)
    return white
