"""The sets of videos that an evaluation takes, with each video's file, which users' functions need."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from input_pipeline.builders.videos import prepare_videos, read_videos
from input_pipeline.faces.manifest import open_manifest
from input_pipeline.faces.tracks import TrackCache
from input_pipeline.faces.video_sets import VideoSet, open_folders
from input_pipeline.media.files import PathLike
from input_pipeline.media.manifest import read_manifest


class Source(NamedTuple):
    labelled: VideoSet
    file: Callable[[str], Path]  # from a video's name


def of_dataset(
    name: str,
    data: PathLike | None,
    split: str | None,
    data_dir: PathLike | None,
    face_model: PathLike | None,
    rate: int,
) -> Source:
    prepared = prepare_videos(name, data, data_dir, face_model, rate)
    split = split or ("validation" if prepared.names_by_split.get("validation") else "test")
    found = read_videos(prepared, split)
    return Source(replace(found, notes=(f"Split: {split}.", *found.notes)), Path(prepared.source).joinpath)


def of_folder(folder: PathLike, cache: TrackCache) -> Source:
    return Source(open_folders(folder, cache), Path(folder).joinpath)


def of_manifest(path: PathLike, split: str | None, cache: TrackCache) -> Source:
    files = functools.cache(lambda: {row.name: row.file for row in read_manifest(path, "video")})
    return Source(open_manifest(path, split or "test", cache), lambda name: files()[name])
