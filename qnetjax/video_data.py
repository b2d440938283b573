"""Makes the video detector's examples from a config's `data` section. An example is a bag of face tracks.

| key | array |
| --- | --- |
| `faces` | uint8 (K, T, S, S, 3) for K tracks of T frames, or their features (K, T, D) |
| `seen` | bool (K, T): false for padding |
| `track_labels` | float32 (K,): 1 for swapped, 0 for real, −1 for unknown |
| `label` | float32 (): 1 if the bag is fake |
"""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator
from sklearn.metrics import pairwise_distances_argmin

from forensics_base.errors import BadFile, UsageError
from forensics_base.progress import progress
from input_pipeline.batches import Example, Examples, mixture
from input_pipeline.datasets.store import NotPrepared
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.self_blends import Filming, real_and_blended, real_and_warped
from input_pipeline.faces.tracking import MARGIN
from input_pipeline.faces.tracks import UNKNOWN, read_tracks, with_faces
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.pixels import resize
from input_pipeline.sources import Source, configured_sources, open_for_training, open_for_validation

log = logging.getLogger("magjax")

# The keys of `data` that name files.
PATHS: tuple[str, ...] = ("source", "data_dir", "videos", "crops", "manifest", "real")
PATHS += ("sources", "validation", "start", "face_model", "pretrained")
_OTHER_WAYS = (
    "To train on your own files, give --config.data.videos=DIR (with real/ and fake/ in it) or "
    "--config.data.real=DIR (photos or videos of real faces, which are self-blended).\n"
    "There are no built-in videos. To try training with no data at all, run:\nqnetjax --config=qnet_demo"
)
_SMALLEST_BLENDED = 48  # pixels
_SIGHTINGS_AN_EXAMPLE = 6  # so that a long track is drawn more often than a photo
# Between thumbnails. 95% of FaceForensics++'s fakes reach it with their originals, and under 5% of strangers.
_LEAST_CORRELATION = 0.85

Encode = Callable[[np.ndarray], np.ndarray]
Twins = Callable[[Sequence[Face], Filming, Generator], tuple[np.ndarray, np.ndarray]]  # a track and its fake


class Bag(NamedTuple):
    """Some face tracks, with one label for them all."""

    tracks: list[np.ndarray]  # each uint8 (T, S, S, 3), or features (T, D)
    track_labels: list[int]
    fake: bool


@dataclass(frozen=True)
class Bags:
    """A number of bags, each made when it is needed."""

    count: int
    make: Callable[[int, Generator], Bag]
    twins: bool = False  # each is a real track and a fake of it


