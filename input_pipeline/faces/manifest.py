"""Videos, or photos of faces, that a CSV lists."""

import functools
from collections.abc import Sequence

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.entries import Entry
from input_pipeline.faces.tracks import TrackCache
from input_pipeline.faces.video_sets import Video, VideoSet
from input_pipeline.media.manifest import Row, read_manifest, rows_of, training_rows


def open_manifest(path: PathLike, split: str, cache: TrackCache) -> VideoSet:
    """`split` may be "all". A row whose video or mask is missing is skipped."""
    return _usable(_videos(rows_of(read_manifest(path, "video"), split, path), path, cache))


def training_parts(path: PathLike, validation_share: float, cache: TrackCache) -> tuple[VideoSet, VideoSet]:
    """To train on, and to validate on. The second is empty if nothing can be held out."""
    training, validation = training_rows(read_manifest(path, "video"), validation_share, path)
    return _usable(_videos(training, path, cache)), _videos(validation, path, cache)


def _videos(rows: Sequence[Row], path: PathLike, cache: TrackCache) -> VideoSet:
    faults = {row: row.fault(path) for row in rows}
    videos = [
        Video(row.name, row.forged, functools.partial(cache, Entry(row.file, row.forged, row.mask)))
        for row in rows
        if not faults[row]
    ]
    return VideoSet(videos, tuple(filter(None, faults.values())))


def _usable(found: VideoSet) -> VideoSet:
    if not found.videos:
        raise UsageError(f"No row can be used. {found.skipped[0]} Paths start at the manifest's folder.")
    return found
