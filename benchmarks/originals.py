"""Measures --against: the originals that it finds, its maps, its false alarms, and its cost.

    python -m benchmarks.originals measure --work DIR --others PHOTOS... --casia1 CASIA1 --battles BATTLES
    python -m benchmarks.originals speed --work DIR --others PHOTOS... --count 10000
    python -m benchmarks.originals vocabulary --others PHOTOS

`--work` keeps the archive and its index for the next call. Every picture in the archive is shrunk to 0.7 and
saved as JPEG 75. Besides the two data sets, the queries are photos that are kept out of the archive, mere
copies of its photos, and composites of two of them. `vocabulary` replaces the shipped one: raise
`INDEX_VERSION` with it.
"""

import argparse
import csv
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import faiss
import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

from forensics_core.metrics import Ranking
from forensics_core.process import keep_freed_memory
from input_pipeline.media.files import files_under
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import resize
from input_pipeline.splices.cutouts import free_form
from magjax.overlays import to_grey
from magjax_check.comparison.archive import Archive
from magjax_check.comparison.matches import Match, find_matches
from magjax_check.comparison.points import STORED, VOCABULARY, find_points

Generator = np.random.Generator
Forgery = tuple[np.ndarray, Path, np.ndarray | None]  # its pixels, its original, and its mask


def saved(pixels: np.ndarray, scale: float, quality: int, format: str = "JPEG") -> bytes:
    height, width = (round(side * scale) for side in pixels.shape[:2])
    return encode(resize(pixels, height, width), format, quality=quality)


def cropped(image: Image.Image, rng: Generator) -> Image.Image:
    size = image.size * rng.uniform(0.5, 0.9, 2)
    corner = (image.size - size) * rng.random(2)
    return image.crop(tuple(np.r_[corner, corner + size]))


def shifted_hue(image: Image.Image, rng: Generator) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    shift = int(rng.integers(10, 60))
    return Image.merge("HSV", [hue.point(lambda value: (value + shift) % 256), *rest]).convert("RGB")


def toned(image: Image.Image, rng: Generator) -> Image.Image:
    curves = 255 * np.linspace(0, 1, 256) ** rng.uniform(0.6, 1.5, (3, 1)) * rng.uniform(0.8, 1.25, (3, 1))
    return image.point(curves.clip(0, 255).astype(int).ravel().tolist())


CHANGES: dict[str, Callable[[Image.Image, Generator], Image.Image]] = {
    "cropped": cropped,
    "mirrored": lambda image, _: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda image, rng: image.rotate(rng.choice([90, 180, 4, -20]), Image.Resampling.BICUBIC, True),
    "grey": lambda image, _: image.convert("L").convert("RGB"),
    "hue": shifted_hue,
    "tone": toned,
    "contrast": lambda image, rng: ImageEnhance.Contrast(image).enhance(rng.uniform(0.6, 1.6)),
    "saturation": lambda image, rng: ImageEnhance.Color(image).enhance(rng.uniform(0.3, 2)),
    "blurred": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(0.7, 2))),
    "sharpened": lambda image, _: image.filter(ImageFilter.UnsharpMask()),
}


def mere_copy(pixels: np.ndarray, rng: Generator) -> tuple[np.ndarray, str]:
    """Changes the whole picture in up to three ways, then resizes and compresses it. Also says how."""
    image, names = Image.fromarray(pixels), rng.choice(list(CHANGES), rng.integers(4), replace=False).tolist()
    for name in (name for name in CHANGES if name in names):
        image = CHANGES[name](image, rng)
    scale, quality, format = rng.uniform(0.5, 1.3), int(rng.integers(40, 95)), rng.choice(["JPEG", "WEBP"])
    content = saved(np.asarray(image), scale, quality, format)
    return read_upright(content), " ".join([*names, f"×{scale:.2f} {format} {quality}"])


