"""The one reader of masks, class maps and other tools' maps."""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.files import files_under
from input_pipeline.media.images import eight_bits, opened, remaining_orientation, upright
from input_pipeline.media.mask_rules import Drawing, Unclear, is_coloured, marked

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


def check_rule(rule: str) -> None:
    if rule not in MASK_RULES:
        raise UsageError(
            f"There is no mask rule {rule!r}. Choose from {', '.join(filter(None, MASK_RULES))}."
        )


def read_mask(source: PathLike | bytes, rule: str = "") -> np.ndarray:
    """An upright bool (H, W) mask, true where spliced. Raises `BadFile`, as for one that needs a `rule`."""
    return read_mask_and_ignored(source, rule)[0]


def read_mask_and_ignored(source: PathLike | bytes, rule: str = "") -> tuple[np.ndarray, np.ndarray | None]:
    """`read_mask`, and the pixels that the file leaves undecided, if it has any."""
    check_rule(rule)
    name = "The mask" if isinstance(source, bytes) else str(source)
    with opened(source) as image:
        orientation = remaining_orientation(image)
        indices = np.asarray(image) if image.mode == "P" else None
        drawing = Drawing(*_on_black(image), indices, image.format, name)
    if not rule and Path(name).stem.endswith("_edgemask") and is_coloured(drawing.values):
        rule = "green"  # Columbia's, in which green may well be the larger part
    try:
        mask, ignored = marked(drawing, rule)
    except Unclear as error:
        cause, *rules = error.args
        ways = "; ".join(f"--mask_rule={each} for {MASK_RULES[each]}" for each in rules)
        advice = f" Say what marks a splice (in a config, with data.mask_rule): {ways}." if rules else ""
        raise BadFile(f"{name} {cause}.{advice}") from None
    return upright(mask, orientation), None if ignored is None else upright(ignored, orientation)


def _on_black(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey (H, W) at the file's depth or uint8 (H, W, 3), and the alpha if anything is transparent.

    The hidden pixels of a layer may be of any colour, so they are made black.
    """
    deep = image.mode.startswith(("I", "F"))
    values = np.asarray(image if deep else image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    if not image.has_transparency_data or (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() == 255:
        return values, None
    share = alpha / np.float32(255)
    return (values * (share if values.ndim == 2 else share[..., None])).round().astype(values.dtype), alpha


def read_grey(source: PathLike | bytes) -> np.ndarray:
    """An upright uint8 (H, W) picture."""
    with opened(source) as image:
        return upright(np.asarray(eight_bits(image).convert("L")), remaining_orientation(image))


def read_indices(source: PathLike | bytes) -> np.ndarray:
    """An upright int (H, W) class map: grey levels, or a palette's indices."""
    with opened(source) as image:
        values = upright(np.asarray(image), remaining_orientation(image)).astype(int)
    if values.ndim == 3 and np.ptp(values[..., :3], axis=-1).any():
        raise BadFile(
            f"{source!s} is in colour. A class map must hold class numbers, as grey levels or a palette."
        )
    return values if values.ndim == 2 else values[..., 0]


def open_maps(folder: PathLike) -> Callable[[PathLike], np.ndarray]:
    """A reader of another tool's maps, as upright float32 (H, W) in [0, 1], which may raise `BadFile`.

    Alone, a map of 0 and 1 cannot be told from a faint one of 0 to 255, so a folder's maps share one scale.
    """
    peak = 0
    for path in files_under(folder):
        with suppress(BadFile):  # it is named when its turn comes
            if (values := _map_values(path)).dtype.kind != "f":
                peak = max(peak, int(values.max()))
                if peak > 127 and peak > _depth(values) / 2:
                    break
    whites: dict[int, int] = {}

    @functools.cache
    def warn_of_faint() -> None:
        log.warning("Some maps in %s hold only 0 and 1. Others go higher, so these count as faint.", folder)

    def read(path: PathLike) -> np.ndarray:
        values = _map_values(path)
        if (depth := _depth(values)) not in whites:
            whites[depth] = _white(values, peak, folder)
        if whites[depth] > 1 and values.max() == 1:
            warn_of_faint()
        return values.astype(np.float32) / np.float32(whites[depth])

    return read


def _map_values(path: PathLike) -> np.ndarray:
    with opened(path) as image:
        orientation = remaining_orientation(image)
        values, alpha = _on_black(image)
    if is_coloured(values):
        raise BadFile(f"{path} is in colour, like a heat map. Save the scores themselves, as grey levels.")
    if alpha is not None and alpha.any() and not values.any():
        raise BadFile(f"{path} is black on a transparent layer. Save the scores as grey levels.")
    if not 0 <= values.min() <= values.max() <= _depth(values):
        raise BadFile(
            f"{path} has values from {values.min():g} to {values.max():g}, not 0 to {_depth(values)}."
        )
    return upright(values if values.ndim == 2 else values.max(axis=-1), orientation)


def _depth(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else 255 if values.itemsize == 1 else 65535


def _white(values: np.ndarray, peak: int, place: PathLike) -> int:
    """The value that stands for a score of 1, among maps whose highest is `peak`."""
    depth = _depth(values)
    if depth == 1 or not peak:
        return depth
    white = next(each for each in (1, 255, depth) if each >= min(peak, depth))
    if white < depth:
        log.warning("%s has no value over %d, so %d is read as a score of 1.", place, peak, white)
    elif peak < white / 2:
        log.warning("%s has no value over %d of %d, so no score reaches 0.5.", place, peak, white)
    return white
