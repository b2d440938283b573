"""Bags: some face tracks, with one label for them all."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.metrics import pairwise_distances_argmin

from forensics_base.errors import UsageError
from forensics_base.progress import progress
from input_pipeline.batches import Example, Examples
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.filming import Filming
from input_pipeline.faces.tracking import MARGIN
from input_pipeline.faces.tracks import UNKNOWN, Tracks
from input_pipeline.faces.video_sets import Video
from input_pipeline.media.resizing import resize

# Gives a track, and a fake of it.
Twins = Callable[[Sequence[Face], Filming, Generator], tuple[np.ndarray, np.ndarray]]
# Of thumbnails. It is reached by 95% of FaceForensics++'s fakes, and by under 5% of strangers.
_LEAST_CORRELATION = 0.85


class Bag(NamedTuple):
    tracks: list[np.ndarray]  # each uint8 (T, S, S, 3), or features (T, D)
    track_labels: list[int]
    fake: bool


@dataclass(frozen=True)
class Bags:
    count: int
    make: Callable[[int, Generator], Bag]
    twins: bool = False  # each is a real track and a fake of it


@dataclass(frozen=True)
class Shape:
    size: int
    tracks: int
    frames: int
    segments: bool  # a frame from each part of a track, as TSN takes them, and not a run of frames
    margin: float = MARGIN
    codecs: bool = False

    @property
    def film(self) -> Filming:
        return Filming(self.size, self.margin, self.codecs)

    def choose(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        if len(rows) <= self.frames:
            return rows
        if self.segments:
            return np.array([rng.choice(part) for part in np.array_split(rows, self.frames)])
        return rows[rng.integers(len(rows) - self.frames + 1) :][: self.frames]


def from_videos(videos: Sequence[Video], shape: Shape) -> Bags:
    """A bag for each video, which never lacks a track that is known to be swapped."""

    def make(item: int, rng: Generator) -> Bag:
        found, mirror = videos[item].tracks(), rng.random() < 0.5
        chosen = np.argsort(-np.bincount(found.track), kind="stable")
        if len(chosen) > shape.tracks:  # at random, or a short track in a bag would give a fake away
            chosen = rng.permutation(chosen)
            chosen = chosen[np.argsort(found.labels[chosen] != 1, kind="stable")][: shape.tracks]
        faces = [
            [tightened(found.face(row), shape.margin).pixels for row in shape.choose(found.rows(track), rng)]
            for track in chosen
        ]
        tracks = [
            np.array(
                [resize(cv2.flip(face, 1) if mirror else face, shape.size, shape.size) for face in track]
            )
            for track in faces
        ]
        return Bag(tracks, found.labels[chosen].tolist(), videos[item].fake)

    return Bags(len(videos), make)


def from_real_tracks(tracks: Sequence[tuple[Video, int]], shape: Shape, twins: Twins) -> Bags:
    """Each bag is a real track and its made twin. A photo's face is repeated."""

    def make(item: int, rng: Generator) -> Bag:
        video, track = tracks[item]
        found = video.tracks()
        rows = np.resize(shape.choose(found.rows(track), rng), shape.frames)
        return Bag(list(twins([found.face(row) for row in rows], shape.film, rng)), [0, 1], True)

    return Bags(len(tracks), make, twins=True)


def beside_originals(videos: Iterable[tuple[Video, Tracks]], shape: Shape) -> Bags:
    """Each bag is a swapped track, and the real one that begins most like it, at the same times."""
    tracks: tuple[list[tuple[Video, int]], ...] = [], []
    looks: tuple[list[np.ndarray], ...] = [], []
    for video, found in videos:
        for track in np.flatnonzero(found.labels == video.fake).tolist():
            tracks[video.fake].append((video, track))
            looks[video.fake].append(resize(found.face(found.rows(track)[0]).pixels, 12, 12).ravel())
    if not all(tracks):
        raise UsageError("data.paired needs real faces, and faces that are known to be swapped.")
    originals = pairwise_distances_argmin(np.array(looks[1], np.float32), np.array(looks[0], np.float32))
    strangers = [
        video.name
        for (video, _), look, original in zip(tracks[1], looks[1], originals, strict=True)
        if cv2.matchTemplate(look[None], looks[0][original][None], cv2.TM_CCOEFF_NORMED) < _LEAST_CORRELATION
    ]
    if strangers:
        logging.getLogger("magjax").warning(
            "Swapped faces whose original seems to be missing, so that data.paired puts another person "
            "beside them: %d of %d, such as %s. Add the originals, or give --config.data.paired=false.",
            *(len(strangers), len(originals), strangers[0]),
        )

    def make(item: int, rng: Generator) -> Bag:
        (video, track), (original, its_track) = tracks[1][item], tracks[0][originals[item]]
        fake, real, pairs = video.tracks(), original.tracks(), []
        rows = real.rows(its_track)
        for row in np.resize(shape.choose(fake.rows(track), rng), shape.frames):
            faces = real.face(rows[np.abs(real.times[rows] - fake.times[row]).argmin()]), fake.face(row)
            pairs.append([shape.film.working(tightened(face, shape.margin)) for face in faces])
        return Bag(list(shape.film.twins(pairs, rng)), [0, 1], True)

    return Bags(len(originals), make, twins=True)


def mixed(twins: Bags, shape: Shape) -> Bags:
    """From twins to bags of several people, of whom none or one is blended. Tracks vary in length."""

    def make(item: int, rng: Generator) -> Bag:
        fake, others = bool(rng.random() < 0.5), rng.integers(twins.count, size=rng.integers(shape.tracks))
        labels = [int(fake)] + [0] * len(others)
        tracks = [twins.make(i, rng).tracks[label] for i, label in zip((item, *others), labels, strict=True)]
        return Bag([t[: rng.integers(len(t)) + 1] if rng.random() < 0.3 else t for t in tracks], labels, fake)

    return Bags(twins.count, make)


def encoded(bags: Bags, encode: Callable[[np.ndarray], np.ndarray], count: int) -> Bags:
    """`count` bags go through a frozen encoder once, and stay in memory."""
    made, order = [], np.random.default_rng(0).permutation(bags.count)
    for index in progress(range(count), count, "Encoding faces"):
        bag = bags.make(int(order[index % bags.count]), np.random.default_rng([1, index]))
        made.append(bag._replace(tracks=[encode(track) for track in bag.tracks]))
    return Bags(count, lambda item, _: made[item], bags.twins)


def padded(bags: Bags, shape: Shape) -> Examples:
    """Examples have `faces` (K, T, ...), `seen` (K, T), `track_labels` (K,) and `label`.

    Padding repeats the bag's tracks and loops each, since blank faces would shift the statistics of a batch
    norm, and a clip must show one person.
    """

    def make(item: int, rng: Generator) -> Example:
        bag = bags.make(item, rng)
        looped = np.array([np.resize(track, (shape.frames, *track.shape[1:])) for track in bag.tracks])
        faces = np.resize(looped, (shape.tracks, *looped.shape[1:]))
        seen, labels = np.zeros(faces.shape[:2], bool), np.full(shape.tracks, UNKNOWN, np.float32)
        for index, track in enumerate(bag.tracks):
            seen[index, : len(track)], labels[index] = True, bag.track_labels[index]
        return {
            "faces": faces,
            "seen": seen,
            "track_labels": labels,
            "label": np.asarray(bag.fake, np.float32),
        }

    return Examples(bags.count, make)
