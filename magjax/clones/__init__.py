"""The method `clones`, which finds regions copied within a photo: moved, turned, scaled or mirrored.

`search.py` finds pairs of regions that agree. This module weighs whether such a pair is a copy and its
source, or an honest repeat. Each test gives a term on a logarithmic scale, and their constants were set on
synthetic copy-moves and on untouched training photos.
"""

import math

import cv2
import numpy as np
from scipy.special import expit

from input_pipeline.media.pixels import resize
from magjax.clones.search import NEAREST, Overlap, candidates, detail, grow_overlap
from magjax.methods import METHODS, Box, Detection, Method, Pair

_SEARCHED, _COMPARED = 500_000, 2_000_000  # Keypoints and the dense comparison use at most so many pixels.
_THUMBNAIL = 40_000  # A picture with fewer pixels gives more keypoints at twice its size.
_SHORTEST, _LONGEST = 16, 16_000  # These limit a picture's sides. OpenCV's warps count in 16 bits.
_FAINTEST = 0.1  # A region is on the map if its score is over this.
_GAP = 15  # Gaps this wide are closed, since a part of a copy may be too smooth to correlate.
_THRESHOLD = -0.25  # Just under one untouched training photo in a hundred passes this.
_FAINT = -1.1  # Evidence under this is not worth a search of the whole photo.
_HOPELESS = -3.0  # If the cheap terms add up to less, uniqueness cannot make up for it.
_TILES = 9
_MOST_COPIES = 8  # A tile that is found more often is part of a pattern.
_ECHO = 0.35  # At this correlation, a watermark is still seen over another part of the photo.


@METHODS.register("clones", lambda function: Method("clones", function, trims=True))
def clones(pixels: np.ndarray) -> Detection:
    """Marks both regions of each pair with its score. `pairs` has those over 0.5, the surest first."""
    height, width = pixels.shape[:2]
    scale = min(math.sqrt(_COMPARED / (height * width)), _LONGEST / max(height, width), 1)
    shape = round(height * scale), round(width * scale)
    if min(shape) < _SHORTEST:
        return Detection(np.zeros((height, width), np.float32), 0.0)
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), *shape)
    levels = grey.astype(np.float32)
    fine = detail(levels)
    found, best = [], 0.0
    zoom = 2 if grey.size < _THUMBNAIL else min(math.sqrt(_SEARCHED / grey.size), 1)
    for candidate in candidates(grey, zoom):
        if agreed := grow_overlap(levels, candidate):
            score = float(expit(2 * _evidence(agreed, fine)))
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
    map = cv2.resize(map, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return Detection(map, best, tuple(pairs))


def _with_smooth_parts(agreed: Overlap) -> np.ndarray:
    """Adds what lies between the region's parts, and differs from its image as little as they do."""
    region, difference = agreed.region, agreed.here - agreed.there
    difference = cv2.blur(abs(difference - np.median(difference[region])), (5, 5))
    hull = np.zeros(region.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(region.view(np.uint8))), (1,))
    return region | (hull > 0) & agreed.valid & (difference < max(np.quantile(difference[region], 0.75), 1.5))


def _outlines(agreed: Overlap) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the two regions as polygons, without holes and stray specks."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_GAP, _GAP))
    closed = cv2.morphologyEx(np.pad(_with_smooth_parts(agreed), _GAP).view(np.uint8), cv2.MORPH_CLOSE, disc)
    parts = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    least = max(cv2.contourArea(part) for part in parts) / 10
    here = [part.reshape(-1, 2) + agreed.corner - _GAP for part in parts if cv2.contourArea(part) >= least]
    there = [np.rint(agreed.moved(part)).astype(np.int32) for part in here]
    return [part.astype(np.int32) for part in here], there


def _box(region: np.ndarray, height: int, width: int) -> Box:
    """Returns the region's bounding box, scaled to a picture of this size."""
    (x, y, across, down), (rows, columns) = cv2.boundingRect(region.view(np.uint8)), region.shape
    right, bottom = math.ceil((x + across) * width / columns), math.ceil((y + down) * height / rows)
    return x * width // columns, y * height // rows, right, bottom


def _evidence(overlap: Overlap, fine: np.ndarray) -> float:
    """Returns the sum of the terms, which is over 0 for a clone. `fine` is the whole photo's `detail`."""
    region = np.pad(overlap.region, 1).view(np.uint8)
    depth = cv2.distanceTransform(region, cv2.DIST_L2, 3)[1:-1, 1:-1]
    total = _size(depth, fine.size) - _perspective(overlap) - _lettering(overlap) - _continuation(overlap)
    if total < _HOPELESS:
        return -np.inf
    margin, tile, match = _uniqueness(overlap, depth, fine)
    total += 1.5 * np.log(max(margin, 1e-3)) - _THRESHOLD
    if total <= _FAINT:
        return float(total)
    if _count_copies(tile, match, fine) > _MOST_COPIES:
        return -np.inf
    return float(total - _tiling(overlap, fine))


def _size(depth: np.ndarray, pixels: int) -> float:
    """Edges and small details agree by chance, and more so in a large photo; a solid patch does not."""
    usual = 10 * max(pixels / 200_000, 1) ** 0.25
    return float(np.log(min(depth.max() / usual, 3)))


def _perspective(overlap: Overlap) -> float:
    """An editor keeps a copy's shape exactly, where a camera sees two like things at different angles."""
    most, least = np.linalg.svd(overlap.motion[:, :2], compute_uv=False)
    return float(0.75 * np.log1p(min(most / least - 1, 0.08) / 0.01))


