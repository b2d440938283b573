"""Proposes where a photo repeats itself: like SIFT keypoints, grouped by the motion between them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

NEAREST = 10  # pixels; what matches itself at less is a line or a blur
_KEYPOINTS, _MATCHES, _CANDIDATES = 4000, 1000, 16  # at most, which bounds time and memory on a pattern
_COPIES = 3  # of one keypoint; what has more is a pattern
_RATIO = 0.75  # of a match's distance to that of the first neighbour that is no copy
_LARGEST_SCALE = 3.0
_BLOCK = 128  # keypoints compared with all others at a time
# A mirror flips a descriptor's rows of cells and reverses its directions, which saves a second SIFT.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True)
class Candidate:
    """A group of matches that one affine motion explains."""

    motion: np.ndarray  # (2, 3), affine, from x and y in the smaller region to the larger
    points: np.ndarray  # (N, 2): the matched keypoints of the smaller region


def candidates(grey: np.ndarray, zoom: float) -> list[Candidate]:
    """Returns the candidates in uint8 (H, W), best supported first. Keypoints are sought at scale `zoom`."""
    start, end, turn, mirrored = _matches(*_keypoints(grey, zoom))
    return _group_matches(start, end, turn, mirrored, zoom)


def _smooth(values: np.ndarray) -> np.ndarray:
    return cv2.blur(cv2.blur(values, (17, 17)), (17, 17))


def _equalise_contrast(grey: np.ndarray) -> np.ndarray:
    """Raises faint texture, or the keypoints would all go to bold edges and none to grass or cloud."""
    relief = grey - _smooth(grey.astype(np.float32))
    contrast = _smooth(abs(relief))
    return (128 + 40 * relief / (contrast + 4)).clip(0, 255).astype(np.uint8)


def _keypoints(grey: np.ndarray, zoom: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns positions as x + iy, frames as size × exp(i × angle), and (N, 128) RootSIFT descriptors."""
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    seen = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=interpolation)
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.03, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(_equalise_contrast(seen), None)
    if not found:
        return np.zeros(0, complex), np.zeros(0, complex), np.zeros((0, 128), np.float32)
    x, y, size, angle = np.array([(*point.pt, point.size, point.angle) for point in found]).T
    kept = np.lexsort((angle, size, x, y))[:_KEYPOINTS]  # threads change the order, and ties pass the limit
    # Whole numbers make the products exact, in whatever order they are summed.
    roots = np.rint(512 * np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1)))
    places = (x + 1j * y + 0.5 + 0.5j) / zoom - 0.5 - 0.5j
    return places[kept], (size * np.exp(1j * np.radians(angle)))[kept], roots[kept]


