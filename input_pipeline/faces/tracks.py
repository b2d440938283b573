"""Extracts a video's labelled face tracks, as flat arrays that the cache and the TFDS records both store."""

import hashlib
import io
import logging
import os
import uuid
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from forensics_base.parallel import read_ahead
from forensics_base.progress import progress
from input_pipeline.faces.crops import Face
from input_pipeline.faces.finder import Box, Finder, finder_kind, load_finder
from input_pipeline.faces.tracking import RATE, TOO_SMALL, Sighting, flaw, follow, slot, why_not_judged
from input_pipeline.items import Item, ItemSet, size_and_time
from input_pipeline.media.images import encode, is_photo, read_upright
from input_pipeline.media.masks import read_mask
from input_pipeline.media.video import Frames

log = logging.getLogger("magjax")

UNKNOWN = -1  # the label of a track that may or may not be swapped
_CACHE_VERSION = 2
_MOST_FACES = 4000  # This many large faces take about 130 MB.
_RUN = 16  # searched frames in a row, which are kept or dropped together


@dataclass(frozen=True)
class Tracks:
    """A video's faces that can be judged. All arrays but `labels` and `jpegs` have a row for each face."""

    labels: np.ndarray  # int32, one for each track: 1 for swapped, 0 for real, or UNKNOWN
    track: np.ndarray  # int32, an index of `labels`
    times: np.ndarray  # float32
    boxes: np.ndarray  # int32 (N, 4)
    frames: np.ndarray  # float32 (N, 4): `Face.frame`
    ends: np.ndarray  # int64: where each crop ends in `jpegs`
    jpegs: np.ndarray  # uint8

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Tracks":
        """Returns the tracks that a stored record or archive holds."""
        return cls(**{field.name: np.asarray(arrays[field.name]) for field in fields(cls)})

    def rows(self, track: int, rate: int | None = None) -> np.ndarray:
        """Returns a track's rows in order of time. With a `rate`, it keeps that many a second."""
        rows = np.flatnonzero(self.track == track)
        if not rate:
            return rows
        times = np.nextafter(self.times[rows], np.inf).tolist()  # float32 may have rounded them down
        return rows[np.unique([slot(time, rate) for time in times], return_index=True)[1]]

    def face(self, row: int) -> Face:
        """Decodes the face in one row."""
        content = self.jpegs[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()
        return Face(Box(*self.boxes[row].tolist()), read_upright(content), tuple(self.frames[row].tolist()))


class _Row(NamedTuple):
    track: int
    time: float
    box: Box
    frame: tuple[float, ...]
    jpeg: bytes
    searched: bool
    flaw: str | None  # A face between two searches has the flaw of the later one.


def extract(item: Item, finder: Finder | None, rate: int = RATE) -> Tracks:
    """Finds and labels a video's tracks. A damaged video raises `BadFile`: the lost part may be the fake."""
    frames = Frames(item.path, rate)
    seen = _thinned(follow(frames, finder))
    if frames.fault:
        raise BadFile(frames.fault)
    flaws: dict[int, list[str | None]] = {}
    for row in seen:
        if row.searched:
            flaws.setdefault(row.track, []).append(row.flaw)
    kept = [track for track in flaws if not why_not_judged(flaws[track], frames.seconds)]
    # A blurred or turned face is not judged, but may well be the swapped one.
    sizes = ([fault if fault == TOO_SMALL else None for fault in own] for own in flaws.values())
    people = sum(not why_not_judged(own, frames.seconds) for own in sizes)
    seen = [row._replace(track=kept.index(row.track)) for row in seen if row.track in kept and not row.flaw]
    return Tracks(
        np.array(_labels(item, [row for row in seen if row.searched], people), np.int32),
        np.array([row.track for row in seen], np.int32),
        np.array([row.time for row in seen], np.float32),
        np.array([row.box for row in seen], np.int32).reshape(-1, 4),
        np.array([row.frame for row in seen], np.float32).reshape(-1, 4),
        np.cumsum([len(row.jpeg) for row in seen], dtype=np.int64),
        np.frombuffer(b"".join(row.jpeg for row in seen), np.uint8),
    )


def _thinned(sightings: Iterable[Sighting]) -> list[_Row]:
    """Encodes the faces. Of a long video it keeps evenly spread runs, so that memory does not grow."""
    seen, stride = [], 1
    for track, last, found, between in sightings:
        fault = flaw(found)
        for time, face in (*between, (last, found)):
            if slot(time) // _RUN % stride == 0:
                jpeg = encode(face.pixels, "JPEG", quality=95, subsampling=0)
                seen.append(_Row(track, time, face.box, face.frame, jpeg, face is found, fault))
        if len(seen) > _MOST_FACES:
            stride *= 2
            seen = [row for row in seen if slot(row.time) // _RUN % stride == 0]
    return seen


def _labels(item: Item, rows: list[_Row], people: int) -> list[int]:
    """Labels the tracks. One is swapped if the mask covers a quarter of its box a quarter of the time."""
    lengths = Counter(row.track for row in rows)
    if not (item.forged and item.mask):
        return [UNKNOWN if item.forged and people > 1 else int(item.forged)] * len(lengths)
    covered = Counter[int]()
    slots = np.array([slot(row.time) for row in rows])
    last = 0
    shape = next(iter(Frames(item.path)))[1].shape[:2]
    for last, mask in _masks(item.mask):
        if mask.shape != shape:
            raise BadFile(f"{item.path} is left out: its mask {item.mask} has another size.")
        for index in np.flatnonzero(slots == last):
            left, top, right, bottom = rows[index].box
            covered[rows[index].track] += mask[top:bottom, left:right].mean() > 0.25
    if slots.max(initial=0) > last + 1:
        raise BadFile(f"{item.path} is left out: its mask {item.mask} ends before it does.")
    return [int(covered[track] >= lengths[track] / 4) for track in range(len(lengths))]


def _masks(path: Path) -> Iterable[tuple[int, np.ndarray]]:
    if is_photo(path):
        return [(0, read_mask(path))]
    return (
        (slot(time), cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > 127) for time, pixels in Frames(path, RATE)
    )


@dataclass(frozen=True)
class TrackCache:
    """Loads an item's tracks, and keeps them in a file keyed by the video's path, size and time."""

    folder: Path
    finder: Finder | None
    finder_kind: str
    rate: int = RATE

    def __call__(self, item: Item) -> Tracks:
        files = [(os.path.abspath(path), size_and_time(path)) for path in item.files]
        unusual_rate = () if self.rate == RATE else (self.rate,)
        key = ascii((_CACHE_VERSION, self.finder_kind, item.forged, files, *unusual_rate))
        path = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
        try:
            return Tracks.of(np.load(io.BytesIO(path.read_bytes())))
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError):
            tracks = extract(item, self.finder, self.rate)
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f".{uuid.uuid4().hex}.npz"
        np.savez(partial, **vars(tracks))
        os.replace(partial, path)
        return tracks


class PicklableFinder:
    """A face finder that can go to another process, where it is loaded again."""

    def __init__(self, face_model: PathLike | None) -> None:
        self._face_model = face_model
        self._find = load_finder(face_model)

    def __call__(self, pixels: np.ndarray) -> list[Box]:
        return self._find(pixels)

    def __reduce__(self) -> tuple[type, tuple[PathLike | None]]:
        return PicklableFinder, (self._face_model,)


def open_cache(
    data_dir: PathLike | None, face_model: PathLike | None, cropped: bool = False, rate: int | None = None
) -> TrackCache:
    """Returns the cache in `<data_dir>/face_tracks`. With `cropped`, each frame is one face already."""
    from input_pipeline.datasets.store import home_of  # Checking a file needs none of the data sets.

    folder = home_of(data_dir, "face_tracks").local
    if cropped:
        return TrackCache(folder, None, "cropped", rate or RATE)
    return TrackCache(folder, PicklableFinder(face_model), finder_kind(face_model), rate or RATE)


def read_tracks(videos: ItemSet, title: str) -> Iterator[tuple[Item, Callable[[], Tracks]]]:
    """Yields each item with a function that returns its tracks or raises. Loading runs on all cores."""
    with closing(read_ahead(videos.load, videos.items)) as futures:
        for item, future in progress(zip(videos.items, futures, strict=True), len(videos.items), title):
            yield item, future.result


def with_faces(videos: ItemSet) -> Iterator[tuple[Item, Tracks]]:
    """Yields each item that has a face to judge, with its tracks, and logs the others."""
    faceless = []
    for item, get_tracks in read_tracks(videos, "Reading face tracks"):
        try:
            tracks = get_tracks()
        except BadFile as error:
            log.warning("Skipped: %s", error)
            continue
        if len(tracks.labels):
            yield item, tracks
        else:
            faceless.append(item.name)
    if faceless:
        log.warning("Left out for want of a face to judge: %d, such as %s.", len(faceless), faceless[0])
