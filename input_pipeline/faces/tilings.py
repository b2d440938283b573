"""Tiles clips of one person into videos of several, which stand in for FFIW-10K where that is not at hand.

Each fake tiling has one swapped face, and a real twin that differs from it by that face alone.
"""

import csv
import functools
import io
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import write_atomically
from forensics_base.progress import progress
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box, Finder, coarser
from input_pipeline.items import Item
from input_pipeline.media.files import held_out
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import Frames, write_video

log = logging.getLogger("magjax")

PEOPLE = (2, 3, 4)
RATE = 10  # the frames a second of FaceForensics++'s tilings
WHOLE, BRIEF = "whole_swaps.csv", "brief_swaps.csv"  # the manifests that `tile_faceforensics` writes
_SWAPS = {"Deepfakes", "FaceSwap", "FaceShifter"}  # The other methods move a person's own face.
_PARTS, _FRAMES, _BRIEF_FRAMES = 2, 32, 10  # A clip gives two tilings of 3.2 s, and a brief swap lasts 1 s.
_CELL, _MARGIN, _SMALLEST = 256, 1.7, 0.75  # A tile's side is at least this share of its cell's.
_QUALITY = 12  # H.264's CRF. The clips are compressed already, and a second loss would wipe out their traces.
_TEST_PEOPLE = 20  # With fewer, the interval of a good method's AUC still reaches down to chance.
RECIPE = _PARTS, _FRAMES, _CELL, _QUALITY  # Tilings that were made with other values are not used.
_GREY = 90

Clip = Sequence[np.ndarray] | np.ndarray


def tiled(clips: Sequence[Clip], cell: int, smallest: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Puts up to four clips into a grid, at random places and sizes.

    Returns the frames, uint8 (T, 2·cell, 2·cell, 3), and as many masks, which are white on the first clip.
    """
    shape = min(map(len, clips)), 2 * cell, 2 * cell, 3
    frames, masks = np.full(shape, _GREY, np.uint8), np.zeros(shape, np.uint8)
    for index, (clip, place) in enumerate(zip(clips, rng.permutation(4), strict=False)):
        scale = rng.uniform(smallest, 1) * cell / max(clip[0].shape)
        height, width = np.multiply(clip[0].shape[:2], scale).astype(int)
        top, left = cell * (place // 2) + (cell - height) // 2, cell * (place % 2) + (cell - width) // 2
        tile = np.s_[:, top : top + height, left : left + width]
        frames[tile] = [resize(frame, height, width) for frame in clip[: len(frames)]]
        if index == 0:
            masks[tile] = 255
    return frames, masks


def write_clip(path: Path, frames: Clip, rate: int) -> None:
    """Writes an MP4, and gives it its name only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    write_video(draft, zip(np.arange(len(frames)) / rate, frames, strict=True), _QUALITY)
    draft.replace(path)


def write_manifest(path: Path, items: Iterable[Item]) -> None:
    """Writes a manifest of videos. Relative paths start at its folder."""
    table = csv.writer(text := io.StringIO())
    table.writerow(("video", "label", "mask", "split", "group"))
    table.writerows((item.path, int(item.forged), item.mask, item.split, item.group) for item in items)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue().encode())


