"""LSC's examples: two patches from each of G photos, and what is known of each photo.

| key | array |
| --- | --- |
| `patches` | uint8 (2, G, S, S, 3) |
| `photos` | int32 (G,): which photo; one may be drawn twice, and processed differently |
| `attributes` | int32 (G, A): the value's number for each of `PROCESSING`, then for each tag; −1 is unknown |
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator
from PIL import ExifTags

from forensics_base.errors import BadFile
from input_pipeline.batches import Example, Examples
from input_pipeline.media.images import encode, opened, read_upright
from input_pipeline.media.resizing import resize
from input_pipeline.splices.history import sharpened
from input_pipeline.splices.sources import Source

# The first value of each leaves a patch as it is.
PROCESSING = {"scale": (1, 0.5, 0.75, 1.5), "blur": (0, 0.6, 1.2), "jpeg": (0, 50, 70, 90)}
_UNPROCESSED = 0.6  # the chance of that first value
_POINTERS = {*ExifTags.IFD, ExifTags.Base.StripOffsets}  # places in the file
Codes = dict[str, dict[str, int]]  # by tag, a number for each of its values


def random_patch(pixels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Of the photo's own pixels, unless it is smaller than the patch."""
    side = min(size, *pixels.shape[:2])
    top, left = (rng.integers(length - side + 1) for length in pixels.shape[:2])
    return resize(np.array(pixels[top : top + side, left : left + side]), size, size)


def compressed(pixels: np.ndarray, format: str, quality: int) -> np.ndarray:
    return read_upright(encode(pixels, format, quality=quality))


def exif_of(source: Source) -> dict[str, str]:
    """Empty for a damaged file, which is named when its pixels are wanted."""
    try:
        with opened(source.path) as image:
            exif = image.getexif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except BadFile:
        return {}
    named = ExifTags.TAGS.keys() & tags.keys() - _POINTERS
    return {ExifTags.TAGS[tag]: str(tags[tag])[:100].strip("\0 ") for tag in named}


def common_tags(exifs: Sequence[Mapping[str, str]], share: float, most: int) -> Codes:
    """The commonest tags that `share` of the photos have. A value counts if two photos have it.

    A tag needs two such values, or it could not show both a pair that agrees and one that does not.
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
    sources: Sequence[Source], exifs: Sequence[Mapping[str, str]], codes: Codes, size: int, group: int
) -> Examples:
    def one(item: int, rng: Generator) -> Example:
        choices = [0 if rng.random() < _UNPROCESSED else rng.integers(1, len(v)) for v in PROCESSING.values()]
        scale, blur, jpeg = (values[i] for values, i in zip(PROCESSING.values(), choices, strict=True))
        pixels, patches = sources[item].pixels(), []
        for _ in range(2):
            patch = resize(random_patch(pixels, round(size / scale), rng), size, size)
            patch = sharpened(patch, blur, -1) if blur else patch
            patches.append(compressed(patch, "JPEG", int(jpeg)) if jpeg else patch)
        tags = [values.get(exifs[item].get(tag, "\0"), -1) for tag, values in codes.items()]
        return {
            "patches": np.stack(patches),
            "photos": np.array(item),
            "attributes": np.array(choices + tags),
        }

    photos = Examples(len(sources), one)  # so that a bad file costs its own place, and not the whole group

    def make(item: int, rng: Generator) -> Example:
        items, seed = [item, *rng.integers(len(sources), size=group - 1)], int(rng.integers(2**63))
        drawn = [photos.draw(int(each), seed, place) for place, each in enumerate(items)]
        labels = {key: np.array([each[key] for each in drawn], np.int32) for key in ("photos", "attributes")}
        return labels | {"patches": np.stack([each["patches"] for each in drawn], axis=1)}

    return Examples(len(sources), make)