def captioned(pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(pixels)
    font = ImageFont.load_default(image.width / 12)
    for height, text in (0.1, "WHEN YOU SEE IT"), (0.9, "SHARE THIS NOW"):
        place = image.width / 2, image.height * height
        ImageDraw.Draw(image).text(place, text, "white", font, "mm", stroke_width=2, stroke_fill="black")
    return np.asarray(image)


def composite(host: np.ndarray, donor: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pastes in a shape that is 15% to 60% of the host's short side across. Also returns its mask."""
    side = round(min(host.shape[:2]) * rng.uniform(0.15, 0.6))
    taken = min(round(side * rng.uniform(0.8, 1.6)), *donor.shape[:2])
    top, left = (np.array(donor.shape[:2]) - taken) // 2
    piece = resize(donor[top : top + taken, left : left + taken], side, side)
    top, left = rng.integers(0, np.array(host.shape[:2]) - side + 1)
    forged, mask = host.copy(), np.zeros(host.shape[:2], bool)
    window = np.s_[top : top + side, left : left + side]
    mask[window] = free_form(side, side, rng) > 0.5
    alpha = cv2.GaussianBlur(mask[window].astype(np.float32), (0, 0), 0.7)[..., None]
    forged[window] = alpha * piece + (1 - alpha) * host[window]
    return read_upright(saved(forged, 1, 85)), mask


class Bench:
    """An archive of shrunken photos, and the search in it."""

    def __init__(self, work: Path, photos: Sequence[Path]) -> None:
        (work / "archive").mkdir(parents=True, exist_ok=True)
        self.stored = {
            path: work / f"archive/{zlib.crc32(bytes(path)):08x}-{path.stem}.jpg" for path in photos
        }
        for path, copy in self.stored.items():
            if not copy.exists():
                copy.write_bytes(saved(read_upright(path), 0.7, 75))
        for copy in set((work / "archive").iterdir()) - set(self.stored.values()):
            copy.unlink()
        self.archive = Archive([work / "archive"], work / "index.sqlite", str)
        start = time.process_time()
        self.archive.refresh()
        print(
            f"{len(self.archive.entries)} photos are indexed, after {time.process_time() - start:.1f} CPU s."
        )

    def search(self, pixels: np.ndarray) -> list[Match]:
        return find_matches([(0.0, pixels)], [self.archive], "")[0]

    def place(self, matches: list[Match], photo: Path) -> int | None:
        """Returns the rank of a photo's copy among the matches."""
        paths = [Path(match.entry.path) for match in matches]
        return paths.index(self.stored[photo]) if self.stored[photo] in paths else None

    def forgeries(self, name: str, forgeries: Iterator[Forgery]) -> None:
        """Prints how many originals are found. With no match, a map counts as blank."""
        rows, precisions = [], []
        for pixels, original, mask in forgeries:
            matches = self.search(pixels)
            place = self.place(matches, original)
            rows.append((place is not None, place == 0, bool(matches) and matches[0].differs))
            if mask is not None:
                grey = resize(to_grey(matches[0].map), *mask.shape) if matches else np.zeros(mask.shape)
                precisions.append(Ranking.of(grey, mask).average_precision())
        found, first, flagged = np.sum(rows, 0)
        precision = f"; mean pixel AP {np.mean(precisions):.3f}" if precisions else ""
        print(f"{name}: {len(rows)} forgeries, {found} found, {first} first, {flagged} flagged{precision}")


def casia_pairs(folder: Path) -> list[list[Path]]:
    with (folder / "pairs.csv").open() as file:
        return [
            [folder / row[key] for key in ("image", "background", "mask")] for row in csv.DictReader(file)
        ]


def battle_pairs(folder: Path) -> list[list[Path]]:
    originals = {path.name.split("_")[0]: path for path in files_under(folder / "original")}
    forged = ((path, path.name.split("_")[0]) for path in files_under(folder / "forged"))
    return [[path, originals[prefix]] for path, prefix in forged if prefix in originals]


def pool(folders: Sequence[Path]) -> list[Path]:
    """Returns the folders' photos in a fixed order, taking from each folder in turn."""
    lists = [
        sorted(files_under(folder), key=lambda path: zlib.crc32(path.name.encode())) for folder in folders
    ]
    return [paths[index] for index in range(max(map(len, lists))) for paths in lists if index < len(paths)]


def measure(args: argparse.Namespace) -> None:
    photos, rng = pool(args.others), np.random.default_rng(args.seed)
    absent, others = photos[: args.queries], photos[args.queries : args.queries + args.count]
    sets = {
        "casia1": casia_pairs(args.casia1) if args.casia1 else [],
        "battles": battle_pairs(args.battles) if args.battles else [],
    }
    bench = Bench(args.work, [*others, *(pair[1] for pairs in sets.values() for pair in pairs)])
    for name, pairs in sets.items():
        masks = (read_upright(pair[2])[..., 0] > 127 if pair[2:] else None for pair in pairs)
        if pairs:
            bench.forgeries(name, ((read_upright(p[0]), p[1], m) for p, m in zip(pairs, masks, strict=True)))

    matched = [(path, found) for path in absent if (found := bench.search(read_upright(path)))]
    print(f"absent: {len(absent)} photos, {len(matched)} with a match")
    for path, found in matched:
        print(f"  {path.name}: {found[0].relation}, {Path(found[0].entry.path).name}")

    rows = []
    for path in (others[index] for index in rng.permutation(len(others))[: args.queries]):
        copy, recipe = mere_copy(read_upright(path), rng)
        matches = bench.search(copy)
        rows.append((bench.place(matches, path) is not None, bool(matches) and matches[0].differs))
        if rows[-1] != (True, False):
            print(f"  {path.name}, {recipe}: {'flagged' if rows[-1][1] else 'not found'}")
    print("mere copies: {} photos, {} found, {} flagged".format(len(rows), *np.sum(rows, 0)))

    rows = []
    for host, donor in (
        (others[a], others[b])
        for a, b in rng.permutation(len(others))[: args.queries // 3 * 2].reshape(-1, 2)
    ):
        matches = bench.search(captioned(composite(read_upright(host), read_upright(donor), rng)[0]))
        rows.append((bench.place(matches, host) == 0, bench.place(matches, donor) is not None))
    print("captioned composites: {}, {} hosts first, {} donors found".format(len(rows), *np.sum(rows, 0)))


def speed(args: argparse.Namespace) -> None:
    """Times the search and the comparison of 30 composites, and measures the memory that they need."""
    photos, rng = pool(args.others)[args.queries :][: args.count], np.random.default_rng(args.seed)
    queries = [
        composite(read_upright(a), read_upright(b), rng)[0]
        for a, b in zip(photos[:30], photos[30:], strict=False)
    ]
    before = psutil.Process().memory_info().rss
    bench, seconds = Bench(args.work, photos), []
    for pixels in queries:
        start = time.process_time()
        for match in bench.search(pixels):
            _ = match.map  # it is made at its first use
        seconds.append(time.process_time() - start)
    memory = (psutil.Process().memory_info().rss - before) / 1e9
    disk = bench.archive.index_file.stat().st_size / 1e9
    print(f"A query takes {np.median(seconds):.2f} CPU s in the median, and {max(seconds):.2f} at most.")
    print(f"Memory grew by {memory:.2f} GB, and the index has {disk:.2f} GB on disk.")


def vocabulary(args: argparse.Namespace) -> None:
    photos = files_under(args.others[0])[::4]
    index: Any = faiss.index_factory(128, "OPQ16_64,IMI2x8,PQ16np")
    rotation: Any = faiss.downcast_VectorTransform(index.chain.at(0))
    rotation.niter = 8
    index.train(np.concatenate([find_points(read_upright(path), *STORED).descriptors for path in photos]))
    faiss.serialize_index(index).tofile(VOCABULARY)


def main() -> None:
    tasks = {task.__name__: task for task in (measure, speed, vocabulary)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--work", type=Path, help="a folder of its own, for the archive and its index")
    parser.add_argument("--others", type=Path, nargs="+", required=True, help="folders of unrelated photos")
    parser.add_argument("--casia1", type=Path, help="a folder whose pairs.csv has image, mask and background")
    parser.add_argument("--battles", type=Path, help="a folder with forged/ and original/, paired by prefix")
    parser.add_argument("--count", type=int, default=5000, help="other photos in the archive")
    parser.add_argument("--queries", type=int, default=300, help="absent photos, and mere copies")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.task != "vocabulary" and not args.work:
        parser.error(f"{args.task} needs --work")
    keep_freed_memory(up_to=32 * 2**20)  # as the command does, so resident memory is about its peak
    tasks[args.task](args)


if __name__ == "__main__":
    main()
