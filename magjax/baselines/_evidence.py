"""Whether two regions that agree are a copy and its source, or an honest repeat.

Each check gives a term on a logarithmic scale, and the terms are added. Their constants were set on synthetic
copy-moves and on untouched training photos.
"""

import cv2
import numpy as np

from magjax.baselines._matches import NEAREST
from magjax.baselines._overlap import Overlap, detail

_THRESHOLD = -0.25  # which just under one untouched training photo in a hundred passes
_FAINT = -1.1  # evidence that is not worth a search of the whole photo
_HOPELESS = -3.0  # of the cheap terms; uniqueness cannot make up for it
_TILES = 9
_MOST_COPIES = 8  # a tile that is found more often is part of a pattern


def evidence(overlap: Overlap, fine: np.ndarray) -> float:
    """Over 0 for a clone, or minus infinity. `fine` is the whole photo's `detail`."""
    region = np.pad(overlap.region, 1).view(np.uint8)
    depth = cv2.distanceTransform(region, cv2.DIST_L2, 3)[1:-1, 1:-1]
    total = _size(depth, fine.size) - _perspective(overlap) - _lettering(overlap) - _continuation(overlap)
    if total < _HOPELESS:
        return -np.inf
    margin, tile, match = _uniqueness(overlap, depth, fine)
    total += 1.5 * np.log(max(margin, 1e-3)) - _THRESHOLD
    return -np.inf if total > _FAINT and _copies(tile, match, fine) > _MOST_COPIES else float(total)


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
    between = np.mean(np.minimum(light - value, value - dark) / contrast)  # a quarter on an even slope
    low, middle, high = np.quantile(contrast, [0.25, 0.5, 0.75])
    return float(15 * max(0.25 - between, 0) - np.log(np.clip((high - low) / middle / 0.2, 0.1, 1)))


def _continuation(overlap: Overlap) -> float:
    """A row of like things runs on into its own image, and a symmetric thing reaches its mirror's axis."""
    points = overlap.points()
    moves = overlap.moved(points) - points
    symmetric = np.linalg.det(overlap.motion[:, :2]) < 0 and np.hypot(*moves.T).min() < NEAREST
    return 6 * overlap.shared() + 2 * bool(symmetric)


def _uniqueness(overlap: Overlap, depth: np.ndarray, fine: np.ndarray) -> tuple[float, np.ndarray, float]:
    """How much better tiles of the region match the copy than anything near them, in Fisher's z.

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
        copy = _matched(_around(there, centre, half), tile).item()
        rivals = _matched(_around(fine, place, reach), tile)
        for known in place, overlap.moved(place):
            x, y = np.rint(known - half - (place - reach).clip(0)).astype(int).tolist()
            cv2.circle(rivals, (x, y), 3, (0,), -1)
        margins.append(np.subtract(*np.arctanh(np.clip([copy, rivals.max()], 0, 0.995))))
        tiles.append((tile, copy))
    margin = np.quantile(margins, 0.75)  # some tiles of a true copy are plain
    return float(margin), *tiles[np.argmax(margins)]


def _copies(tile: np.ndarray, match: float, fine: np.ndarray) -> int:
    """At how many places in the whole photo a tile matches about as well."""
    # Above 0.95, matches differ mostly in how they lie on the JPEG grid.
    as_well = _matched(fine, tile) > np.tanh(np.arctanh(min(match, 0.95)) - 0.3)
    return cv2.connectedComponents(as_well.view(np.uint8))[0] - 1


def _matched(plane: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """The correlation at each place. OpenCV's own divides by rounding error where all is flat."""
    products = cv2.matchTemplate(plane, tile, cv2.TM_CCORR)
    energy = cv2.boxFilter(plane * plane, -1, tile.shape, anchor=(0, 0), normalize=False)
    return products / np.sqrt((energy[: len(products), : products.shape[1]] + 1) * (np.vdot(tile, tile) + 1))


def _around(plane: np.ndarray, centre: np.ndarray, reach: int) -> np.ndarray:
    x, y = centre
    return plane[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