@dataclass(frozen=True)
class BagShape:
    """How many tracks and frames a bag holds, and how its faces are cut."""

    size: int
    tracks: int
    frames: int
    segments: bool  # a frame from each part of a track, as TSN takes them, and not a run of frames
    margin: float = MARGIN
    codecs: bool = False

    @property
    def film(self) -> Filming:
        """The augmentation of a real track and its twin."""
        return Filming(self.size, self.margin, self.codecs)

    def choose(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        """Returns the rows of a track that a bag takes."""
        if len(rows) <= self.frames:
            return rows
        if self.segments:
            return np.array([rng.choice(part) for part in np.array_split(rows, self.frames)])
        return rows[rng.integers(len(rows) - self.frames + 1) :][: self.frames]


def open_data(data: ConfigDict, encode: Encode | None, track_labels_alone: bool) -> tuple[Examples, Examples]:
    """Returns the training and validation examples. With `encode`, they hold its features and not faces."""
    shape = BagShape(data.size, data.tracks, data.frames, data.segments, data.margin, data.codecs)
    sources = configured_sources(data, "video")
    if not sources.training:
        raise UsageError(f"This config has no data. {_OTHER_WAYS}")

    def examples(bags: Bags, count: int = 0) -> Examples:
        if not bags.count:
            raise UsageError("The data has no face that is large enough to train on.")
        if encode:
            bags = encoded(bags, encode, count or min(data.validation_examples, bags.count))
        return padded(mixed(bags, shape) if bags.twins and data.mixed else bags, shape)

    training, validation = [], []
    for source in sources.training:
        try:
            kept, held = open_for_training(source, data.validation_share)
        except NotPrepared as error:
            raise UsageError(
                f"{error}\nName its folder with --config.data.source=DIR. {_OTHER_WAYS}"
            ) from error
        # FWA trains on its own fakes, and only validates on those of a source.
        twins = real_and_warped if data.warped else _twins(source, data)
        if track_labels_alone and not twins:
            _require_swapped_tracks(kept)
        bags = beside_originals(kept, shape) if data.paired and not twins else _bags(kept, shape, twins)
        training.append(examples(bags, data.encoded_bags or bags.count))
        if not sources.validation:
            held_bags = _bags(held, shape, _twins(source, data))
            if not held_bags.count:
                log.warning("Nothing is held out, so the validation figures come from training data.")
            validation.append(examples(held_bags if held_bags.count else bags))
    if sources.validation:
        bags = _bags(open_for_validation(sources.validation), shape, _twins(sources.validation, data))
        return mixture(training, sources.weights), examples(bags)
    return mixture(training, sources.weights), mixture(validation, sources.weights)


def makes_twins(data: ConfigDict) -> list[bool]:
    """Returns, for each source, whether its bags are made of a real track and a fake of it."""
    unlabelled = [source.unlabelled for source in configured_sources(data, "video").training] or [False]
    return [each or data.warped or data.paired for each in unlabelled]


def _twins(source: Source, data: ConfigDict) -> Twins | None:
    """Returns what makes the fakes of a source that has none of its own."""
    if not source.unlabelled:
        return None
    return real_and_warped if data.warped else real_and_blended


def _bags(videos: ItemSet, shape: BagShape, twins: Twins | None) -> Bags:
    return from_real_tracks(videos, shape, twins) if twins else from_videos(videos, shape)


def _require_swapped_tracks(videos: ItemSet) -> None:
    """Refuses fakes that teach a model of single faces nothing, as those with several tracks and no mask."""
    labelled = []
    fakes = videos.subset(item for item in videos.items if item.forged)
    for _, get_tracks in read_tracks(fakes, "Reading labels"):
        with suppress(BadFile):  # The fault is reported when the bags are made.
            labelled.append(1 in get_tracks().labels)
    if not any(labelled):
        raise UsageError(
            "No face is known to be swapped, and this config learns from faces' labels alone. Add masks/, or "
            "use a config that learns from videos' labels, such as ffiw."
        )
    if not all(labelled):
        log.warning(
            "Fakes in which no face is known to be swapped: %d of %d.", labelled.count(False), len(labelled)
        )


def from_videos(videos: ItemSet, shape: BagShape) -> Bags:
    """Returns a bag for each video, which never lacks a track that is known to be swapped."""
    items, crowds = [], []
    for item, found in with_faces(videos):
        items.append(item)
        if item.forged and 1 not in found.labels and len(found.labels) > shape.tracks:
            crowds.append(len(found.labels))
    if crowds:
        log.warning(
            f"Fakes with more tracks than a bag holds, and none known to be swapped: {len(crowds)}. Their "
            f"bags may lack the swapped one. Add masks, or give --config.data.tracks={max(crowds)}."
        )

    def make(index: int, rng: Generator) -> Bag:
        found = videos.load(items[index])
        mirror = rng.random() < 0.5
        chosen = np.argsort(-np.bincount(found.track), kind="stable")
        if len(chosen) > shape.tracks:  # The choice is random, or a short track would give a fake away.
            chosen = rng.permutation(chosen)
            chosen = chosen[np.argsort(found.labels[chosen] != 1, kind="stable")][: shape.tracks]

        def face(row: int) -> np.ndarray:
            pixels = tightened(found.face(row), shape.margin).pixels
            return resize(cv2.flip(pixels, 1) if mirror else pixels, shape.size, shape.size)

        tracks = [np.array([face(row) for row in shape.choose(found.rows(track), rng)]) for track in chosen]
        return Bag(tracks, found.labels[chosen].tolist(), items[index].forged)

    return Bags(len(items), make)


def from_real_tracks(videos: ItemSet, shape: BagShape, twins: Twins) -> Bags:
    """Returns bags of a real track and the fake that `twins` makes of it. A photo's face is repeated."""
    tracks: list[tuple[Item, int]] = []
    for item, found in with_faces(videos):
        for track in np.flatnonzero(found.labels == 0).tolist():
            boxes = found.boxes[found.rows(track)]
            if np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) >= _SMALLEST_BLENDED:
                tracks += [(item, track)] * math.ceil(len(boxes) / _SIGHTINGS_AN_EXAMPLE)

    def make(index: int, rng: Generator) -> Bag:
        item, track = tracks[index]
        found = videos.load(item)
        rows = np.resize(shape.choose(found.rows(track), rng), shape.frames)
        return Bag(list(twins([found.face(row) for row in rows], shape.film, rng)), [0, 1], True)

    return Bags(len(tracks), make, twins=True)


