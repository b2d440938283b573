"""From a config's `data` section to training and validation examples."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
from ml_collections import ConfigDict

from forensics_core.reports.outputs import progress
from input_pipeline.batches import Examples
from input_pipeline.builders.videos import prepare_videos, read_videos
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.faces import video_sets
from input_pipeline.faces.tracks import Tracks
from input_pipeline.faces.video_sets import Video
from input_pipeline.media.files import held_out
from qnetjax.video import bags
from qnetjax.video.bags import Bags, Shape

PATHS = ("source", "data_dir", "videos", "manifest", "real", "sources", "validation", "start", "face_model")
_OTHER_WAYS = (
    "To train on your own files, give --config.data.videos=DIR (with real/ and fake/ in it) or "
    "--config.data.real=DIR (photos or videos of real faces, which are self-blended)."
)
_SMALLEST_BLENDED = 48  # pixels
_SIGHTINGS_AN_EXAMPLE = 6  # a long track is drawn more often than a photo
log = logging.getLogger("magjax")


def open_data(
    data: ConfigDict, encode: Callable[[np.ndarray], np.ndarray] | None, track_labels_alone: bool
) -> tuple[Examples, Examples]:
    """With `encode`, examples hold its features and not faces."""
    shape = Shape(data.size, data.tracks, data.frames, data.segments)
    training, validation = _open_videos(data)
    if track_labels_alone and not data.real:
        _require_swapped_tracks(training)
    parts = [_bags(videos, shape, bool(data.real)) for videos in (training, validation)]
    if not parts[0].count:
        raise UsageError("The data has no face that is large enough to train on.")
    if not parts[1].count:
        log.warning("Nothing is held out, so the validation figures come from training data.")
        parts[1] = parts[0]
    if encode:
        counts = data.encoded_bags or parts[0].count, min(data.validation_examples, parts[1].count)
        parts = [bags.encoded(part, encode, count) for part, count in zip(parts, counts, strict=True)]
    if data.real and data.mixed:
        parts = [bags.mixed(part, shape) for part in parts]
    return bags.padded(parts[0], shape), bags.padded(parts[1], shape)


def _open_videos(data: ConfigDict) -> tuple[Sequence[Video], Sequence[Video]]:
    if data.real and data.videos:
        raise UsageError("Give either data.real or data.videos, and not both.")
    if data.real or data.videos:
        cache = video_sets.open_cache(data.data_dir, data.face_model)
        whole = (
            video_sets.open_real(data.real, cache)
            if data.real
            else video_sets.open_folders(data.videos, cache)
        ).videos
        held = held_out(map(_group, whole), data.validation_share)
        return [v for v in whole if _group(v) not in held], [v for v in whole if _group(v) in held]
    if not data.dataset:
        raise UsageError(f"This config has no data. {_OTHER_WAYS}")
    try:
        prepared = prepare_videos(data.dataset, data.source, data.data_dir, face_model=data.face_model)
    except UsageError as error:
        if data.source:
            raise
        raise UsageError(f"{error}\nName its folder with --config.data.source=DIR. {_OTHER_WAYS}") from error
    for line in (*prepared.notes, *(f"Skipped: {sentence}" for sentence in prepared.skipped)):
        log.warning("%s", line)
    validation = (
        read_videos(prepared, "validation").videos if prepared.names_by_split.get("validation") else ()
    )
    return read_videos(prepared, "train").videos, validation


def _require_swapped_tracks(videos: Sequence[Video]) -> None:
    """A fake with several tracks and no mask teaches a model of single faces nothing."""
    labelled = []
    for video in progress(fakes := [video for video in videos if video.fake], len(fakes), "Reading labels"):
        with suppress(BadFile):  # it is named when the bags are made
            labelled.append(1 in video.tracks().labels)
    if not any(labelled):
        raise UsageError(
            "No face is known to be swapped, and this config learns from faces' labels alone. Add masks/, or "
            "use a config that learns from videos' labels, such as ffiw."
        )
    if not all(labelled):
        log.warning(
            "Fakes in which no face is known to be swapped: %d of %d.", labelled.count(False), len(labelled)
        )


def _group(video: Video) -> str:
    """A fake that is named like its original stays on the same side."""
    return PurePosixPath(video.name).stem.removesuffix("_fake")


def _bags(videos: Sequence[Video], shape: Shape, self_blended: bool) -> Bags:
    if not self_blended:
        return bags.from_videos([video for video, _ in _with_faces(videos)], shape)
    tracks = []
    for video, found in _with_faces(videos):
        for track in range(len(found.labels)):
            boxes = found.boxes[found.rows(track)]
            if np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) >= _SMALLEST_BLENDED:
                tracks += [(video, track)] * -(-len(boxes) // _SIGHTINGS_AN_EXAMPLE)
    return bags.from_self_blends(tracks, shape)


def _with_faces(videos: Sequence[Video]) -> Iterator[tuple[Video, Tracks]]:
    faceless = []
    for video in progress(videos, len(videos), "Reading face tracks"):
        try:
            found = video.tracks()
        except BadFile as error:
            log.warning("Skipped: %s", error)
            continue
        if len(found.labels):
            yield video, found
        else:
            faceless.append(video.name)
    if faceless:
        log.warning("Left out for want of a face to judge: %d, such as %s.", len(faceless), faceless[0])
