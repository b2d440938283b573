"""Training examples for the baselines that learn from unlabelled photos: ManTra-Net and LSC.

ManTra-Net first gets patches that have had one manipulation, and then forgeries:

| key | array |
| --- | --- |
| `spliced` | uint8 (S, S, 3) |
| `mask` | uint8 (S, S) of 0 and 1; empty in the first stage |
| `manipulation` | int32 (): its place in `MANIPULATIONS`; −1 in the second stage |

LSC gets two patches from each of G photos, and what is known of each photo:

| key | array |
| --- | --- |
| `patches` | uint8 (2, G, S, S, 3) |
| `photos` | int32 (G,): which photo; one may be drawn twice, and processed differently |
| `attributes` | int32 (G, A): the value's number for each of `PROCESSING`, then for each tag; −1 is unknown |
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from PIL import ExifTags

from forensics_base.errors import BadFile
from input_pipeline.augmentations import demosaic, random_window, sharpened, to_bytes
from input_pipeline.batches import Example, Examples
from input_pipeline.media.images import encode, opened, read_upright
from input_pipeline.media.pixels import resize
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import SourcePhoto, free_form

# LSC's patches may go through these steps. The first value of each leaves a patch as it is.
PROCESSING = {"scale": (1, 0.5, 0.75, 1.5), "blur": (0, 0.6, 1.2), "jpeg": (0, 50, 70, 90)}
_UNPROCESSED = 0.6  # the chance of that first value
_POINTERS = {*ExifTags.IFD, ExifTags.Base.StripOffsets}  # These tags hold only offsets in the file.
Codes = dict[str, dict[str, int]]  # by tag, a number for each of its values
Manipulation = Callable[[np.ndarray, Generator], np.ndarray]  # of uint8 (H, W, 3)
_SQUARE = np.ones((2, 2), np.uint8)


def _blur(low: float, high: float, amount: float = -1) -> Manipulation:
    return lambda pixels, rng: sharpened(pixels, rng.uniform(low, high), amount)


def _noise(low: float, high: float, channels: int) -> Manipulation:
    return lambda x, rng: to_bytes(x + rng.normal(0, rng.uniform(low, high), (*x.shape[:2], channels)))


def _resampled(interpolation: int) -> Manipulation:
    def change(pixels: np.ndarray, rng: Generator) -> np.ndarray:
        scale = rng.uniform(0.5, 0.8)
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cv2.resize(small, pixels.shape[1::-1], interpolation=interpolation)

    return change


def _saved(format: str, low: int, high: int) -> Manipulation:
    return lambda pixels, rng: _compressed(pixels, format, int(rng.integers(low, high)))


MANIPULATIONS: dict[str, Manipulation] = {
    "none": lambda x, _: x,
    "slight blur": _blur(0.5, 0.8),
    "strong blur": _blur(1.2, 2.5),
    "median": lambda x, _: cv2.medianBlur(x, 3),
    "bilateral": lambda x, rng: cv2.bilateralFilter(x, 5, rng.uniform(20, 60), 3),
    "sharpening": _blur(0.7, 1.5, amount=1.2),
    "erosion": lambda x, _: cv2.erode(x, _SQUARE),
    "dilation": lambda x, _: cv2.dilate(x, _SQUARE),
    "slight colour noise": _noise(1.5, 4, 3),
    "strong colour noise": _noise(6, 12, 3),
    "grey noise": _noise(3, 10, 1),
    "impulse noise": lambda x, rng: np.where(rng.random((*x.shape[:2], 1)) < 0.02, 255 - x, x),
    "nearest resampling": _resampled(cv2.INTER_NEAREST_EXACT),
    "cubic resampling": _resampled(cv2.INTER_CUBIC),
    "demosaicing": demosaic,
    "slight JPEG": _saved("JPEG", 60, 85),
    "strong JPEG": _saved("JPEG", 20, 45),
    "WebP": _saved("WEBP", 30, 80),
    "posterising": lambda x, _: x // 16 * 16 + 8,
    "equalising": lambda x, _: np.dstack([cv2.equalizeHist(plane) for plane in cv2.split(x)]),
}
_CHANGES = tuple(MANIPULATIONS.values())


def manipulated(sources: Sequence[SourcePhoto], size: int) -> Examples:
    """Returns ManTra-Net's first-stage examples: patches that have had one of `MANIPULATIONS`."""

    def make(item: int, rng: Generator) -> Example:
        kind = int(rng.integers(len(_CHANGES)))
        pixels = _CHANGES[kind](_random_patch(sources[item].pixels(), size, rng), rng)
        return _example(pixels, np.zeros((size, size)), kind)

    return Examples(len(sources), make)


