"""A video's face tracks as flat arrays, which the cache and the TFDS records both store."""

import hashlib
import io
import os
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from input_pipeline.entries import Entry, size_and_time
from input_pipeline.errors import BadFile
from input_pipeline.faces.crops import Face
from input_pipeline.faces.finder import Box, Finder
from input_pipeline.faces.tracking import RATE, SMALLEST_FACE, Sighting, follow, why_not_judged
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.masks import read_mask
from input_pipeline.media.video import Frames, is_photo

UNKNOWN = -1
_CACHE_VERSION = 1
_MOST_SIGHTINGS = 4000  # about 130 MB of large faces
_RUN = 16  # examined frames in a row, which are kept or dropped together


@dataclass(frozen=True)
class Tracks:
    """Only what can be judged. All but `labels` and `jpegs` have a row for each sighting."""

    labels: np.ndarray  # int32, a track: 1 for swapped, 0 for real, or UNKNOWN
    track: np.ndarray  # int32, an index of `labels`
    times: np.ndarray  # float32
    boxes: np.ndarray  # int32 (N, 4)
    frames: np.ndarray  # float32 (N, 4): `Face.frame`
    ends: np.ndarray  # int64: where each crop ends in `jpegs`
    jpegs: np.ndarray  # uint8

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Tracks":
        return cls(**{field.name: np.asarray(arrays[field.name]) for field in fields(cls)})

    def rows(self, track: int) -> np.ndarray:
        return np.flatnonzero(self.track == track)

    def face(self, row: int) -> Face:
        content = self.jpegs[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()
        return Face(Box(*self.boxes[row].tolist()), read_upright(content), tuple(self.frames[row].tolist()))


def extract(entry: Entry, finder: Finder | None) -> Tracks:
    """Raises `BadFile`, also for a video that is damaged, whose label may be of the missing part."""
    frames = Frames(entry.image, RATE)
    seen = _thinned(follow(frames, finder))
    if frames.fault:
        raise BadFile(frames.fault)
    sides: dict[int, list[int]] = {}
    for track, _, box, *_ in seen:
        sides.setdefault(track, []).append(box.side)
    kept = [track for track in sides if not why_not_judged(sides[track], frames.seconds)]
    seen = [row for row in seen if row[0] in kept and row[2].side >= SMALLEST_FACE]
    tracks, times, boxes, shares, jpegs = (
        (list(column) for column in zip(*seen, strict=True)) if seen else [[]] * 5
    )
    indices = [kept.index(track) for track in tracks]
    return Tracks(
        np.array(_labels(entry, indices, times, boxes), np.int32),
        np.array(indices, np.int32),
        np.array(times, np.float32),
        np.array(boxes, np.int32).reshape(-1, 4),
        np.array(shares, np.float32).reshape(-1, 4),
        np.cumsum([len(jpeg) for jpeg in jpegs], dtype=np.int64),
        np.frombuffer(b"".join(jpegs), np.uint8),
    )


def _thinned(sightings: Iterable[Sighting]) -> list[tuple[int, float, Box, tuple[float, ...], bytes]]:
    """A long video gives runs of frames that are spread evenly over it, so that memory does not grow."""
    seen, stride = [], 1
    for track, time, face in sightings:
        if _slot(time) // _RUN % stride == 0:
            seen.append(
                (track, time, face.box, face.frame, encode(face.pixels, "JPEG", quality=95, subsampling=0))
            )
        if len(seen) > _MOST_SIGHTINGS:
            stride *= 2
            seen = [row for row in seen if _slot(row[1]) // _RUN % stride == 0]
    return seen


def _slot(time: float) -> int:
    return int(time * RATE + 1e-3)


def _labels(entry: Entry, tracks: list[int], times: list[float], boxes: list[Box]) -> list[int]:
    """With a mask video, a track is swapped if a quarter of its boxes are a quarter covered."""
    lengths = Counter(tracks)
    if not (entry.spliced and entry.mask):
        return [UNKNOWN if entry.spliced and len(lengths) > 1 else int(entry.spliced)] * len(lengths)
    covered, slots, last = Counter[int](), np.array([_slot(time) for time in times]), 0
    shape = next(iter(Frames(entry.image)))[1].shape[:2]
    for last, mask in _masks(entry.mask):
        if mask.shape != shape:
            raise BadFile(f"{entry.image} is left out: its mask {entry.mask} has another size.")
        for row in np.flatnonzero(slots == last):
            left, top, right, bottom = boxes[row]
            covered[tracks[row]] += mask[top:bottom, left:right].mean() > 0.25
    if slots.max(initial=0) > last + 1:
        raise BadFile(f"{entry.image} is left out: its mask {entry.mask} ends before it does.")
    return [int(covered[track] >= lengths[track] / 4) for track in range(len(lengths))]


def _masks(path: Path) -> Iterable[tuple[int, np.ndarray]]:
    if is_photo(path):
        return [(0, read_mask(path))]
    return (
        (_slot(time), cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > 127) for time, pixels in Frames(path, RATE)
    )


@dataclass(frozen=True)
class TrackCache:
    """A file for each video, keyed by its path, size and time, so that nothing is decoded twice."""

    folder: Path
    finder: Finder | None
    finder_kind: str

    def __call__(self, entry: Entry) -> Tracks:
        files = [(os.path.abspath(path), size_and_time(path)) for path in entry.files]
        key = ascii((_CACHE_VERSION, self.finder_kind, entry.spliced, files))
        path = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
        try:
            return Tracks.of(np.load(io.BytesIO(path.read_bytes())))
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError):
            tracks = extract(entry, self.finder)
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid.uuid4().hex}.npz"
        np.savez(partial, **vars(tracks))
        os.replace(partial, path)
        return tracks
