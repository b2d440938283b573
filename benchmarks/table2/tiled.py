"""A set of several people a video, tiled from FaceForensics++'s clips and their face swaps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.tilings import PEOPLE, write_tiling
from forensics_base.progress import progress
from input_pipeline.datasets.video_sets import Faceforensics
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box, load_finder
from input_pipeline.items import Item
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import Frames

_PAIRS = {"train": 99, "test": 45}  # of a real video and its fake
_SWAPS = {"Deepfakes", "FaceSwap", "FaceShifter"}  # the other methods move a person's own face
_CELL, _MARGIN, _RATE = 176, 1.8, 25
_FRAMES, _READ = 36, 48  # of a tiling, which makes 8 searches; of each clip


def sides(source: Path) -> dict[str, list[Item]]:
    """Splits the clips. Two that lend each other a face stay on one side, with all their fakes."""
    # Listing a download runs no face finder, and naming the cascade saves a download of the other.
    splits = Faceforensics(face_model="cascade", open_latest=False).survey(source).splits
    return {"train": list(splits["train"]), "test": [*splits["validation"], *splits["test"]]}


def build(source: Path, out: Path) -> None:
    """Writes `out/train` and `out/test`. A video is named after the clip whose face its fake swaps."""
    for side, items in sides(source).items():
        reals = {item.path.stem: item.path for item in items if not item.forged}
        fakes = [i.path for i in items if _SWAPS.intersection(i.path.parts) and person_of(i.path) in reals]
        heads, order = _reader(reals), np.random.default_rng(0).permutation(len(fakes))
        for number in progress(range(_PAIRS[side]), _PAIRS[side], f"Tiling {side}", "pair"):
            fake = fakes[order[number % len(fakes)]]
            name = f"{person_of(fake)}_{number}"
            if not (done := out / side / f".{name}").exists():
                _write_pair(out / side, name, fake, reals, heads, number)
                done.touch()


def person_of(path: str | Path) -> str:
    return Path(path).stem.split("_")[0]


def _write_pair(
    out: Path,
    name: str,
    fake: Path,
    reals: dict[str, Path],
    heads: Callable[[Path], Sequence[np.ndarray]],
    seed: int,
) -> None:
    """Writes a fake and its real twin. The person who lends the face is in no other tile."""
    rng, people = np.random.default_rng(seed), PEOPLE[seed % len(PEOPLE)]
    others = rng.choice(sorted(reals.keys() - set(fake.stem.split("_"))), people - 1, replace=False)
    starts = rng.integers(_READ - _FRAMES + 1, size=people)
    for first in fake, reals[person_of(fake)]:
        paths = [first, *(reals[other] for other in others)]
        clips = [heads(path)[start : start + _FRAMES] for path, start in zip(paths, starts, strict=True)]
        write_tiling(out, name, clips, first == fake, _CELL, np.random.default_rng([1, seed]), _RATE)


def _reader(reals: dict[str, Path]) -> Callable[[Path], Sequence[np.ndarray]]:
    """Gives a clip's first frames, cut to where the head is in its real clip."""
    finder = load_finder()

    @functools.cache
    def box(person: str) -> Box:
        return next(found[0] for _, pixels in Frames(reals[person]) if (found := finder(pixels)))

    @functools.cache
    def heads(path: Path) -> list[np.ndarray]:
        frames = itertools.islice(Frames(path), _READ)
        return [
            resize(crop(pixels, box(person_of(path)), _MARGIN).pixels, _CELL, _CELL) for _, pixels in frames
        ]

    return heads