def forged(composer: Composer, size: int, enhanced_share: float = 0.0) -> Examples:
    """Returns composites, of which `enhanced_share` have one manipulated region in place of a splice."""

    def make(item: int, rng: Generator) -> Example:
        made = composer.make(item, (size, size), rng, spliced=rng.random() >= enhanced_share)
        if made.mask is not None:
            return _example(made.pixels, made.mask)
        height, width = (int(side) for side in rng.integers(size // 4, 3 * size // 4, size=2))
        mask = np.zeros((size, size), np.uint8)
        window = random_window(mask.shape, height, width, rng)
        mask[window] = free_form(height, width, rng)
        changed = _CHANGES[rng.integers(1, len(_CHANGES))](made.pixels, rng)
        return _example(np.where(mask[..., None], changed, made.pixels), mask)

    return Examples(len(composer.sources), make)


@dataclass(frozen=True, kw_only=True)
class Staged(Examples):
    """Examples in two stages. A run draws from `first` until example number `switch`."""

    first: Examples
    switch: int

    def draw(self, item: int, seed: int, index: int) -> Example:
        """Returns example number `index` of a run, from the stage that it falls in."""
        return self.first.draw(item, seed, index) if index < self.switch else super().draw(item, seed, index)


def _example(pixels: np.ndarray, mask: np.ndarray, kind: int = -1) -> Example:
    return {"spliced": pixels, "mask": mask.astype(np.uint8), "manipulation": np.asarray(kind, np.int32)}


def exif_of(source: SourcePhoto) -> dict[str, str]:
    """Returns a photo's EXIF tags as text. A damaged file has none, and is reported when it is drawn."""
    try:
        with opened(source.path) as image:
            exif = image.getexif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except BadFile:
        return {}
    named = ExifTags.TAGS.keys() & tags.keys() - _POINTERS
    return {ExifTags.TAGS[tag]: str(tags[tag])[:100].strip("\0 ") for tag in named}


def common_tags(exifs: Sequence[Mapping[str, str]], share: float, most: int) -> Codes:
    """Numbers the values of the commonest tags that `share` of the photos have.

    A value counts if two photos have it. A tag needs two such values, or it could not show both a pair that
    agrees and a pair that does not.
    """
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for exif in exifs:
        for tag, value in exif.items():
            seen[tag][value] += 1
    values = {tag: sorted(value for value, n in counts.items() if n > 1) for tag, counts in seen.items()}
    photos = {tag: sum(seen[tag][value] for value in values[tag]) for tag in seen if len(values[tag]) > 1}
    tags = sorted((tag for tag in photos if photos[tag] >= share * len(exifs)), key=lambda t: (-photos[t], t))
    return {tag: {value: code for code, value in enumerate(values[tag])} for tag in tags[:most]}


def patch_groups(
    sources: Sequence[SourcePhoto], exifs: Sequence[Mapping[str, str]], codes: Codes, size: int, group: int
) -> Examples:
    """Returns LSC's examples, each made from `group` photos."""

    def of_one_photo(item: int, rng: Generator) -> Example:
        choices = [0 if rng.random() < _UNPROCESSED else rng.integers(1, len(v)) for v in PROCESSING.values()]
        scale, blur, jpeg = (values[i] for values, i in zip(PROCESSING.values(), choices, strict=True))
        patches = []
        for _ in range(2):
            patch = resize(_random_patch(sources[item].pixels(), round(size / scale), rng), size, size)
            patch = sharpened(patch, blur, -1) if blur else patch
            patches.append(_compressed(patch, "JPEG", int(jpeg)) if jpeg else patch)
        tags = [values.get(exifs[item].get(tag, "\0"), -1) for tag, values in codes.items()]
        return {
            "patches": np.stack(patches),
            "photos": np.array(item),
            "attributes": np.array(choices + tags),
        }

    # Each photo is drawn by itself, so that a bad file costs its own place and not the whole group.
    photos = Examples(len(sources), of_one_photo)

    def make(item: int, rng: Generator) -> Example:
        items = [item, *rng.integers(len(sources), size=group - 1)]
        seed = int(rng.integers(2**63))
        drawn = [photos.draw(int(each), seed, place) for place, each in enumerate(items)]
        labels = {key: np.array([each[key] for each in drawn], np.int32) for key in ("photos", "attributes")}
        return labels | {"patches": np.stack([each["patches"] for each in drawn], axis=1)}

    return Examples(len(sources), make)


def _random_patch(pixels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Cuts a random square, which is enlarged only if the photo is smaller than it."""
    side = min(size, *pixels.shape[:2])
    return resize(np.array(pixels[random_window(pixels.shape, side, side, rng)]), size, size)


def _compressed(pixels: np.ndarray, format: str, quality: int) -> np.ndarray:
    return read_upright(encode(pixels, format, quality=quality))
