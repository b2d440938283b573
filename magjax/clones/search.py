"""Searches a photo for regions that repeat, in two steps.

`candidates` matches SIFT keypoints, and groups the matches by the motion between them. `grow_overlap` then
lays the photo over its moved self, pixel by pixel, and finds the region in which the two agree.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

NEAREST = 10  # What matches itself fewer pixels away than this is a line or a blur.
_KEYPOINTS, _MATCHES, _CANDIDATES = 4000, 1000, 16  # These limits bound time and memory on a pattern.
_COPIES = 3  # A keypoint with more copies than this is part of a pattern.
_RATIO = 0.75  # A match's distance must be under this share of that of the first neighbour that is no copy.
_LARGEST_SCALE = 3.0
_BLOCK = 128  # This many keypoints are compared with all others at a time.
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
    # SIFT's threads change the order of its keypoints, and it exceeds its limit if there are ties.
    kept = np.lexsort((angle, size, x, y))[:_KEYPOINTS]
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
    """Groups the matches by motion. Each proposes its own, so that no random sample is needed."""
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
        free[group] = free[group ^ 1] = False  # Match n ^ 1 is match n in the other direction.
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


# The second step grows a region from each candidate.

_WINDOW = 7  # The photo and its moved self are compared in squares of this side.
_AGREE = 0.7  # A pixel belongs to the region if its square's correlation is over this.
_NOISE = 0.1  # This is the energy that rounding and compression leave in `detail`.
_MARGIN = 32  # At least this many pixels round the region are looked at.
_PATTERN = 0.3  # A region that shares more with its own image is a pattern: a paste would hide that part.
_SAMPLES = 1500  # The motion is refined on about this many pixels.


@dataclass(frozen=True)
class Overlap:
    """A region of a photo that agrees with the place that an affine motion takes it to."""

    motion: np.ndarray  # (2, 3), from the photo's x and y
    corner: np.ndarray  # x and y in the photo of the arrays' first pixel
    here: np.ndarray  # float32 (h, w): a part of the photo
    there: np.ndarray  # what the motion leads to from it
    valid: np.ndarray  # bool (h, w): where that is another place in the photo
    region: np.ndarray  # bool (h, w): where the two agree

    def points(self) -> np.ndarray:
        """Returns (N, 2): the x and y in the photo of the region's pixels, or of an even sample of many."""
        found = cv2.findNonZero(self.region.view(np.uint8)).reshape(-1, 2)
        return found[:: len(found) // 20_000 + 1] + self.corner

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Applies the motion to (..., 2) points."""
        return points @ self.motion[:, :2].T + self.motion[:, 2]

    def shared(self) -> float:
        """Returns the share of the region that the motion leads back into it."""
        ends = np.rint(self.moved(self.points()) - self.corner).astype(int)
        x, y = ends[((ends >= 0) & (ends < self.region.shape[::-1])).all(1)].T
        return float(self.region[y, x].sum() / len(ends))


def detail(grey: np.ndarray) -> np.ndarray:
    """Removes shading, which honest look-alikes share, and the finest grain, which resampling changes."""
    return cv2.GaussianBlur(grey, (5, 5), 0.7) - cv2.GaussianBlur(grey, (9, 9), 1.6)


def _local(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (_WINDOW, _WINDOW))


def _correlation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return _local(one * other) / np.sqrt((_local(one * one) + _NOISE) * (_local(other * other) + _NOISE))


def grow_overlap(grey: np.ndarray, candidate: Candidate) -> Overlap | None:
    """Grows a region from the keypoints in float32 (H, W), and refines the motion as it does."""
    motion, seeds = candidate.motion, np.rint(candidate.points).astype(int)
    around = np.mgrid[-6:7, -6:7].reshape(2, -1).T
    points, area = (seeds[:, None] + around).reshape(-1, 2).clip(0, np.array(grey.shape[::-1]) - 1), 0
    if not _plausible(motion):
        return None
    for _ in range(5):
        margin = _MARGIN + np.ptp(points, axis=0) // 4
        corner, far = (points.min(0) - margin).clip(0), np.minimum(points.max(0) + margin, grey.shape[::-1])
        here = grey[corner[1] : far[1], corner[0] : far[0]]
        fine = detail(here)
        there = _warp(grey, motion, corner, here.shape)
        samples = points[:: len(points) // _SAMPLES + 1] - corner
        motion = motion @ _correction(fine, detail(there), samples, corner)
        if not _plausible(motion):
            return None
        there = _warp(grey, motion, corner, here.shape)
        valid = _valid_pixels(motion, corner, here.shape, grey.shape, seeds[0])
        region = _components_with(valid & (_correlation(fine, detail(there)) > _AGREE), points - corner)
        before, area = area, int(region.sum())
        if area < 2 * _WINDOW**2:
            return None
        found = Overlap(motion, corner, here, there, valid, region)
        if found.shared() > _PATTERN:
            return None
        points = found.points()
        if area < 1.1 * before:
            break
    return found


def _plausible(motion: np.ndarray) -> bool:
    most, least = np.linalg.svd(motion[:, :2], compute_uv=False)
    return bool(least > 0.6 and most < 4 and most < 1.6 * least)


def _warp(grey: np.ndarray, motion: np.ndarray, corner: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    shifted = np.c_[motion[:, :2], motion @ [*corner, 1]]
    # A larger copy needs several samples for each pixel, or it would alias.
    fine = round(np.sqrt(abs(np.linalg.det(motion[:, :2]))) + 0.1)
    shifted = shifted @ np.array([[1, 0, (1 - fine) / 2], [0, 1, (1 - fine) / 2], [0, 0, fine]]) / fine
    size, flags = (fine * shape[1], fine * shape[0]), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    there = cv2.warpAffine(grey, shifted, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(there, shape[::-1], interpolation=cv2.INTER_AREA)


def _correction(here: np.ndarray, there: np.ndarray, points: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """Returns the (3, 3) map that lays `there` on `here`, by robust Gauss-Newton steps (Lucas-Kanade)."""
    gradients = [cv2.Sobel(there, -1, *order, ksize=1) / 2 for order in ((1, 0), (0, 1))]
    planes = cv2.merge([there, *gradients])
    centre = points.mean(0)
    basis = np.c_[points - centre, np.ones(len(points))]
    wanted, change = here[points[:, 1], points[:, 0]].astype(float), np.zeros((2, 3))
    for _ in range(3):
        at = (points + basis @ change.T).astype(np.float32)[None]
        value, dx, dy = cv2.remap(planes, at, None, cv2.INTER_LINEAR)[0].T
        error = wanted * np.sqrt((value @ value + 1) / (wanted @ wanted + 1)) - value
        slopes = np.hstack([dx[:, None] * basis, dy[:, None] * basis])
        weighted = slopes.T / (error**2 + 2 * abs(error).mean() ** 2 + _NOISE)
        step = np.linalg.solve(weighted @ slopes + np.diag([100, 100, 1] * 2), weighted @ error)
        change += step.reshape(2, 3)
    change[:, 2] -= change[:, :2] @ (centre + corner)
    return np.eye(3) + np.r_[change, [[0, 0, 0]]]


def _valid_pixels(
    motion: np.ndarray, corner: np.ndarray, shape: tuple[int, ...], photo: tuple[int, ...], seed: np.ndarray
) -> np.ndarray:
    """Marks the pixels that the motion takes elsewhere in the photo, in about the seed's direction."""
    x = np.arange(shape[1], dtype=np.float32) + int(corner[0])
    y = np.arange(shape[0], dtype=np.float32)[:, None] + int(corner[1])
    u, v = (a * x + (b * y + c) for a, b, c in motion.tolist())
    inside = (u >= 0) & (u <= photo[1] - 1) & (v >= 0) & (v <= photo[0] - 1)
    way = motion @ [*seed, 1] - seed
    across, down = (way / max(np.hypot(*way), 1e-6)).tolist()
    return inside & ((u - x) * across + (v - y) * down > NEAREST / 2)


def _components_with(agree: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the parts of `agree`, less its specks and threads, in which some of the points lie."""
    solid = cv2.morphologyEx(agree.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    count, labels = cv2.connectedComponents(solid)
    held = np.bincount(labels[points[:, 1], points[:, 0]], minlength=count) > 0
    held[0] = False
    return held[np.asarray(labels, np.int32)]