def _lettering(overlap: Overlap) -> float:
    """Print has two tones with little between them, and the same contrast in every letter."""
    square = np.ones((9, 9), np.uint8)
    value, light, dark = (
        plane[overlap.region]
        for plane in (overlap.here, cv2.dilate(overlap.here, square), cv2.erode(overlap.here, square))
    )
    contrast = light - dark + 1
    between = np.mean(np.minimum(light - value, value - dark) / contrast)  # An even slope gives 0.25.
    low, middle, high = np.quantile(contrast, [0.25, 0.5, 0.75])
    return float(15 * max(0.25 - between, 0) - np.log(np.clip((high - low) / middle / 0.2, 0.1, 1)))


def _continuation(overlap: Overlap) -> float:
    """A row of like things runs on into its own image, and a symmetric thing reaches its mirror's axis."""
    points = overlap.points()
    moves = overlap.moved(points) - points
    symmetric = np.linalg.det(overlap.motion[:, :2]) < 0 and np.hypot(*moves.T).min() < NEAREST
    return 6 * overlap.shared() + 2 * bool(symmetric)


def _uniqueness(overlap: Overlap, depth: np.ndarray, fine: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Returns how much better tiles of the region match the copy than anything near them, in Fisher's z.

    A piece of a fence, a line or a smooth slope matches its neighbours about as well. Also gives the most
    distinctive tile, and its correlation with the copy.
    """
    half = int(min(np.clip(np.sqrt(overlap.region.sum()) / 6, 6, 16), max(depth.max() - 1, 2)))
    centres = np.argwhere(depth[half:-half, half:-half] > 0.7 * half)[:, ::-1] + half
    if not len(centres):
        return 0.0, fine[:1, :1], 0.0
    there, reach, margins, tiles = detail(overlap.there), 4 * half + 20, [], []
    for centre in centres[np.linspace(0, len(centres) - 1, _TILES).astype(int)]:
        place = centre + overlap.corner
        tile = _around(fine, place, half)
        copy = _correlate(_around(there, centre, half), tile).item()
        rivals = _correlate(_around(fine, place, reach), tile)
        for known in place, overlap.moved(place):
            x, y = np.rint(known - half - (place - reach).clip(0)).astype(int).tolist()
            cv2.circle(rivals, (x, y), 3, (0,), -1)
        margins.append(np.subtract(*np.arctanh(np.clip([copy, rivals.max()], 0, 0.995))))
        tiles.append((tile, copy))
    margin = np.quantile(margins, 0.75)  # Some tiles of a true copy are plain.
    return float(margin), *tiles[np.argmax(margins)]


def _tiling(overlap: Overlap, fine: np.ndarray) -> float:
    """A tiled watermark is print that shows on a wide grid all over the photo, if only faintly on texture."""
    backdrops_differ = abs(cv2.blur(overlap.here - overlap.there, (9, 9))[overlap.region]).mean() > 5
    if not backdrops_differ or _lettering(overlap) < 0.25:  # A copy brings its backdrop along.
        return 0.0
    even = fine / np.sqrt(cv2.blur(fine * fine, (7, 7)) + 1)
    x, y, width, height = cv2.boundingRect(overlap.region.view(np.uint8))
    left, top = overlap.corner + np.array([x, y])
    mark = even[top : top + height, left : left + width] * overlap.region[y : y + height, x : x + width]
    padded = np.pad(even, [(height // 2,) * 2, (width // 2,) * 2])  # The photo's border cuts some tiles off.
    match = cv2.matchTemplate(padded, mark, cv2.TM_CCORR) / np.vdot(mark, mark)
    is_peak = (match > _ECHO) & (match == cv2.dilate(match, np.ones((25, 25), np.uint8)))
    places = np.argwhere(is_peak)[np.argsort(-match[is_peak])[:12]]
    if len(places) < 4 or (np.ptp(places, axis=0) / fine.shape).max() < 0.5:
        return 0.0
    steps = (places[:, None] - places)[~np.eye(len(places), dtype=bool)]
    spacing = np.median(np.hypot(*steps.T).reshape(len(places), -1).min(1))
    is_regular = (abs(steps[:, None] - steps).max(2) <= 2).sum(1).max() > 1  # Some step occurs twice.
    return 2.0 if is_regular and spacing > 0.08 * max(fine.shape) else 0.0


def _count_copies(tile: np.ndarray, match: float, fine: np.ndarray) -> int:
    """Counts the places in the whole photo that a tile matches about as well."""
    # Above 0.95, matches differ mostly in how they lie on the JPEG grid.
    as_well = _correlate(fine, tile) > np.tanh(np.arctanh(min(match, 0.95)) - 0.3)
    return cv2.connectedComponents(as_well.view(np.uint8))[0] - 1


def _correlate(plane: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """Returns the correlation at each place. OpenCV's own divides by rounding error where all is flat."""
    products = cv2.matchTemplate(plane, tile, cv2.TM_CCORR)
    energy = cv2.boxFilter(plane * plane, -1, tile.shape, anchor=(0, 0), normalize=False)
    return products / np.sqrt((energy[: len(products), : products.shape[1]] + 1) * (np.vdot(tile, tile) + 1))


def _around(plane: np.ndarray, centre: np.ndarray, reach: int) -> np.ndarray:
    x, y = centre
    return plane[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
