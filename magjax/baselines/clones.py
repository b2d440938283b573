"""Regions that were copied within a photo: moved, turned, scaled or mirrored."""

import math

import cv2
import numpy as np
from scipy.special import expit

from input_pipeline.media.resizing import resize
from magjax.baselines._blocks import no_evidence
from magjax.baselines._evidence import evidence
from magjax.baselines._matches import candidates
from magjax.baselines._overlap import Overlap, detail, overlap
from magjax.detection.interface import METHODS, Box, Detection, Method, Pair

_SEARCHED, _COMPARED = 500_000, 2_000_000  # pixels at most, for keypoints and for the dense comparison
_THUMBNAIL = 40_000  # pixels; a smaller picture has more keypoints at twice its size
_SHORTEST, _LONGEST = 16, 16_000  # sides; OpenCV's warps count in 16 bits
_FAINTEST = 0.1  # the score from which a region is on the map
_GAP = 15  # pixels of a copy that may be too smooth to correlate


@METHODS.register("clones", lambda function: Method("clones", function, trims=True))
def clones(pixels: np.ndarray) -> Detection:
    """Both regions of a pair are marked with its score. `pairs` has those over 0.5, the surest first."""
    height, width = pixels.shape[:2]
    scale = min(math.sqrt(_COMPARED / (height * width)), _LONGEST / max(height, width), 1)
    shape = round(height * scale), round(width * scale)
    if min(shape) < _SHORTEST:
        return Detection(no_evidence(pixels), 0.0)
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), *shape)
    levels = grey.astype(np.float32)
    fine, found, best = detail(levels), [], 0.0
    zoom = 2 if grey.size < _THUMBNAIL else min(math.sqrt(_SEARCHED / grey.size), 1)
    for candidate in candidates(grey, zoom):
        if agreed := overlap(levels, candidate):
            score = float(expit(2 * evidence(agreed, fine)))
            best = max(best, score)
            if score > _FAINTEST:
                found.append((score, _outlines(agreed)))

    map = np.zeros(shape, np.float32)
    pairs: list[Pair] = []
    for score, outlines in sorted(found, key=lambda each: -each[0]):
        one, other = (cv2.fillPoly(np.zeros(shape, np.uint8), each, (1,)).view(bool) for each in outlines)
        # A clone may be found twice, and two copies of one source match each other too.
        if score > 0.5 and min((map[one] > 0.5).mean(), (map[other] > 0.5).mean()) < 0.5:
            pairs.append((_box(one, height, width), _box(other, height, width)))
        np.maximum(map, score, out=map, where=one | other)
    return Detection(
        cv2.resize(map, (width, height), interpolation=cv2.INTER_NEAREST_EXACT), best, tuple(pairs)
    )


def _with_smooth_parts(agreed: Overlap) -> np.ndarray:
    """Adds what lies between the region's parts, and differs from its image as little as they do."""
    region, difference = agreed.region, agreed.here - agreed.there
    difference = cv2.blur(abs(difference - np.median(difference[region])), (5, 5))
    hull = np.zeros(region.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(region.view(np.uint8))), (1,))
    return region | (hull > 0) & agreed.valid & (difference < max(np.quantile(difference[region], 0.75), 1.5))


def _outlines(agreed: Overlap) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The two regions as polygons, without holes and stray specks."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_GAP, _GAP))
    closed = cv2.morphologyEx(np.pad(_with_smooth_parts(agreed), _GAP).view(np.uint8), cv2.MORPH_CLOSE, disc)
    parts = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    least = max(cv2.contourArea(part) for part in parts) / 10
    here = [part.reshape(-1, 2) + agreed.corner - _GAP for part in parts if cv2.contourArea(part) >= least]
    there = [np.rint(agreed.moved(part)).astype(np.int32) for part in here]
    return [part.astype(np.int32) for part in here], there


def _box(region: np.ndarray, height: int, width: int) -> Box:
    """In a picture of this size."""
    (x, y, across, down), (rows, columns) = cv2.boundingRect(region.view(np.uint8)), region.shape
    right, bottom = math.ceil((x + across) * width / columns), math.ceil((y + down) * height / rows)
    return x * width // columns, y * height // rows, right, bottom
