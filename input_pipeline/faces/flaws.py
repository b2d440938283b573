"""Why a face cannot be judged."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from input_pipeline.faces.crops import Face
from input_pipeline.faces.finder import Profile
from input_pipeline.media.resizing import resize

SMALLEST_FACE = 32  # pixels
TOO_SMALL = f"Too small to judge: under {SMALLEST_FACE} pixels."
_FEWEST_SIGHTINGS = 3
_LEAST_DETAIL = 0.16  # about that of a crop enlarged from 14 pixels


def flaw(face: Face) -> str | None:
    if face.box.side < SMALLEST_FACE:
        return TOO_SMALL
    if isinstance(face.box, Profile):
        return "Turned too far away to judge."
    return "Too blurred to judge." if _detail(face.pixels) < _LEAST_DETAIL else None


def why_not_judged(flaws: Sequence[str | None], seconds: float) -> str | None:
    """From the flaw of each of a track's faces, and the length of its video."""
    if flaws.count(None) >= (_FEWEST_SIGHTINGS if seconds >= 1 else max(len(flaws) / 2, 1)):
        return None
    commonest = Counter(filter(None, flaws)).most_common(1)
    return commonest[0][0] if commonest else "Seen too briefly to judge."


def _detail(pixels: np.ndarray) -> float:
    """Fine contrast over coarse, so that a dark or a pale face counts like any other."""
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 64, 64).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma)[8:-8, 8:-8] for sigma in (0.6, 1.2, 4))
    return float((np.abs(fine - middle).mean() + 0.05) / (np.abs(middle - coarse).mean() + 0.05))
