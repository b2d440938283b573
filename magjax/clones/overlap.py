"""Lays a photo over its moved self, pixel by pixel, and finds the region in which the two agree."""

from dataclasses import dataclass

import cv2
import numpy as np

from magjax.clones.keypoints import NEAREST, Candidate

_WINDOW = 7  # pixels, of the square in which the two are compared
_AGREE = 0.7  # the correlation from which a pixel belongs to the region
_NOISE = 0.1  # the energy that rounding and compression leave in `detail`
_MARGIN = 32  # pixels round the region that are looked at
_PATTERN = 0.3  # a region that shares more with its own image is a pattern: a paste would hide that part
_SAMPLES = 1500  # pixels by which the motion is refined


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
    # Samples a pixel, or a larger copy aliases.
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
