"""Aligns two pictures, evens out their colour and sharpness, and finds where they differ.

Transforms are in the units of `points`: a picture's longest side is 1.
"""

from typing import NamedTuple

import cv2
import numpy as np

from input_pipeline.media.pixels import at_most

ALIGNED_SIDE = 512  # A match is confirmed at this many pixels.
_CORNERS, _WINDOW = 700, 15
_CORRELATED = 0.75
_FEWEST_CORNERS = 10
_WHOLE = 0.5  # If a smaller share of the corners agree, the pictures only share a part.
_HARSH = 135  # The thin lines of letters have this many levels of contrast, and few in a photo do.
_THINNEST = 0.015  # A shared part's corners must spread this far in every direction, unlike a line of text.
_UNRELATED = 0.5  # If two whole pictures' shapes correlate less than this, neither is a copy.
_CLIPPED = 12  # Within this many levels of black or white, a channel may have been clipped.
_ONE_WAY = 0.8
_SAMPLES = 5000
_BLURS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
_CHROMA = np.array([[0.299, 0.587, 0.114], [0.3, -0.25, -0.05], [-0.1, -0.2, 0.3]], np.float32)
# The error that a mere copy may have: in levels, in units of the usual error, and as a share of an edge.
# The worst of 110 copies of ImageNet, ECSSD, COCO and CASIA v2 photos reached 0.8 of it.
_FLOOR, _NOISE, _EDGES = 14.0, 7.0, 0.12


class Alignment(NamedTuple):
    """How another picture lies on the query."""

    transform: np.ndarray
    corners: np.ndarray  # (N, 2) places in the query at which both show the same
    share: float  # This share of the corners that were tried agree.
    likeness: float  # This is the mean correlation at the corners that were tried.

    @property
    def is_part(self) -> bool:
        """Whether most of what they have in view is unrelated."""
        return self.share < _WHOLE


def _to_pixels(shape: tuple[int, ...], like: tuple[int, ...]) -> np.ndarray:
    """Returns the matrix from the units of a picture shaped `like` to the pixels of a resized copy."""
    down, across = np.array(shape[:2]) / like[:2] * max(like[:2])
    return np.array([[across, 0, -0.5], [0, down, -0.5], [0, 0, 1]])


def scale_of(transform: np.ndarray) -> float:
    """Returns the length of the other picture's longest side, in the query's units."""
    return float(np.sqrt(abs(np.linalg.det(transform) / (transform[2] @ [0.5, 0.5, 1]) ** 3)))


