"""Labelled videos, from folders or from a prepared data set alike."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from input_pipeline.entries import Entry
from input_pipeline.faces.finder import finder_kind, load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import TrackCache, Tracks
from input_pipeline.homes import home_of
from input_pipeline.media.files import PathLike, files_under, images_in
from input_pipeline.media.video import SUFFIXES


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


def open_cache(
    data_dir: PathLike | None, face_model: PathLike | None, cropped: bool = False, rate: int = RATE
) -> TrackCache:
    folder = home_of(data_dir, "face_tracks").local
    if cropped:
        return TrackCache(folder, None, "cropped", rate)
    return TrackCache(folder, load_finder(face_model), finder_kind(face_model), rate)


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
        logging.getLogger("magjax").warning("Fakes without a mask: %d, such as %s.", len(bare), bare[0])
    return VideoSet([_video(root, entry, cache) for entry in entries])


def open_real(folders: Sequence[PathLike], cache: TrackCache) -> VideoSet:
    return VideoSet([_video(Path(f), Entry(path), cache) for f in folders for path in images_in(f, SUFFIXES)])


def _video(root: Path, entry: Entry, cache: TrackCache) -> Video:
    return Video(entry.image.relative_to(root).as_posix(), entry.spliced, functools.partial(cache, entry))
