"""SIFT points, and the search for the pictures that share some with a query.

Positions and sizes are in units of a picture's longest side, so they hold at every resolution. A transform is
a 3×3 matrix that takes such positions from the archive's picture to the query.
"""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import faiss
import numpy as np

from input_pipeline.media.pixels import at_most

# A rotation, an inverted multi-index and a product quantiser. `benchmarks.originals vocabulary` makes it.
VOCABULARY = Path(__file__).parents[1] / "shipped/vocabulary.faiss"
# How many points are kept, and at how many pixels they are found.
STORED, QUERIED = (500, 160_000), (900, 250_000)
_RECORD = np.dtype([("place", "<f2", 4), ("code", "u1", 18)])
_CELLS = 6  # The longest side has this many cells, which share the points, so that no part gets them all.
_PROBES, _MOST_CODES = 16, 6000  # The search for one point reads this many lists and codes.
_NEIGHBOURS = 12  # Each point has this many votes.
_FAR = 0.25  # Descriptors at this squared distance or more have nothing in common.
_SHORTLIST = 30
_RATIO = 0.9  # A pair counts if its distance is under this share of the second nearest descriptor's.
_FEWEST_INLIERS = 6
_TOLERANCE = 0.008


class Points(NamedTuple):
    """A picture's SIFT points."""

    places: np.ndarray  # (N, 4): x, y, size, and the angle in radians
    descriptors: np.ndarray  # (N, 128) RootSIFT

    def mirrored(self) -> "Points":
        """Returns the points that the picture would have with x negated."""
        histograms = self.descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)]
        return Points(self.places * [-1, 1, 1, -1] + [0, 0, 0, np.pi], histograms.reshape(-1, 128))


class Candidate(NamedTuple):
    """A picture with points that one transform takes to the query's."""

    inliers: int
    number: int  # its place among the pictures of the `PointIndex`
    transform: np.ndarray


def find_points(pixels: np.ndarray, count: int, area: int) -> Points:
    """Returns up to `count` points of uint8 (H, W, 3), spread over the picture."""
    height, width = pixels.shape[:2]
    side = max(height, width) * np.sqrt(area / (height * width))
    grey = at_most(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), int(side))
    sift = cv2.SIFT.create(contrastThreshold=0.015, enable_precise_upscale=True)
    found = sift.detect(grey)
    if not found:
        return Points(np.zeros((0, 4)), np.zeros((0, 128), np.float32))
    # Large points survive shrinking and compression.
    found = sorted(found, key=lambda point: -point.response * point.size**0.5)
    places = np.array([(*point.pt, point.size, np.radians(point.angle)) for point in found])
    places[:, :3] = (places[:, :3] + np.array([0.5, 0.5, 0])) / max(grey.shape)
    cells = (places[:, :2] * _CELLS).astype(int) @ [_CELLS, 1]
    rank_in_cell = (cells[:, None] == np.arange(_CELLS**2)).cumsum(0)[np.arange(len(found)), cells]
    kept = np.argsort(rank_in_cell * (np.arange(len(found)) + count), kind="stable")[:count]
    descriptors = sift.compute(grey, [found[index] for index in kept])[1]
    return Points(places[kept], np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1)))


def _empty_index() -> Any:
    return faiss.deserialize_index(np.fromfile(VOCABULARY, np.uint8))


_codec = functools.cache(_empty_index)


def pack(points: Points) -> bytes:
    """Returns the points as they are stored, in 26 bytes each."""
    records = np.empty(len(points.places), _RECORD)
    records["place"], records["code"] = points.places, _codec().sa_encode(points.descriptors)
    return records.tobytes()


