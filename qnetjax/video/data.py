"""From a config's `data` section to training and validation examples."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import BadFile, UsageError
from forensics_core.training.sources import sources_of, validation_split
from input_pipeline.batches import Examples, mixture
from input_pipeline.builders.videos import prepare_videos, read_videos
from input_pipeline.catalogue import VIDEOS
from input_pipeline.faces import video_sets
from input_pipeline.faces.manifest import open_manifest, training_parts
from input_pipeline.faces.self_blends import real_and_blended
from input_pipeline.faces.video_sets import Video, VideoSet, with_faces
from input_pipeline.faces.warps import real_and_warped
from input_pipeline.media.files import held_out
from qnetjax.video import bags
from qnetjax.video.bags import Bags, Shape, Twins
from qnetjax.video.sources import of_folder

PATHS = (
    "source",
    "data_dir",
    "videos",
    "crops",
    "manifest",
    "real",
    "sources",
    "validation",
    "start",
    "face_model",
    "pretrained",
)
_OTHER_WAYS = (
    "To train on your own files, give --config.data.videos=DIR (with real/ and fake/ in it) or "
    "--config.data.real=DIR (photos or videos of real faces, which are self-blended)."
)
_SMALLEST_BLENDED = 48  # pixels
_SIGHTINGS_AN_EXAMPLE = 6  # a long track is drawn more often than a photo
Encode = Callable[[np.ndarray], np.ndarray]
log = logging.getLogger("magjax")


def open_data(data: ConfigDict, encode: Encode | None, track_labels_alone: bool) -> tuple[Examples, Examples]:
    """With `encode`, examples hold its features and not faces."""
    shape = Shape(data.size, data.tracks, data.frames, data.segments, data.margin, data.codecs)
    sections, weights, apart = sources(data)
    training, validation = [], []
    for section in sections:
        kept, held = _open_videos(section)
        twins = _twins(section, training=True)
        if track_labels_alone and not twins:
            _require_swapped_tracks(kept)
        bagged = _bags(kept, shape, twins, section.paired)
        training.append(_examples(bagged, section, shape, encode, data.encoded_bags or bagged.count))
        if not apart:
            if not (other := _bags(held, shape, _twins(section))).count:
                log.warning("Nothing is held out, so the validation figures come from training data.")
            validation.append(_examples(other if other.count else bagged, section, shape, encode))
    if apart:
        bagged = _bags(_open_videos(apart, whole=True)[1], shape, _twins(apart))
        return mixture(training, weights), _examples(bagged, apart, shape, encode)
    return mixture(training, weights), mixture(validation, weights)


def sources(data: ConfigDict) -> tuple[list[ConfigDict], list[float], ConfigDict | None]:
    kinds = {kind: kind for kind in ("videos", "crops", "manifest", "real")}
    return sources_of(data, kinds, VIDEOS, ["source", *kinds])


def _twins(data: ConfigDict, training: bool = False) -> Twins | None:
    """What makes a source's fakes, unless it has its own. FWA only validates on those."""
    if data.warped and (training or data.real):
        return real_and_warped
    return real_and_blended if data.real else None


def _examples(found: Bags, data: ConfigDict, shape: Shape, encode: Encode | None, count: int = 0) -> Examples:
    """`count` bags are encoded or, left out, as many as a validation takes."""
    if not found.count:
        raise UsageError("The data has no face that is large enough to train on.")
    if encode:
        found = bags.encoded(found, encode, count or min(data.validation_examples, found.count))
    return bags.padded(bags.mixed(found, shape) if found.twins and data.mixed else found, shape)


def _open_videos(data: ConfigDict, whole: bool = False) -> tuple[Sequence[Video], Sequence[Video]]:
    """To train on, and to validate on. With `whole`, the source only validates."""
    if sum(map(bool, (data.real, data.videos, data.crops, data.manifest))) > 1:
        raise UsageError(
            "Give either data.real, data.videos, data.crops or data.manifest. data.sources joins several."
        )
    folder = data.videos or data.crops
    if data.real or folder or data.manifest:
        cache = video_sets.open_cache(data.data_dir, data.face_model, bool(data.crops), data.rate)
    if data.manifest:
        parts = (
            (VideoSet([]), open_manifest(data.manifest, validation_split(data.manifest, "video"), cache))
            if whole
            else training_parts(data.manifest, data.validation_share, cache)
        )
        for sentence in parts[0].skipped + parts[1].skipped:
            log.warning("Skipped: %s", sentence)
        return parts[0].videos, parts[1].videos
    if data.real or folder:
        found = video_sets.open_real(data.real, cache) if data.real else of_folder(folder, cache).labelled
        for note in found.notes:
            log.warning("%s", note)
        groups = set(map(_group, found.videos))
        held = groups if whole else held_out(groups, data.validation_share)
        kept = [video for video in found.videos if _group(video) not in held]
        return kept, [video for video in found.videos if _group(video) in held]
    if not data.dataset:
        raise UsageError(f"This config has no data. {_OTHER_WAYS}")
    try:
        prepared = prepare_videos(data.dataset, data.source, data.data_dir, data.face_model, data.rate)
    except UsageError as error:
        if data.source:
            raise
        raise UsageError(f"{error}\nName its folder with --config.data.source=DIR. {_OTHER_WAYS}") from error
    for line in (*prepared.notes, *(f"Skipped: {sentence}" for sentence in prepared.skipped)):
        log.warning("%s", line)
    splits = ("validation", "test") if whole else ("validation",)
    known = [split for split in splits if prepared.names_by_split.get(split)]
    validation = read_videos(prepared, known[0] if known else "all").videos if known or whole else ()
    return () if whole else read_videos(prepared, "train").videos, validation


def _require_swapped_tracks(videos: Sequence[Video]) -> None:
    """A fake with several tracks and no mask teaches a model of single faces nothing."""
    labelled = []
    for _, tracks in video_sets.read_tracks([video for video in videos if video.fake], "Reading labels"):
        with suppress(BadFile):  # it is named when the bags are made
            labelled.append(1 in tracks().labels)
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


def _bags(videos: Sequence[Video], shape: Shape, twins: Twins | None, paired: bool = False) -> Bags:
    if paired and not twins:
        return bags.beside_originals(with_faces(videos), shape)
    if not twins:
        labelled = [(video, found.labels) for video, found in with_faces(videos)]
        unknown = [len(labels) for video, labels in labelled if video.fake and 1 not in labels]
        if crowded := [count for count in unknown if count > shape.tracks]:
            log.warning(
                "Fakes with more tracks than a bag holds, and none known to be swapped: %d. Their bags may "
                "lack the swapped one. Add masks, or give --config.data.tracks=%d.",
                *(len(crowded), max(crowded)),
            )
        return bags.from_videos([video for video, _ in labelled], shape)
    tracks = []
    for video, found in with_faces(videos):
        for track in np.flatnonzero(found.labels == 0).tolist():
            boxes = found.boxes[found.rows(track)]
            if np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) >= _SMALLEST_BLENDED:
                tracks += [(video, track)] * -(-len(boxes) // _SIGHTINGS_AN_EXAMPLE)
    return bags.from_real_tracks(tracks, shape, twins)
