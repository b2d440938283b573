"""A data set of videos, to TFDS records of face tracks and back."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders.dataset import Dataset, Planner, Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.reading import open_records
from input_pipeline.builders.records import Schema
from input_pipeline.builders.store import AT_RATE, Prepared
from input_pipeline.catalogue import VIDEOS
from input_pipeline.entries import Entry
from input_pipeline.faces.finder import finder_kind, load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import TrackCache, Tracks
from input_pipeline.faces.video_sets import Video, VideoSet
from input_pipeline.homes import home_of

MP4 = (".mp4",)
SPLITS = {"train": "train", "validation": "val", "test": "test"}  # ours, and most downloads'


def _features(features: Any, _class_names: tuple[str, ...]) -> dict[str, Any]:
    """A video's `Tracks`."""

    def rows(dtype: type, *shape: int) -> Any:
        return features.Tensor(shape=(None, *shape), dtype=dtype, encoding="bytes")

    return {
        "label": features.ClassLabel(names=["real", "fake"]),
        "labels": rows(np.int32),
        "track": rows(np.int32),
        "times": rows(np.float32),
        "boxes": rows(np.int32, 4),
        "frames": rows(np.float32, 4),
        "ends": rows(np.int64),
        "jpegs": rows(np.uint8),
    }


TRACKS = Schema("video", _features, ("jpegs", "label"))


def video_set(name: str, **fields: Any) -> Callable[[Planner], Planner]:
    """Registers the `Dataset` that the decorated function plans."""
    return VIDEOS.register(name, lambda plan: Dataset(name, TRACKS, with_tracks(name, plan), **fields))


def with_tracks(name: str, planner: Planner) -> Planner:
    def plan(root: Path, request: Request) -> Plan:
        found, kind = planner(root, request), finder_kind(request.face_model)
        scratch = home_of(request.data_dir, name).local / ".tracks"
        finder = functools.cache(lambda: load_finder(request.face_model))  # finished records need none

        def read(entry: Entry) -> dict[str, Any]:
            cache = TrackCache(scratch, finder(), kind, request.rate or RATE)
            return {"label": int(entry.spliced), **vars(cache(entry))}

        config = AT_RATE.format(request.rate) * bool(request.rate) + kind
        return replace(found, config=config, read_record=read, scratch=scratch)

    return plan


def prepare_videos(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    face_model: PathLike | None = None,
    rate: int = RATE,
) -> Prepared:
    return VIDEOS[name].prepare(
        Request(source, data_dir, face_model=face_model, rate=None if rate == RATE else rate)
    )


def read_videos(prepared: Prepared, split: str) -> VideoSet:
    """A split, or `all`."""
    splits = [name for name, names in prepared.names_by_split.items() if names]
    if split != "all" and split not in splits:
        raise UsageError(f"The data set has no split {split!r}. It has: {', '.join(splits)}.")
    videos = []
    for each in splits if split == "all" else [split]:
        records, fakes = open_records(prepared.folder, each, ()), prepared.counts[each].spliced
        for index, name in enumerate(prepared.names_by_split[each]):
            videos.append(Video(name, index < fakes, functools.partial(_read, records, index)))
    skipped = prepared.skipped if split == "all" else prepared.skipped_by_split[split]
    return VideoSet(videos, skipped, prepared.notes)


def _read(records: Sequence[Any], index: int) -> Tracks:
    return Tracks.of(records[index])