def overlaid(
    query: np.ndarray, other: np.ndarray, transform: np.ndarray, side: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the query at `side` pixels at most, the other picture in its frame, and where that reaches."""
    small = at_most(query, int(side))
    source = at_most(other, max(round(max(small.shape[:2]) * scale_of(transform)), 1))
    ours, theirs = _to_pixels(small.shape, query.shape), _to_pixels(source.shape, other.shape)
    matrix = ours @ transform @ np.linalg.inv(theirs)
    size = small.shape[1::-1]
    warped = cv2.warpPerspective(source, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    reach = cv2.warpPerspective(np.ones(source.shape[:2], np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
    return small, warped, reach


def coverage(query: np.ndarray, other: np.ndarray, transform: np.ndarray) -> tuple[float, float]:
    """Returns the shares of the query and of the other picture that both have in view."""
    ours, theirs = (_to_pixels((200, 200), each.shape) for each in (query, other))
    matrix, whole = ours @ transform @ np.linalg.inv(theirs), np.ones((200, 200), np.uint8)
    ways = cv2.INTER_NEAREST, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    forth, back = (float(cv2.warpPerspective(whole, matrix, (200, 200), flags=way).mean()) for way in ways)
    return forth, back


def _useful_side(query: np.ndarray, other: np.ndarray, transform: np.ndarray, most: int) -> float:
    """Returns the size of the query beyond which the other picture has no detail to compare."""
    return np.clip(1.5 * max(other.shape[:2]) / scale_of(transform), 128, most)


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma) if sigma else values


def _grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _texture(pixels: np.ndarray) -> np.ndarray:
    """Returns the detail at an even contrast, as uint8, so that recolouring changes little."""
    grey = _grey(pixels)
    detail = _blur(grey, 1) - _blur(grey, 4)
    return cv2.convertScaleAbs(detail / np.sqrt(cv2.blur(detail**2, (21, 21)) + 4), alpha=45, beta=128)


def _windows(values: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    """Returns the (N, side²) values round the corners."""
    return np.array(
        [cv2.getRectSubPix(values, (side, side), each).ravel() for each in corners.tolist()], float
    )


def _correlations(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    one, other = (each - each.mean(1, keepdims=True) for each in (one, other))
    return (one * other).sum(1) / np.sqrt((one**2).sum(1) * (other**2).sum(1) + 1)


def align(
    query: np.ndarray, other: np.ndarray, transform: np.ndarray, side: int = ALIGNED_SIDE
) -> Alignment | None:
    """Refines a transform by tracking corners. Returns None if too few of them are the same in both."""
    small, warped, reach = overlaid(query, other, transform, _useful_side(query, other, transform, side))
    ours, theirs = _texture(small), _texture(warped)
    inside = cv2.erode(reach, np.ones((9, 9)), borderValue=0)
    spacing = max(np.sqrt(inside.sum() / _CORNERS) * 0.7, 6)
    corners = cv2.goodFeaturesToTrack(ours, _CORNERS, 0.05, spacing, mask=inside, blockSize=5)
    if corners is None or len(corners := corners.reshape(-1, 2)) < _FEWEST_CORNERS:
        return None
    windows = _windows(ours, corners, _WINDOW)
    tracks = [
        cv2.calcOpticalFlowPyrLK(ours, theirs, corners, None, winSize=(15, 15), maxLevel=n)[0] for n in (0, 2)
    ]  # type: ignore[call-overload]
    likeness = np.array([_correlations(windows, _windows(theirs, each, _WINDOW)) for each in tracks])
    tracked = np.where(likeness[0, :, None] >= likeness[1, :, None], *tracks)
    alike = likeness.max(0) > _CORRELATED
    if alike.sum() < _FEWEST_CORNERS:
        return None
    correction, agreeing = _correction(tracked[alike], corners[alike])
    corners, share = corners[alike][agreeing], float(agreeing.sum() / len(corners))
    to_pixels = _to_pixels(small.shape, query.shape)
    refined = np.linalg.inv(to_pixels) @ correction @ to_pixels @ transform
    alignment = Alignment(refined, (corners + 0.5) / max(small.shape[:2]), share, likeness.max(0).mean())
    if len(corners) < _FEWEST_CORNERS:
        return None
    # The same caption or logo does not make two pictures a match. It would be upright in both.
    if alignment.is_part and max(abs(refined[0, 1]), abs(refined[1, 0])) < 0.03 * np.diag(refined)[:2].min():
        strokes = np.minimum(*(_strokes(each, corners) for each in (small, warped)))
        soft = alignment.corners[strokes < _HARSH]
        if len(soft) < max(_FEWEST_CORNERS, len(corners) / 3):
            return None
        if np.linalg.eigvalsh(np.cov(soft.T))[0] < _THINNEST**2:
            return None
    return alignment


def _strokes(pixels: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Returns the contrast of thin lines near each corner. An object's outline is a step, and has none."""
    kinds = cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT
    lines = np.maximum(*(cv2.morphologyEx(pixels, kind, np.ones((13, 13))) for kind in kinds))
    return _windows(lines, corners, 13).max(1)


def _correction(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the transform between tracked corners, with perspective only if needed, and its inliers."""
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=1, maxIters=500)
    if affine is None or np.abs(affine[:, :2] - np.eye(2)).max() > 0.3:
        return np.eye(3), np.zeros(len(source), bool)
    homography, more = cv2.findHomography(source, target, cv2.RANSAC, 1, maxIters=500)
    if homography is not None and more.sum() > 1.1 * inliers.sum() + 20:
        return homography, more.ravel() > 0
    return np.vstack([affine, [0, 0, 1]]), inliers.ravel() > 0


def difference(query: np.ndarray, other: np.ndarray, alignment: Alignment, side: int) -> np.ndarray:
    """Returns a map of the query, of `side` pixels at most, that is over 0.5 where the other picture differs.

    It is 0 where the other picture does not reach.
    """
    useful = _useful_side(query, other, alignment.transform, side)
    small, warped, reach = overlaid(query, other, alignment.transform, useful)
    across = np.abs(alignment.transform[0, :2])
    if across.min() > 0.01 * across.max():  # One was turned, by no multiple of 90°.
        filled = overlaid(query, _filled_corners(other), alignment.transform, useful)[1]
        filled = filled | _filled_corners(small)
        reach = cv2.erode(reach & ~filled, np.ones((9, 9)), borderValue=0)  # The rim holds their thin tips.
    inside = cv2.erode(reach, np.ones((5, 5)), borderValue=1) > 0
    same = np.zeros_like(reach)
    longest = max(reach.shape)
    for x, y in (alignment.corners * longest).astype(int).tolist():
        cv2.circle(same, (x, y), max(longest // 64, 6), (1,), cv2.FILLED)
    same = (same > 0) & inside
    if same.sum() < _WINDOW**2:
        return np.zeros(reach.shape, np.float32)

    ours, theirs = _equally_sharp(small.astype(np.float32), warped.astype(np.float32), same)
    error = _error(ours, theirs, same, inside)
    # Compression and resampling leave more error along the edges that both pictures have.
    edges = np.minimum(
        *(cv2.morphologyEx(_grey(each), cv2.MORPH_GRADIENT, np.ones((5, 5))) for each in (ours, theirs))
    )
    noise = np.median(error[same] / (edges[same] + 20)) * (edges + 20)
    excess = error / (_FLOOR + _NOISE * noise + _EDGES * edges)
    if alignment.is_part:  # The fit may have turned one smooth background into another.
        shapes = [(_blur(each, 2) - _blur(each, 8))[None, inside] for each in map(_grey, (ours, theirs))]
        if _correlations(*shapes)[0] < _UNRELATED:
            excess = np.maximum(excess, 2 - 6 * _blur(same.astype(np.float32), longest / 64))
    return _regions((excess * inside).astype(np.float32)) * reach


def _filled_corners(pixels: np.ndarray) -> np.ndarray:
    """Returns a uint8 mask of the plain triangles that turning a picture leaves in its corners."""
    filled: np.ndarray = np.zeros(pixels.shape[:2], np.uint8)
    grey = _blur(_grey(pixels), 1)
    plain = np.median(grey[[0, 0, -1, -1], [0, -1, 0, -1]])
    content = cv2.findNonZero((np.abs(grey - plain) > 16).astype(np.uint8))
    # A subject on a plain ground does not reach all four sides.
    if content is not None and np.divide(cv2.boundingRect(content)[2:], grey.shape[::-1]).min() > 0.85:
        filled = cv2.fillConvexPoly(filled + 1, cv2.convexHull(content), (0,))
    return filled


def _equally_sharp(one: np.ndarray, other: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Blurs the sharper picture until their fine detail is most alike, and then both a little."""
    details = [cv2.Laplacian(_blur(_grey(each), 0.8), cv2.CV_32F) for each in (one, other)]
    mask = same.astype(np.uint8)

    def likeness(sigmas: tuple[float, float]) -> float:
        first, second = map(_blur, details, sigmas)
        norms = cv2.norm(first, mask=mask) * cv2.norm(second, mask=mask)
        return cv2.mean(first * second, mask)[0] / (norms + 1e-6)

    best, most = (0.0, 0.0), likeness((0, 0))
    for steps in [(sigma, 0.0) for sigma in _BLURS], [(0.0, sigma) for sigma in _BLURS]:
        for sigmas in steps:
            if (now := likeness(sigmas)) < most:
                break
            best, most = sigmas, now
    return _blur(one, np.hypot(best[0], 0.8)), _blur(other, np.hypot(best[1], 0.8))


def _error(one: np.ndarray, other: np.ndarray, same: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Returns by how many levels each pixel differs, once the colours are evened out.

    Lost colour and clipped highlights can be predicted in one direction only, so the smaller error counts.
    But a sticker of a colour that occurs nowhere else can be "predicted" away too. So a part of each
    direction's error counts wherever its source has lost nothing.
    """
    errors = _colour_error(one, other, same, inside), _colour_error(other, one, same, inside)
    # How colourful each is: the spread across the main axis of its colours, which grey and sepia lack.
    colours = [np.sqrt(abs(np.linalg.eigvalsh(np.cov(each[same][::5].T))[1])) + 0.5 for each in (one, other)]
    error = np.minimum(*errors)
    for source, own, colour in zip((one, other), errors, colours, strict=True):
        if colour > 0.6 * max(colours):
            in_range = cv2.inRange(source, (_CLIPPED,) * 3, (255 - _CLIPPED,) * 3)
            clipped = cv2.dilate(255 - in_range, np.ones((3, 3)))
            beyond_usual = own - 4 * np.median(own[same])
            error = np.maximum(error, _ONE_WAY * beyond_usual * (clipped == 0))
    return error


def _colour_error(source: np.ndarray, target: np.ndarray, same: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Returns the error of predicting one picture's colours from the other's. The fit ignores outliers."""
    red, green, blue = cv2.split(source / 128 - 1)
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    y, x = (np.linspace(-1, 1, count, dtype=np.float32) for count in red.shape)
    y, x, light = y[:, None], x[None], (red + green + blue) / 3 + 1
    linear = [np.ones_like(red), red, green, blue]
    curved = [most, least, red * green, red * blue, green * blue]  # for changes of hue
    curved += [power for each in (red, green, blue) for power in (each * each, each * each * each)]  # of tone
    curved += [light * each for each in (x, y, x * x, y * y)]  # and for vignettes
    terms = np.array(linear + curved).reshape(-1, red.size)
    wanted = cv2.transform(target, _CHROMA).reshape(-1, 3)

    chosen = np.flatnonzero(inside)
    chosen = np.r_[np.flatnonzero(same)[:: same.sum() // 500 + 1], chosen[:: len(chosen) // _SAMPLES + 1]]
    inputs, outputs, trusted = terms[:, chosen].T.astype(float), wanted[chosen], same.ravel()[chosen]
    weights = trusted.astype(float)
    for stiffness in 1e-2, 1e-3, 1e-4, 1e-5, 1e-5, 1e-5:
        ridge = np.diag([1e-6] * len(linear) + [stiffness] * len(curved)) * weights.sum()
        fit = np.linalg.solve(inputs.T * weights @ inputs + ridge, inputs.T * weights @ outputs)
        errors = np.linalg.norm(inputs @ fit - outputs, axis=1)
        weights = 1 / (1 + (errors / (3 * np.median(errors[trusted]) + 2)) ** 2) ** 2
    rest = terms.T @ fit.astype(np.float32) - wanted
    return np.sqrt(np.einsum("ij,ij->i", rest, rest)).reshape(red.shape)


def _regions(excess: np.ndarray) -> np.ndarray:
    """Turns each pixel's error, in units of what a copy may have, into a map of whole regions."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    closed = cv2.morphologyEx(excess**2 / (1 + excess**2), cv2.MORPH_CLOSE, disc)
    return _blur(cv2.morphologyEx(closed, cv2.MORPH_OPEN, np.ones((5, 5))), 1)
