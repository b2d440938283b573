"""The interface that trained models, classical methods and users' functions share: pixels in, a map out."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.registry import Decorated, Registry
from forensics_core.calibration import shifted
from input_pipeline.media.images import InMemory, Photo, Picture, read_photo
from input_pipeline.media.pixels import at_most, resize, upright, upright_box
from input_pipeline.media.screenshots import photo_windows
from magjax.overlays import SHOWN_SIDE, overlaid_png

_ROUNDING = 1e-4  # A map may pass 0 or 1 by this much, as it does after resizing.
_WORKING_SIDE = 1024  # Transparent parts are filled at this size.
_RIM = 0.02  # A transparent part's seam may mislead a model up to this share of the short side away.

Box = tuple[int, int, int, int]  # left, top, right, bottom: the region is `pixels[top:bottom, left:right]`
Pair = tuple[Box, Box]


@dataclass(frozen=True)
class Detection:
    """What a method finds in a photo. A notebook shows it as the map over the photo."""

    map: np.ndarray  # float32 (H, W) in [0, 1]
    score: float  # in [0, 1]
    pairs: tuple[Pair, ...] = ()  # regions that belong together, as a copy and its source do
    preview: np.ndarray | None = field(default=None, repr=False, compare=False)  # the small, upright photo

    @classmethod
    def of(cls, map: np.ndarray) -> "Detection":
        """Scores a map by its `peak`, for a method that has no score of its own."""
        return cls(map, peak(map))

    def _repr_png_(self) -> bytes:
        return overlaid_png(self.preview, self.map, f"Score {self.score:.2f}. A score is not proof.")


# It takes uint8 (H, W, 3). A bare map is scored by `Detection.of`.
Detector = Callable[[np.ndarray], Detection | np.ndarray]


def peak(values: np.ndarray) -> float:
    """Returns the value that a hundredth of the pixels reach."""
    values = np.asarray(values)
    return float(np.quantile(values if values.dtype.kind == "f" else values.astype(np.float32), 0.99))


@dataclass(frozen=True)
class Method:
    """A detector to call with a path, a PIL image or uint8 RGB. Its map is upright. It raises `BadFile`."""

    name: str
    function: Detector
    as_stored: bool = False  # It reads the JPEG or Bayer grid, so the photo is not turned upright first.
    trims: bool = False  # It sees no bars, transparent parts or screenshot's page, which look like seams.
    calibration: Mapping[str, Any] | None = field(default=None, compare=False)  # None means it needs none.
    gives_map: bool = True  # A network that gives only a score has a map of zeros, which is never used.

    def __call__(self, picture: Picture) -> Detection:
        subject = "the picture" if isinstance(picture, InMemory) else picture
        found = self.on_photo(photo := read_photo(picture), subject)
        return replace(found, preview=upright(at_most(photo.pixels, SHOWN_SIDE), photo.orientation))

    def on_photo(self, photo: Photo, subject: object) -> Detection:
        """Examines a decoded photo. `subject` names it in an error."""
        if photo.transparent is None or not self.trims:
            return self.examine(photo.pixels, photo.orientation, subject)
        found = self._examine(_fill_transparent(photo.pixels, photo.transparent), photo.orientation, subject)
        map = _clear_transparent(found.map, upright(photo.transparent, photo.orientation))
        score = min(found.score, peak(map)) if self.gives_map else found.score
        return self._calibrated(replace(found, map=map, score=score))

    def examine(self, stored: np.ndarray, orientation: int = 1, subject: object = "the picture") -> Detection:
        """Returns the upright map of pixels as stored. A fault of the function is a `BadFile`."""
        return self._calibrated(self._examine(stored, orientation, subject))

    def _calibrated(self, found: Detection) -> Detection:
        return replace(found, score=shifted(found.score, (self.calibration or {}).get("shift", 0)))

    def _examine(self, stored: np.ndarray, orientation: int, subject: object) -> Detection:
        pixels = stored if self.as_stored else upright(stored, orientation)
        found = self._run_on_each_photo(pixels, subject) if self.trims else self._run(pixels, subject)
        if not self.as_stored:
            return found
        boxes = [upright_box(box, found.map.shape, orientation) for pair in found.pairs for box in pair]
        pairs = tuple(zip(boxes[::2], boxes[1::2], strict=True))
        return Detection(upright(found.map, orientation), found.score, pairs)

    def _run_on_each_photo(self, pixels: np.ndarray, subject: object) -> Detection:
        """Puts the map of each photo in the picture back in its place. The highest score counts, or 0."""
        map = np.zeros(pixels.shape[:2], np.float32)
        scores, pairs = [], []
        for rows, columns in photo_windows(pixels):
            found = self._run(pixels[rows, columns], subject)
            map[rows, columns] = found.map
            scores.append(found.score)
            pairs += [np.add(pair, (columns.start, rows.start) * 2) for pair in found.pairs]
        return Detection(map, max(scores, default=0.0), _checked_pairs(pairs, map.shape))

    def _run(self, pixels: np.ndarray, subject: object) -> Detection:
        failed = f"The method {self.name} failed on {subject}"
        try:
            found = self.function(pixels.copy())  # What it changes must reach no other method.
        except Exception as error:  # The function may be the user's.
            raise BadFile(f"{failed}: {type(error).__name__}: {' '.join(str(error).split())}") from error
        try:
            return _checked(found, pixels.shape[:2])
        except ValueError as error:
            raise BadFile(f"{failed}: {error}") from None


_CLASSICAL = dict.fromkeys(("cfa", "dct", "noi"), "magjax.baselines.classical")
METHODS = Registry[Method]("method", {"clones": "magjax.clones"} | _CLASSICAL)


def register_method(name: str, *, as_stored: bool = False) -> Callable[[Decorated], Decorated]:
    """Makes `--model=NAME` of a function from upright uint8 (H, W, 3) RGB pixels to a `Detection`.

    `as_stored` is for a method that reads the JPEG or Bayer grid: an EXIF orientation is applied to its map,
    and not to its pixels.
    """
    if name in ("shipped", "shipped_base"):
        raise UsageError(f"The model {name} exists already. Choose another name.")
    return METHODS.register(name, lambda function: Method(name, function, as_stored))


def _checked(found: object, shape: tuple[int, ...]) -> Detection:
    """Returns what a function gave as a valid `Detection`, or raises `ValueError` with the cause."""
    given = found.map if isinstance(found, Detection) else found
    if not hasattr(given, "shape") or (map := np.asarray(given)).dtype.kind not in "biufV":
        raise ValueError(f"it gave {type(given).__name__}, and not a Detection with an array as its map.")
    if map.shape != shape:
        hint = " It is transposed." if map.shape == shape[::-1] else ""
        raise ValueError(f"its map has the shape {map.shape}, and not the picture's, {shape}.{hint}")
    map = _checked_range(map.astype(np.float32, copy=False), "map")
    if not isinstance(found, Detection):
        return Detection.of(map)
    if not isinstance(found.score, numbers.Real) and getattr(found.score, "shape", None) != ():
        raise ValueError(f"its score is {type(found.score).__name__}, and not one number.")
    score = float(_checked_range(np.asarray(found.score, float), "score"))
    return Detection(map, score, _checked_pairs(found.pairs, shape))


def _checked_pairs(given: object, shape: tuple[int, ...]) -> tuple[Pair, ...]:
    """Returns pairs of boxes rounded outwards to whole pixels, or raises `ValueError` with the cause."""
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


def _checked_range(values: np.ndarray, what: str) -> np.ndarray:
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise ValueError(f"its {what} holds NaN or infinity.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        hint = "Logits need a sigmoid." if low < 0 else "Divide grey levels by 255; logits need a sigmoid."
        span = f"is {low:.4g}" if low == high else f"runs from {low:.4g} to {high:.4g}"
        raise ValueError(f"its {what} {span}, and must be from 0 to 1. {hint}")
    return values if 0 <= low <= high <= 1 else values.clip(0, 1)


def _fill_transparent(pixels: np.ndarray, transparent: np.ndarray) -> np.ndarray:
    """Mirrors the visible part into the transparent one, as a model would take a flat patch for a paste."""
    from scipy import ndimage  # It is slow to import, and few photos need it.

    hidden = _shrink_mask(transparent)
    if hidden.all():
        return pixels
    nearest = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    last = np.reshape(hidden.shape, (2, 1, 1)) - 1
    mirrored = (2 * nearest - np.indices(hidden.shape)).clip(0, last)
    rows, columns = nearest[:, mirrored[0], mirrored[1]]
    fill = at_most(pixels, _WORKING_SIDE)[rows, columns]
    return np.where(transparent[..., None], resize(fill, *transparent.shape), pixels)


def _clear_transparent(map: np.ndarray, transparent: np.ndarray) -> np.ndarray:
    """Zeroes the transparent part and its rim. The rest loses its median, as a cut-out stands out whole."""
    hidden = _shrink_mask(transparent).astype(np.uint8)
    side = 2 * round(_RIM * min(hidden.shape)) + 1
    visible = resize(255 * cv2.dilate(hidden, np.ones((side, side), np.uint8)), *map.shape) == 0
    return (map - np.median(map[visible])).clip(0) * visible if visible.any() else np.zeros_like(map)


def _shrink_mask(transparent: np.ndarray) -> np.ndarray:
    return at_most(transparent * np.uint8(255), _WORKING_SIDE) > 0
