"""Pixels in, `Detection` out: what trained models, classical methods and users' functions share."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.registry import Decorated, Registry
from input_pipeline.media.borders import content_box
from input_pipeline.media.images import Photo, Picture, read_photo, upright, upright_box
from magjax.detection.transparency import cleared, filled

_ROUNDING = 1e-4  # by which a map may pass 0 or 1, as after resizing

Box = tuple[int, int, int, int]  # left, top, right, bottom: the region is `pixels[top:bottom, left:right]`
Pair = tuple[Box, Box]


@dataclass(frozen=True)
class Detection:
    map: np.ndarray  # float32 (H, W) in [0, 1]
    score: float  # in [0, 1]
    pairs: tuple[Pair, ...] = ()  # regions that belong together, as a copy and its source do

    @classmethod
    def of(cls, map: np.ndarray) -> "Detection":
        """For a method that has no score of its own: the value that a hundredth of the pixels reach."""
        return cls(map, peak(map))


Detector = Callable[
    [np.ndarray], Detection | np.ndarray
]  # from uint8 (H, W, 3); a bare map is scored by `of`


def peak(values: np.ndarray) -> float:
    values = np.asarray(values)
    return float(np.quantile(values if values.dtype.kind == "f" else values.astype(np.float32), 0.99))


@dataclass(frozen=True)
class Method:
    """Called with a path or with uint8 (H, W, 3) RGB pixels, it gives an upright map or raises `BadFile`."""

    name: str
    function: Detector
    as_stored: bool = False  # it reads the JPEG or Bayer grid, so the photo is not turned upright first
    trims: bool = False  # bars, a frame and transparent parts are kept from it, which would look like a seam

    def __call__(self, picture: Picture) -> Detection:
        return self.on_photo(
            read_photo(picture), "the picture" if isinstance(picture, np.ndarray) else picture
        )

    def on_photo(self, photo: Photo, subject: object) -> Detection:
        if photo.transparent is None or not self.trims:
            return self.examine(photo.pixels, photo.orientation, subject)
        found = self.examine(filled(photo.pixels, photo.transparent), photo.orientation, subject)
        map = cleared(found.map, upright(photo.transparent, photo.orientation))
        return replace(found, map=map, score=min(found.score, peak(map)))

    def examine(self, stored: np.ndarray, orientation: int = 1, subject: object = "the picture") -> Detection:
        """From pixels in the stored layout to an upright map. A fault of the function is a `BadFile`."""
        pixels = stored if self.as_stored else upright(stored, orientation)
        top, bottom, left, right = content_box(pixels) if self.trims else (0, len(pixels), 0, pixels.shape[1])
        inner, margins = (
            pixels[top:bottom, left:right],
            ((top, len(pixels) - bottom), (left, pixels.shape[1] - right)),
        )
        failed = f"The method {self.name} failed on {subject}"
        try:
            found = self.function(inner.copy())  # so that what it changes reaches no other method
        except Exception as error:  # the function may be the user's
            raise BadFile(f"{failed}: {type(error).__name__}: {' '.join(str(error).split())}") from error
        try:
            found = _checked(found, inner.shape[:2])
        except ValueError as error:
            raise BadFile(f"{failed}: {error}") from None
        map = np.pad(found.map, margins) if np.any(margins) else found.map
        turn = orientation if self.as_stored else 1
        boxes = [
            upright_box((x + left, y + top, u + left, v + top), map.shape, turn)
            for pair in found.pairs
            for x, y, u, v in pair
        ]
        pairs = tuple(zip(boxes[::2], boxes[1::2], strict=True))
        return Detection(upright(map, orientation) if self.as_stored else map, found.score, pairs)


METHODS = Registry[Method]("method", "magjax.baselines")


def register_method(name: str, *, as_stored: bool = False) -> Callable[[Decorated], Decorated]:
    """Makes `--model=NAME` of a function from upright uint8 (H, W, 3) RGB pixels to a `Detection`.

    `as_stored` is for a method that reads the JPEG or Bayer grid: an EXIF orientation is applied to its map,
    and not to its pixels.
    """
    if name == "shipped":
        raise UsageError("The model shipped exists already. Choose another name.")
    return METHODS.register(name, lambda function: Method(name, function, as_stored))


def _checked(found: object, shape: tuple[int, ...]) -> Detection:
    """Raises `ValueError` with the cause."""
    given = found.map if isinstance(found, Detection) else found
    if not hasattr(given, "shape") or (map := np.asarray(given)).dtype.kind not in "biufV":
        raise ValueError(f"it gave {type(given).__name__}, and not a Detection with an array as its map.")
    if map.shape != shape:
        hint = " It is transposed." if map.shape == shape[::-1] else ""
        raise ValueError(f"its map has the shape {map.shape}, and not the picture's, {shape}.{hint}")
    map = _chances(map.astype(np.float32, copy=False), "map")
    if not isinstance(found, Detection):
        return Detection.of(map)
    if not isinstance(found.score, numbers.Real) and getattr(found.score, "shape", None) != ():
        raise ValueError(f"its score is {type(found.score).__name__}, and not one number.")
    score = float(_chances(np.asarray(found.score, float), "score"))
    return Detection(map, score, _checked_pairs(found.pairs, shape))


def _checked_pairs(given: object, shape: tuple[int, ...]) -> tuple[Pair, ...]:
    """Fractions of a pixel are rounded outwards."""
    try:
        pairs = np.asarray(given, float)
    except (TypeError, ValueError):
        pairs = np.zeros(())
    if pairs.shape != (0,) and pairs.shape[1:] != (2, 4):
        raise ValueError("its pairs must be a list in which each has two boxes of four numbers.")
    pairs = pairs.reshape(-1, 2, 4)
    near, far = pairs[..., :2], pairs[..., 2:]
    if not ((near >= 0) & (near < far) & (far <= shape[::-1])).all():
        raise ValueError(
            f"a box of its pairs is not (left, top, right, bottom) within {shape[1]}×{shape[0]} pixels."
        )
    whole = np.concatenate([np.floor(near), np.ceil(far)], -1).astype(int).tolist()
    return tuple((tuple(one), tuple(other)) for one, other in whole)


def _chances(values: np.ndarray, what: str) -> np.ndarray:
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise ValueError(f"its {what} holds NaN or infinity.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        hint = "Logits need a sigmoid." if low < 0 else "Divide grey levels by 255; logits need a sigmoid."
        span = f"is {low:.4g}" if low == high else f"runs from {low:.4g} to {high:.4g}"
        raise ValueError(f"its {what} {span}, and must be from 0 to 1. {hint}")
    return values if 0 <= low <= high <= 1 else values.clip(0, 1)
