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
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator
from sklearn.metrics import pairwise_distances_argmin

from forensics_base.errors import BadFile, UsageError
from forensics_base.progress import progress
from input_pipeline import augmentations
from input_pipeline.batches import Example, Examples, mixture
from input_pipeline.datasets.store import NotPrepared
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.self_blends import Filming, real_and_blended, real_and_warped
from input_pipeline.faces.tracking import MARGIN
from input_pipeline.faces.tracks import UNKNOWN, Tracks, read_tracks, with_faces
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.pixels import resize
from input_pipeline.sources import Source, configured_sources, open_for_training, open_for_validation
from qnetjax.video_caches import Encode, FeatureCache, Memory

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
_SIGHTINGS = 6  # This many faces of a track count as one example, so it is drawn more often than a photo.
_WHOLE = 64  # A frozen encoder sees this many faces of a track, which is 13 s at the usual rate.
_PARTIAL_SHARE = 0.5  # In bags of features, this share of the fakes is swapped in a part of the track only.
# In FaceForensics++, 95% of fakes' thumbnails correlate this well with their originals', and under 5% with a
# stranger's.
_LEAST_CORRELATION = 0.85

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
    twins: bool = False  # Each bag is a real track and a fake of it.


@dataclass(frozen=True)
class BagShape:
    """How many tracks and frames a bag holds, and how its faces are cut."""

    size: int
    tracks: int
    frames: int
    segments: bool  # A bag takes a frame from each part of a track, as TSN does, and not a run of frames.
    margin: float = MARGIN
    codecs: bool = False
    webm: bool = False
    varied_share: float = 0.0  # This share of a labelled video's tracks is shifted and recoloured.
    whole: bool = False  # Tracks stay whole for a frozen encoder, and are cut to `frames` afterwards.

    @property
    def film(self) -> Filming:
        """The augmentation of a real track and its twin."""
        return Filming(self.size, self.margin, self.codecs, self.webm)

    def choose(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        """Returns the rows of a track that a bag takes."""
        frames = max(self.frames, _WHOLE) if self.whole else self.frames
        if len(rows) <= frames:
            return rows
        if self.segments and not self.whole:
            return np.array([rng.choice(part) for part in np.array_split(rows, frames)])
        return rows[rng.integers(len(rows) - frames + 1) :][:frames]

    def fill(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        """Returns the rows that `choose` does, looped if they are fewer than `frames`."""
        chosen = self.choose(rows, rng)
        return np.resize(chosen, max(len(chosen), self.frames))


def open_data(data: ConfigDict, encode: Encode | None, track_labels_alone: bool) -> tuple[Examples, Examples]:
    """Returns the training and validation examples. With `encode`, they hold its features and not faces."""
    sizes = data.size, data.tracks, data.frames
    shape = BagShape(*sizes, data.segments, data.margin, data.codecs, data.webm, whole=bool(encode))
    features = FeatureCache(encode, data.data_dir) if encode else None
    sources = configured_sources(data, "video")
    if not sources.training:
        raise UsageError(f"This config has no data. {_OTHER_WAYS}")

    def examples(bags: Bags, count: int = 0) -> Examples:
        if not bags.count:
            raise UsageError("The data has no face that is large enough to train on.")
        if features:
            bags = encoded(bags, features, count or min(data.validation_examples, bags.count), shape)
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
        varied = replace(shape, varied_share=data.varied_share)
        bags = beside_originals(kept, varied) if data.paired and not twins else _bags(kept, varied, twins)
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
    """Refuses a set in which no track is known to be swapped, as when fakes show crowds and have no masks."""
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
    items, crowds, crops = [], [], _Crops(videos, shape)
    for item, found in with_faces(videos):
        items.append((item, found.labels, found.track))
        if item.forged and 1 not in found.labels and len(found.labels) > shape.tracks:
            crowds.append(len(found.labels))
    if crowds:
        log.warning(
            f"Fakes with more tracks than a bag holds, and none known to be swapped: {len(crowds)}. Their "
            f"bags may lack the swapped one. Add masks, or give --config.data.tracks={max(crowds)}."
        )

    def make(index: int, rng: Generator) -> Bag:
        item, labels, track_of_row = items[index]
        mirror = rng.random() < 0.5
        chosen = np.argsort(-np.bincount(track_of_row), kind="stable")
        if len(chosen) > shape.tracks:  # The choice is random, or a short track would give a fake away.
            chosen = rng.permutation(chosen)
            chosen = chosen[np.argsort(labels[chosen] != 1, kind="stable")][: shape.tracks]

        rows = [shape.choose(np.flatnonzero(track_of_row == track), rng) for track in chosen]
        tracks = [_varied(faces, shape, mirror, rng) for faces in crops(item, rows)]
        return Bag(tracks, labels[chosen].tolist(), item.forged)

    return Bags(len(items), make)


@dataclass(frozen=True)
class _Crops:
    """Cuts videos' faces to a bag's shape. As long as there is room, it decodes each only once."""

    videos: ItemSet
    shape: BagShape
    memory: Memory = field(default_factory=Memory)

    def __call__(self, item: Item, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the uint8 faces, (T, S, S, 3), of each array of rows."""
        if (faces := self.memory.get(item)) is None:
            found = self.videos.load(item)
            fits = self.memory.has_room(len(found.track) * self.shape.size**2 * 3)
            if self.shape.whole or not fits:  # A frozen encoder sees whole tracks only once.
                return [self._cut(found, own) for own in rows]
            faces = self.memory.offer(item, self._cut(found, range(len(found.track))))
        return [faces[own] for own in rows]

    def _cut(self, found: Tracks, rows: Iterable[int]) -> np.ndarray:
        size, margin = self.shape.size, self.shape.margin
        return np.array([resize(tightened(found.face(row), margin).pixels, size, size) for row in rows])


def _varied(faces: np.ndarray, shape: BagShape, mirror: bool, rng: Generator) -> np.ndarray:
    """May shift and recolour faces, (..., S, S, 3), all alike. Nothing is resampled, since blur is a clue."""
    if shape.varied_share and rng.random() < shape.varied_share:
        reach = shape.size // 10
        places = np.pad(np.arange(shape.size), reach, "reflect")
        rows, columns = (places[start:][: shape.size] for start in rng.integers(2 * reach + 1, size=2))
        shifted = faces.take(rows, -3).take(columns, -2)
        faces = augmentations.tone(shifted.reshape(-1, shape.size, 3), rng).reshape(faces.shape)
    return faces[..., ::-1, :] if mirror else faces


def from_real_tracks(videos: ItemSet, shape: BagShape, twins: Twins) -> Bags:
    """Returns bags of a real track and the fake that `twins` makes of it. A photo's face is repeated."""
    tracks: list[tuple[Item, int]] = []
    for item, found in with_faces(videos):
        for track in np.flatnonzero(found.labels == 0).tolist():
            boxes = found.boxes[found.rows(track)]
            if np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) >= _SMALLEST_BLENDED:
                tracks += [(item, track)] * math.ceil(len(boxes) / (_WHOLE if shape.whole else _SIGHTINGS))

    def make(index: int, rng: Generator) -> Bag:
        item, track = tracks[index]
        found = videos.load(item)
        rows = shape.fill(found.rows(track), rng)
        return Bag(list(twins([found.face(row) for row in rows], shape.film, rng)), [0, 1], True)

    return Bags(len(tracks), make, twins=True)


class _Track(NamedTuple):
    item: Item
    rows: np.ndarray
    times: np.ndarray
    thumbnail: np.ndarray  # This is its first face, flattened.


def beside_originals(videos: ItemSet, shape: BagShape) -> Bags:
    """Returns bags of a swapped track and the real one whose first face is most like it, at the same times.

    Both get the same `Filming`. With a `varied_share` they are only shifted and recoloured, which is ten
    times as quick.
    """
    crops = _Crops(videos, shape)
    tracks = [
        _Track(item, rows, found.times[rows], resize(found.face(rows[0]).pixels, 12, 12).ravel())
        for item, found in with_faces(videos)
        for rows in map(found.rows, np.flatnonzero(found.labels == item.forged).tolist())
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
        fake, real = pairs[index]
        places = shape.fill(np.arange(len(fake.rows)), rng)
        nearest = np.abs(real.times - fake.times[places, None]).argmin(1)
        sides = (real.item, real.rows[nearest]), (fake.item, fake.rows[places])
        if shape.varied_share:
            faces = np.array([crops(item, [rows])[0] for item, rows in sides])
            return Bag(list(_varied(faces, shape, rng.random() < 0.5, rng)), [0, 1], True)
        frames = zip(*(map(videos.load(item).face, rows) for item, rows in sides), strict=True)
        working = [[shape.film.working(tightened(face, shape.margin)) for face in pair] for pair in frames]
        return Bag(list(shape.film.twins(working, rng)), [0, 1], True)

    return Bags(len(pairs), make, twins=True)


def mixed(twins: Bags, shape: BagShape) -> Bags:
    """Turns twins into bags of several people, of whom none or one is fake. Tracks vary in length."""

    def make(item: int, rng: Generator) -> Bag:
        fake = bool(rng.random() < 0.5)
        others = rng.integers(twins.count, size=rng.integers(shape.tracks))
        labels = [int(fake)] + [0] * len(others)
        pairs = [twins.make(i, rng).tracks for i in (item, *others)]
        tracks = [pair[label] for pair, label in zip(pairs, labels, strict=True)]
        tracks = [t[: rng.integers(len(t)) + 1] if rng.random() < 0.3 else t for t in tracks]
        if fake and shape.whole and rng.random() < _PARTIAL_SHARE:
            tracks[0] = _partly_swapped(pairs[0][0], tracks[0], rng)
        return Bag(tracks, labels, fake)

    return Bags(twins.count, make)


def _partly_swapped(real: np.ndarray, fake: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns a track that is the fake for a quarter of its length or more, and otherwise the original."""
    length = rng.integers(math.ceil(len(fake) / 4), len(fake) + 1)
    start = rng.integers(len(fake) - length + 1)
    return np.concatenate([real[:start], fake[start : start + length], real[start + length : len(fake)]])


def encoded(bags: Bags, features: FeatureCache, count: int, shape: BagShape) -> Bags:
    """Puts `count` bags of whole tracks through a frozen encoder once. Each draw takes other frames."""
    order = np.random.default_rng(0).permutation(bags.count)
    memory, window = Memory(), replace(shape, whole=False)
    made = []
    for index in progress(range(count), count, "Encoding faces"):
        bag = bags.make(int(order[index % bags.count]), np.random.default_rng([1, index]))
        made.append(([features.file(track) for track in bag.tracks], bag.track_labels, bag.fake))

    def load(file: Path) -> np.ndarray:
        held = memory.get(file)
        return memory.offer(file, np.load(file)) if held is None else held

    def make(item: int, rng: Generator) -> Bag:
        files, labels, fake = made[item]
        tracks = [load(file) for file in files]
        # Tracks of one length get the same frames, so that a fake stays in step with its original.
        rows = {length: window.choose(np.arange(length), rng) for length in dict.fromkeys(map(len, tracks))}
        return Bag([track[rows[len(track)]] for track in tracks], labels, fake)

    return Bags(count, make, bags.twins)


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
