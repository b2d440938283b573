"""Measures --model=clones: the copy-moves that it finds, its false alarms, and its CPU time.

    python -m benchmarks.clones --images CM --masks MASKS --authentic CASIA1/Au COLUMBIA/4cam_auth
    python -m benchmarks.clones --synthesise PHOTOS --limit 100

A copy-move is found if the photo is flagged and at least half of its pasted region is marked.
"""

import argparse
import io
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from input_pipeline.items import LabelledImage
from input_pipeline.media import IMAGE_SUFFIXES
from input_pipeline.media.images import encode, read_photo
from input_pipeline.media.pixels import at_most, resize, upright
from input_pipeline.sources import Source, open_source
from magjax.methods import METHODS
from magjax.protocols import degradation

Example = tuple[np.ndarray, np.ndarray | None]  # upright pixels, and the pasted region if there is one
SAVES = [("JPEG", 95, 1), ("JPEG", 85, 1), ("JPEG", 70, 1), ("WEBP", 85, 1), ("JPEG", 85, 0.75)]  # and scale


def copy_move(pixels: np.ndarray, rng: np.random.Generator) -> Example:
    """Copies a polygon 12% to 34% of the short side across, perhaps turned, scaled or mirrored."""
    size = np.array(pixels.shape[1::-1])
    radius, source, target = size.min() * rng.uniform(0.06, 0.17), np.zeros(2), np.zeros(2)
    while np.hypot(*(target - source)) < 2.6 * radius:
        source, target = rng.uniform(1.3 * radius, size - 1.3 * radius, (2, 2))
    corners = radius * rng.uniform(0.7, 1.3, 9) * np.exp(2j * np.pi * np.arange(9) / 9)
    angle, scale, mirror = [
        (0, 1, 1),
        (0, 1, 1),
        (rng.uniform(-60, 60), 1, 1),
        (0, rng.uniform(0.6, 1.4), 1),
        (0, 1, -1),
    ][rng.integers(5)]
    linear = cv2.getRotationMatrix2D((0, 0), angle, scale)[:, :2] * [mirror, 1]
    outline = (np.c_[corners.real, corners.imag] @ linear.T + target).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(pixels.shape[:2], np.float32), [outline], (1,))
    alpha = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 2))[..., None]
    motion = np.c_[linear, np.rint(target - linear @ source)]
    copy = cv2.warpAffine(pixels, motion, size.tolist(), flags=cv2.INTER_CUBIC) * rng.choice([1, 1, 0.9, 1.1])
    format, quality, shrink = SAVES[rng.integers(len(SAVES))]
    forged = at_most(
        (alpha * copy + (1 - alpha) * pixels).clip(0, 255).astype(np.uint8), int(shrink * size.max())
    )
    return np.asarray(Image.open(io.BytesIO(encode(forged, format, quality=quality)))), mask > 0


def photos(folder: Path, limit: int | None) -> Iterator[np.ndarray]:
    for path in sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)[
        :limit
    ]:
        photo = read_photo(path)
        yield upright(photo.pixels, photo.orientation)


def shown(image: LabelledImage, recipe: str) -> Example:
    assert image.mask is not None
    return upright(degradation(recipe)(image.pixels), image.orientation), upright(
        image.mask, image.orientation
    )


def measure(name: object, examples: Iterable[Example]) -> None:
    rows = []
    for pixels, mask in examples:
        start = time.process_time()
        detection = METHODS["clones"](pixels)
        seconds = time.process_time() - start
        found = mask is not None and (resize(detection.map, *mask.shape)[mask] > 0.5).mean() >= 0.5
        rows.append((detection.score > 0.5, found, detection.map.size / 1e6, seconds))
    flagged, hits, megapixels, times = np.array(rows).T
    print(
        f"{name}: {len(rows)} photos, {flagged.sum():.0f} flagged, {hits.sum():.0f} found; median "
        f"{np.median(megapixels):.2f} megapixels and {np.median(times):.2f} s, at most {times.max():.2f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=Path, help="a folder of copy-moves")
    parser.add_argument("--masks", type=Path, help="their pasted regions")
    parser.add_argument("--authentic", type=Path, nargs="+", default=[], help="folders of untouched photos")
    parser.add_argument(
        "--synthesise", type=Path, nargs="+", default=[], help="folders to make copy-moves of"
    )
    parser.add_argument("--limit", type=int, help="photos from each of those folders (default: all)")
    args = parser.parse_args()
    if bool(args.images) != bool(args.masks):
        parser.error("--images and --masks go together")
    if args.images:
        found = open_source(Source("folders", args.images, masks=args.masks))
        forged = [found.load(item) for item in found.usable if item.forged]
        for recipe in "", "messenger":
            measure(f"{args.images} {recipe}".strip(), (shown(each, recipe) for each in forged))
    for folder in args.authentic:
        measure(folder, ((pixels, None) for pixels in photos(folder, args.limit)))
    for folder in args.synthesise:
        rng = np.random.default_rng(0)
        measure(folder, (copy_move(pixels, rng) for pixels in photos(folder, args.limit)))


if __name__ == "__main__":
    main()
