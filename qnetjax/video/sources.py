"""Sets of videos for training and evaluation, with each video's file, which users' functions need."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from forensics_base.locations import PathLike
from input_pipeline.builders.videos import prepare_videos, read_videos
from input_pipeline.faces.manifest import open_manifest
from input_pipeline.faces.tracks import TrackCache
from input_pipeline.faces.video_sets import VideoSet, open_folders
from input_pipeline.media.files import find_inputs
from input_pipeline.media.manifest import read_manifest
from input_pipeline.media.video import SUFFIXES
from input_pipeline.splices.folders import companions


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
    """Its notes count each file of the folder that is not judged."""
    root, videos = Path(folder), open_folders(folder, cache).videos
    inputs, paths = find_inputs([root], SUFFIXES), {root / video.name: video for video in videos}
    sides = ([path for path, video in paths.items() if video.fake == fake] for fake in (True, False))
    masks = {path for side in sides for path in companions(side)}  # a fake's original may be named `x_gt`
    strays = {path for path in map(Path, inputs.files) if root / "masks" not in path.parents} - set(paths)
    left_out = {"as masks, by their names": masks, "for lying outside real/ and fake/": strays}
    notes = (f"Left out {why}: {len(part)}, such as {min(part)}." for why, part in left_out.items() if part)
    kept = [video for path, video in paths.items() if path not in masks]
    return Source(VideoSet(kept, notes=(*notes, *inputs.notes())), root.joinpath)


def of_manifest(path: PathLike, split: str | None, cache: TrackCache) -> Source:
    files = functools.cache(lambda: {row.name: row.file for row in read_manifest(path, "video")})
    return Source(open_manifest(path, split or "test", cache), lambda name: files()[name])