class _Track(NamedTuple):
    item: Item
    number: int
    thumbnail: np.ndarray  # of its first face, flattened


def beside_originals(videos: ItemSet, shape: BagShape) -> Bags:
    """Returns bags of a swapped track and the real one that begins most like it, at the same times."""
    tracks = [
        _Track(item, track, resize(found.face(found.rows(track)[0]).pixels, 12, 12).ravel())
        for item, found in with_faces(videos)
        for track in np.flatnonzero(found.labels == item.forged).tolist()
    ]
    fakes = [track for track in tracks if track.item.forged]
    reals = [track for track in tracks if not track.item.forged]
    if not (fakes and reals):
        raise UsageError("data.paired needs real faces, and faces that are known to be swapped.")
    thumbnails = (np.array([track.thumbnail for track in side], np.float32) for side in (fakes, reals))
    pairs = list(zip(fakes, [reals[i] for i in pairwise_distances_argmin(*thumbnails)], strict=True))
    strangers = [
        fake.item.name
        for fake, real in pairs
        if cv2.matchTemplate(fake.thumbnail[None], real.thumbnail[None], cv2.TM_CCOEFF_NORMED)
        < _LEAST_CORRELATION
    ]
    if strangers:
        log.warning(
            "Swapped faces whose original seems to be missing, so that data.paired puts another person "
            f"beside them: {len(strangers)} of {len(pairs)}, such as {strangers[0]}. Add the originals, or "
            "give --config.data.paired=false."
        )

    def make(index: int, rng: Generator) -> Bag:
        swapped, original = pairs[index]
        fake, real = videos.load(swapped.item), videos.load(original.item)
        real_rows = real.rows(original.number)
        frames = []
        for row in np.resize(shape.choose(fake.rows(swapped.number), rng), shape.frames):
            nearest = real_rows[np.abs(real.times[real_rows] - fake.times[row]).argmin()]
            faces = real.face(nearest), fake.face(row)
            frames.append([shape.film.working(tightened(face, shape.margin)) for face in faces])
        return Bag(list(shape.film.twins(frames, rng)), [0, 1], True)

    return Bags(len(pairs), make, twins=True)


def mixed(twins: Bags, shape: BagShape) -> Bags:
    """Turns twins into bags of several people, of whom none or one is fake. Tracks vary in length."""

    def make(item: int, rng: Generator) -> Bag:
        fake = bool(rng.random() < 0.5)
        others = rng.integers(twins.count, size=rng.integers(shape.tracks))
        labels = [int(fake)] + [0] * len(others)
        tracks = [twins.make(i, rng).tracks[label] for i, label in zip((item, *others), labels, strict=True)]
        return Bag([t[: rng.integers(len(t)) + 1] if rng.random() < 0.3 else t for t in tracks], labels, fake)

    return Bags(twins.count, make)


def encoded(bags: Bags, encode: Callable[[np.ndarray], np.ndarray], count: int) -> Bags:
    """Returns `count` bags that have gone through a frozen encoder once, and stay in memory."""
    order = np.random.default_rng(0).permutation(bags.count)
    made = []
    for index in progress(range(count), count, "Encoding faces"):
        bag = bags.make(int(order[index % bags.count]), np.random.default_rng([1, index]))
        made.append(bag._replace(tracks=[encode(track) for track in bag.tracks]))
    return Bags(count, lambda item, _: made[item], bags.twins)


def padded(bags: Bags, shape: BagShape) -> Examples:
    """Pads bags to examples of one shape.

    Padding repeats the bag's tracks and loops each, since blank faces would shift the statistics of a batch
    norm, and a clip must show one person.
    """

    def make(item: int, rng: Generator) -> Example:
        bag = bags.make(item, rng)
        looped = np.array([np.resize(track, (shape.frames, *track.shape[1:])) for track in bag.tracks])
        faces = np.resize(looped, (shape.tracks, *looped.shape[1:]))
        seen = np.zeros(faces.shape[:2], bool)
        labels = np.full(shape.tracks, UNKNOWN, np.float32)
        for index, track in enumerate(bag.tracks):
            seen[index, : len(track)] = True
            labels[index] = bag.track_labels[index]
        label = np.asarray(bag.fake, np.float32)
        return {"faces": faces, "seen": seen, "track_labels": labels, "label": label}

    return Examples(bags.count, make)