def enough_to_test(train: Sequence[Item], test: Sequence[Item]) -> dict[str, list[Item]]:
    """Returns both splits. If the test has too few people, it takes some from training, up to half of all.

    Two people who lend each other a face move together.
    """
    people, pairs = sum(not item.forged for item in test), dict[str, str]()
    for ids in sorted((_ids(item.path) for item in train), key=len):
        pairs |= dict.fromkeys(ids, min(ids))
    wanted = min(_TEST_PEOPLE, (people + sum(not item.forged for item in train)) // 2)
    moved = held_out(pairs.values(), (wanted - people) / max(len(pairs), 1))
    return {
        "train": [item for item in train if pairs[_ids(item.path)[0]] not in moved],
        "test": [*test, *(item for item in train if pairs[_ids(item.path)[0]] in moved)],
    }


def tile_faceforensics(
    splits: Mapping[str, Sequence[Item]], out: Path, finder: Finder, most: int | None
) -> None:
    """Tiles up to `most` swaps of each of the splits `train` and `test`, and resumes a stopped run.

    The manifest `WHOLE` lists both splits. `BRIEF` lists the test split again, with faces that are swapped
    for one second only. A tiling's group is the clip whose face its fake swaps.
    """
    if (out / WHOLE).exists():
        return
    items = []
    for split, clips in splits.items():
        reals = {item.path.stem: item.path for item in clips if not item.forged}
        fakes = sorted(item.path for item in clips if _method(item.path) and _ids(item.path)[0] in reals)
        chosen = sorted(np.random.default_rng(0).permutation(len(fakes))[:most], key=lambda i: fakes[i].name)
        tiler, made = _Tiler(out, split, _Heads(reals, coarser(finder))), []
        for number in progress(chosen, len(chosen), f"Tiling the {split} split"):
            try:
                made += list(tiler.write(fakes[number], number))
            except BadFile as error:
                log.warning("Skipped: %s", error)
        if not made:
            raise UsageError(
                f"The {split} split has no clip of {', '.join(sorted(_SWAPS))} that can be tiled. Each needs "
                "its original, and the original of another person."
            )
        items += made
    write_manifest(out / BRIEF, (i for i in items if i.split == "test" and i.path.parts[0] != "fake"))
    write_manifest(out / WHOLE, (item for item in items if item.path.parts[0] != "brief"))


def _ids(clip: Path) -> list[str]:
    """Returns the clip whose scene this shows and, for a fake, the clip that lends the face."""
    return clip.stem.split("_")


def _method(clip: Path) -> str:
    return next((part for part in reversed(clip.parts) if part in _SWAPS), "")


class _Heads:
    """Reads the first parts of clips, each cut to where the head is in the real clip."""

    def __init__(self, reals: Mapping[str, Path], finder: Finder) -> None:
        self.reals = reals
        self._finder = finder
        self._boxes: dict[tuple[str, int], Box] = {}
        self.of_real = functools.lru_cache(64)(lambda person: self.read(reals[person]))

    def read(self, path: Path) -> list[list[np.ndarray]]:
        """Returns each part's frames. A fake must be read after its original."""
        frames, parts = iter(Frames(path, RATE)), []
        for part in range(_PARTS):
            pictures = [pixels for _, pixels in itertools.islice(frames, _FRAMES)]
            if len(pictures) < _FRAMES:
                break
            if (key := (_ids(path)[0], part)) not in self._boxes:
                if path not in self.reals.values() or not (found := self._finder(pictures[_FRAMES // 2])):
                    break
                self._boxes[key] = found[0]
            parts.append(
                [resize(crop(each, self._boxes[key], _MARGIN).pixels, _CELL, _CELL) for each in pictures]
            )
        if not parts:
            raise BadFile(f"{path} does not start with a face that is seen for {_FRAMES / RATE} s.")
        return parts


@dataclass(frozen=True)
class _Tiler:
    """Writes the tilings of one split."""

    out: Path
    split: str
    heads: _Heads

    def write(self, fake: Path, seed: int) -> Iterator[Item]:
        """Tiles each part of a fake, and its twins, among people other than the one who lends the face."""
        strangers = sorted(self.heads.reals.keys() - set(_ids(fake)))
        if not strangers:
            raise BadFile(f"{fake} has nobody in its split to be tiled with.")
        parts = zip(self.heads.of_real(_ids(fake)[0]), self.heads.read(fake), strict=False)
        for part, (real, swapped) in enumerate(parts):
            rng = np.random.default_rng([seed, part])
            people = rng.permutation(strangers)[: rng.choice(PEOPLE) - 1]
            others = [own[rng.integers(len(own))] for own in map(self.heads.of_real, people)]
            start, layout = rng.integers(_FRAMES - _BRIEF_FRAMES + 1), rng.integers(2**63)
            spans = {"real": range(0), "fake": range(_FRAMES)}
            if self.split == "test":
                spans["brief"] = range(start, start + _BRIEF_FRAMES)
            for kind, span in spans.items():
                video = Path(kind, f"{fake.stem}_{_method(fake)}_{part}.mp4")
                mask = "masks" / video if span else None
                if not (self.out / video).exists():
                    first = [(swapped if time in span else real)[time] for time in range(_FRAMES)]
                    frames, masks = tiled([first, *others], _CELL, _SMALLEST, np.random.default_rng(layout))
                    if mask:
                        masks[: span.start] = masks[span.stop :] = 0
                        write_clip(self.out / mask, masks, RATE)
                    write_clip(self.out / video, frames, RATE)
                yield Item(video, bool(span), mask, self.split, _ids(fake)[0])
