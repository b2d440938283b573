"""Labelled videos, from folders or from a prepared data set alike."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from forensics_base.parallel import read_ahead
from forensics_base.progress import progress
from input_pipeline.entries import Entry
from input_pipeline.faces.finder import Box, finder_kind, load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import TrackCache, Tracks
from input_pipeline.homes import home_of
from input_pipeline.media.files import files_under, images_in
from input_pipeline.media.video import SUFFIXES

log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Video:
    name: str  # its place in the folder or data set
    fake: bool
    tracks: Callable[[], Tracks]  # may raise BadFile


@dataclass(frozen=True)
class VideoSet:
    videos: Sequence[Video]
    skipped: tuple[str, ...] = ()  # a sentence for each video left out
    notes: tuple[str, ...] = ()  # what was left out on purpose, or derived


class _Portable:
    """A finder that can be pickled, and so go to a process that makes batches."""

    def __init__(self, face_model: PathLike | None) -> None:
        self._face_model, self._find = face_model, load_finder(face_model)

    def __call__(self, pixels: np.ndarray) -> list[Box]:
        return self._find(pixels)

    def __reduce__(self) -> tuple[type, tuple[PathLike | None]]:
        return _Portable, (self._face_model,)


def open_cache(
    data_dir: PathLike | None, face_model: PathLike | None, cropped: bool = False, rate: int = RATE
) -> TrackCache:
    folder = home_of(data_dir, "face_tracks").local
    if cropped:
        return TrackCache(folder, None, "cropped", rate)
    return TrackCache(folder, _Portable(face_model), finder_kind(face_model), rate)


def open_folders(folder: PathLike, cache: TrackCache) -> VideoSet:
    """`real/` and `fake/`, of videos or photos. `masks/` may hold a mask for each fake, named like it."""
    root = Path(folder)
    masks = {
        path.relative_to(root / "masks").with_suffix(""): path
        for path in files_under(root / "masks", SUFFIXES)
    }
    entries = [Entry(path) for path in images_in(root / "real", SUFFIXES)]
    for path in images_in(root / "fake", SUFFIXES):
        place = path.relative_to(root / "fake").with_suffix("")
        entries.append(Entry(path, True, masks.get(place, masks.get(Path(f"{place}_mask")))))
    if masks and (bare := [entry.image for entry in entries if entry.spliced and not entry.mask]):
        log.warning("Fakes without a mask: %d, such as %s.", len(bare), bare[0])
    return VideoSet([_video(root, entry, cache) for entry in entries])


def open_real(folders: Sequence[PathLike], cache: TrackCache) -> VideoSet:
    return VideoSet([_video(Path(f), Entry(path), cache) for f in folders for path in images_in(f, SUFFIXES)])


def _video(root: Path, entry: Entry, cache: TrackCache) -> Video:
    return Video(entry.image.relative_to(root).as_posix(), entry.spliced, functools.partial(cache, entry))


def read_tracks(videos: Sequence[Video], title: str) -> Iterator[tuple[Video, Callable[[], Tracks]]]:
    """Faces that are not cached yet are found on all cores."""
    with closing(read_ahead(lambda video: video.tracks(), videos)) as futures:
        for video, future in progress(zip(videos, futures, strict=True), len(videos), title):
            yield video, future.result


def with_faces(videos: Sequence[Video]) -> Iterator[tuple[Video, Tracks]]:
    faceless = []
    for video, tracks in read_tracks(videos, "Reading face tracks"):
        try:
            found = tracks()
        except BadFile as error:
            log.warning("Skipped: %s", error)
            continue
        if len(found.labels):
            yield video, found
        else:
            faceless.append(video.name)
    if faceless:
        log.warning("Left out for want of a face to judge: %d, such as %s.", len(faceless), faceless[0])