class PointIndex:
    """The packed points of many pictures, in memory."""

    def __init__(self, packed: Sequence[bytes]) -> None:
        self._pictures = [np.frombuffer(each, _RECORD) for each in packed]
        self._index = _empty_index()
        self._lists = faiss.extract_index_ivf(self._index)
        self._lists.nprobe, self._lists.max_codes = _PROBES, _MOST_CODES
        for number, records in enumerate(self._pictures):
            self._lists.add_sa_codes(np.ascontiguousarray(records["code"]), np.full(len(records), number))

    def candidates(self, query: Points) -> Iterator[Candidate]:
        """Yields the pictures that may show what the query does, mirrored or not."""
        if len(query.places) < _FEWEST_INLIERS:
            return
        for sign, points in (1, query), (-1, query.mirrored()):
            points = points._replace(descriptors=self._index.chain.at(0).apply(points.descriptors))
            for number in self._shortlist(points):
                records = self._pictures[number]
                if len(records) >= _FEWEST_INLIERS:
                    descriptors = self._lists.sa_decode(np.ascontiguousarray(records["code"]))
                    inliers, transform = _fit(points, Points(records["place"].astype(float), descriptors))
                    if inliers >= _FEWEST_INLIERS:
                        yield Candidate(inliers, number, np.diag([sign, 1, 1]) @ transform)

    def _shortlist(self, points: Points) -> Sequence[int]:
        """Lets each point vote for its neighbours' pictures, by how much nearer they are than the last."""
        if len(self._pictures) <= _SHORTLIST:
            return range(len(self._pictures))
        distances, numbers = self._lists.search(points.descriptors, _NEIGHBOURS)
        weights = (distances[:, -1:].clip(max=_FAR) - distances.clip(max=_FAR)) ** 2
        repeated = np.tril(numbers[:, :, None] == numbers[:, None, :], -1).any(2)
        counted = (numbers >= 0) & ~repeated
        # The small share for being a neighbour at all finds a picture of which there are very many copies.
        votes = np.bincount(numbers[counted], weights[counted] + 1e-4)
        return np.argsort(-votes, kind="stable")[:_SHORTLIST].tolist()


def _fit(query: Points, stored: Points) -> tuple[int, np.ndarray]:
    """Finds the affine transform that most pairs of like points agree on. Returns their count, and it."""
    distances = stored.descriptors @ (-2 * query.descriptors.T)  # three times as fast as `faiss.knn`
    distances += (query.descriptors**2).sum(1)
    nearest, norms = (np.arange(len(distances)), distances.argmin(1)), (stored.descriptors**2).sum(1)
    least, distances[nearest] = distances[nearest], np.inf
    distinct = least + norms < _RATIO**2 * (distances.min(1) + norms)
    source, target = stored.places[distinct], query.places[nearest[1][distinct]]
    # Each pair's sizes and angles propose a similarity, here as a complex factor. The best supported one
    # leaves RANSAC so few wrong pairs that it finds even a small object.
    factors = target[:, 2] / source[:, 2] * np.exp(1j * (target[:, 3] - source[:, 3]))
    start, end = source[:, :2] @ [1, 1j], target[:, :2] @ [1, 1j]
    expected = factors[:, None] * (start - start[:, None])
    supports = np.abs(end - end[:, None] - expected) < 0.3 * np.abs(expected) + _TOLERANCE
    supports &= np.abs(factors / factors[:, None] - 1) < 0.4
    if supports.sum(1).max(initial=0) < _FEWEST_INLIERS:
        return 0, np.eye(3)
    pairs = [each[supports[supports.sum(1).argmax()], :2].astype(np.float32) for each in (source, target)]
    affine, inliers = cv2.estimateAffine2D(pairs[0], pairs[1], ransacReprojThreshold=_TOLERANCE, maxIters=300)
    if affine is None or np.linalg.det(affine[:, :2]) <= 0 or np.linalg.cond(affine[:, :2]) > 2.5:
        return 0, np.eye(3)
    # SIFT often gives one place several angles.
    places = (len(np.unique((each[inliers[:, 0] > 0] / _TOLERANCE).round(), axis=0)) for each in pairs)
    return min(places), np.vstack([affine, [0, 0, 1]])
