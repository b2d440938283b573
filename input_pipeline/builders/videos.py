"""A data set of videos, to TFDS records of face tracks and back."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from input_pipeline.builders import store
from input_pipeline.builders.layouts.face_videos import LAYOUTS
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.store import Prepared
from input_pipeline.errors import UsageError
from input_pipeline.faces.finder import finder_kind, load_finder
from input_pipeline.faces.tracks import Tracks, extract
from input_pipeline.faces.video_sets import Video, VideoSet
from input_pipeline.media.files import PathLike


def prepare_videos(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    face_model: PathLike | None = None,
) -> Prepared:
    """Finds the face tracks of `ffiw` or `faceforensics`, unless `data_dir` has those of this download.

    With no `source`, the set must be prepared already. Raises `UsageError`.
    """
    if name not in LAYOUTS:
        raise UsageError(f"There is no video data set {name!r}. Choose from {', '.join(LAYOUTS)}.")
    layout, home = LAYOUTS[name], store.home_of(data_dir, name)
    if not source:
        if not (folders := store.finished(home)):
            raise layout.missing(f"{name} is not prepared in {home}, and no download was given.")
        return store.describe(folders[0])
    given = Path(source).expanduser().resolve()
    plan, finder = layout.plan(layout.find_root(given), given), load_finder(face_model)
    plan = replace(
        plan, config=finder_kind(face_model), read_tracks=lambda entry: vars(extract(entry, finder))
    )
    return store.describe(store.ensure(home, plan))


def read_videos(prepared: Prepared, split: str) -> VideoSet:
    """A split, or `all`."""
    splits = [name for name, names in prepared.names_by_split.items() if names]
    if split != "all" and split not in splits:
        raise UsageError(f"The data set has no split {split!r}. It has: {', '.join(splits)}.")
    with quiet():
        from input_pipeline.builders.reading import open_records

    videos = []
    for each in splits if split == "all" else [split]:
        records, fakes = open_records(prepared.folder, each, ()), prepared.counts[each].spliced
        for index, name in enumerate(prepared.names_by_split[each]):
            videos.append(Video(name, index < fakes, functools.partial(_read, records, index)))
    skipped = prepared.skipped if split == "all" else prepared.skipped_by_split[split]
    return VideoSet(videos, skipped, prepared.notes)


def _read(records: Sequence[Any], index: int) -> Tracks:
    return Tracks.of(records[index])