def _matches(places: np.ndarray, frames: np.ndarray, descriptors: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns each match's start, end, turn and whether it is mirrored, both ways, most distinctive first.

    Near its start, a match moves z to end + turn × (z - start), with the conjugate of that if it is mirrored.
    """
    count = len(places)
    # With a descriptor's even and odd parts under the mirror, the better of its two products is one sum.
    half = np.flatnonzero(np.arange(128) < _MIRRORED)
    even, odd = (descriptors[:, half] + sign * descriptors[:, _MIRRORED[half]] for sign in (1, -1))
    tree, nearest = KDTree(_xy(places)), np.zeros((count, _COPIES + 1), int)
    for first in range(0, count, _BLOCK):
        block = slice(first, first + _BLOCK)
        alike = abs(odd[block] @ odd.T)
        alike += even[block] @ even.T
        close = KDTree(tree.data[block]).sparse_distance_matrix(tree, NEAREST, output_type="ndarray")
        alike[close["i"], close["j"]] = 0
        for rank in range(_COPIES + 1):
            nearest[block, rank] = alike.argmax(1)
            alike[np.arange(len(alike)), nearest[block, rank]] = 0
    signs = np.where(np.einsum("nd,nkd->nk", odd, odd[nearest]) < 0, np.float32(-1), np.float32(1))
    apart = (even[:, None] - even[nearest]) ** 2 + (odd[:, None] - signs[..., None] * odd[nearest]) ** 2
    distances = np.sqrt(apart.sum(2)) + 1
    ratios = distances[:, :-1] / distances[:, -1:]
    one, ranks = np.unravel_index(np.argsort(ratios, axis=None, kind="stable"), ratios.shape)
    other, mirrored = nearest[one, ranks], signs[one, ranks] < 0
    log_scales = np.log(abs(frames[other] / frames[one]))
    good = (ratios[one, ranks] < _RATIO) & (abs(log_scales) < np.log(_LARGEST_SCALE))
    found = np.c_[np.minimum(one, other), np.maximum(one, other), mirrored][good]
    found = found[np.sort(np.unique(found, axis=0, return_index=True)[1])[:_MATCHES]]
    one, other, mirrored = np.stack([found, found[:, [1, 0, 2]]], 1).reshape(-1, 3).T
    turns = frames[other] / np.where(mirrored, frames[one].conj(), frames[one])
    return places[one], places[other], turns, mirrored.astype(bool)


def _group_matches(
    start: np.ndarray, end: np.ndarray, turn: np.ndarray, mirrored: np.ndarray, zoom: float
) -> list[Candidate]:
    """Every match proposes its own motion, so that no random sample is needed."""
    seen = np.where(mirrored, start.conj(), start)
    tree = KDTree(np.c_[start.real, start.imag, end.real, end.imag, 1e6 * mirrored])
    i, j = tree.query_pairs(100 / zoom, output_type="ndarray").T
    moved, mean = end[j] - end[i], (turn[i] + turn[j]) / 2
    same_shift = abs(moved - mean * (seen[j] - seen[i])) < 2 / zoom + 0.2 * abs(moved)
    agree = same_shift & (abs(turn[j] / turn[i] - 1) < 0.4)
    i, j = np.r_[i[agree], j[agree]], np.r_[j[agree], i[agree]]
    free = np.ones(len(start), bool)
    found: list[Candidate] = []
    while free.any() and len(found) < _CANDIDATES:
        votes = np.bincount(i[free[i] & free[j] & (abs(start[i] - start[j]) > 2)], minlength=len(start))
        seed = np.where(free, votes, -1).argmax()
        group = np.r_[seed, j[(i == seed) & free[j]]]
        motion = _fit_affine(start[group], end[group], turn[seed], mirrored[seed])
        miss = np.hypot(*(_xy(start) @ motion[:, :2].T + motion[:, 2] - _xy(end)).T)
        linked = (mirrored == mirrored[seed]) & (abs(turn / turn[seed] - 1) < 0.4) & free & (miss < 3 / zoom)
        group = np.union1d(np.flatnonzero(linked), [seed])
        free[group] = free[group ^ 1] = False  # also the matches' other direction
        # A mirror or a half turn can be its own inverse: keep each match on the seed's side.
        if np.isin(group ^ 1, group).any():
            group = group[abs(start[group] - start[seed]) <= abs(end[group] - start[seed])]
        points = start[group]
        if abs(np.linalg.det(motion[:, :2])) < 1:
            motion, points = cv2.invertAffineTransform(motion), end[group]
        found.append(Candidate(motion, _xy(points)))
    return found


def _xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], 1)


def _fit_affine(start: np.ndarray, end: np.ndarray, turn: complex, mirrored: bool) -> np.ndarray:
    """Returns the affine map through the matches. Where they are few or in a line, it keeps to `turn`."""
    sign = -1 if mirrored else 1
    prior = np.array([[turn.real, -sign * turn.imag], [turn.imag, sign * turn.real]])
    source, target = _xy(start), _xy(end)
    weights = np.ones(len(start))
    for _ in range(4):
        here, there = (np.average(each, 0, weights) for each in (source, target))
        spread = weights * (source - here).T
        linear = np.linalg.solve(
            spread @ (source - here) + 30 * np.eye(2), spread @ (target - there) + 30 * prior.T
        ).T
        weights = 1 / (1 + (((source - here) @ linear.T + there - target) ** 2).sum(1))
    return np.c_[linear, there - linear @ here]
