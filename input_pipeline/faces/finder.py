"""Finds faces with YuNet (Wu et al. 2023) or with scikit-image's cascade."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from forensics_base.downloads import from_hub
from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.pixels import at_most

VARIABLE = "QNETJAX_FACE_MODEL"
CASCADE = "cascade"
FALLBACK = "YuNet could not be had, so faces were sought with the cascade, which finds frontal ones only."
_REPOSITORY, _FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
_WAY_ROUND = (
    f"Get {_FILE} from https://huggingface.co/{_REPOSITORY} and give --face_model=FILE or set "
    f"{VARIABLE}=FILE. The word {CASCADE} in place of FILE needs no download, but finds frontal faces only."
)
# YuNet knows faces of about 10 to 300 pixels, so a picture is searched at two sizes of its long side.
_SIDES = (256, 1600)
_CASCADE_SIDE, _HD = 800, 1280
_CONFIDENCE, _OVERLAP = 0.8, 0.3
_SURE = 0.9  # animals, fruit and shoes reach a confidence just under this, as do some real faces
_MOST_TURNED = 0.75  # the nose's distance from between the eyes, over theirs from each other


class Box(NamedTuple):
    """A face's box, in pixels of the upright picture."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def side(self) -> int:
        """The longer side."""
        return max(self.right - self.left, self.bottom - self.top)


class Profile(Box):
    """The box of a face that is seen from the side."""


class Doubtful(Box):
    """The box of something that may be no human face."""


Finder = Callable[[np.ndarray], list[Box]]  # from upright uint8 (H, W, 3); the largest face first


def load_finder(face_model: PathLike | None = None) -> Finder:
    """Loads a YuNet file or `cascade`. Left out, it is `$QNETJAX_FACE_MODEL`, or else YuNet from the hub."""
    name = os.fspath(face_model or os.environ.get(VARIABLE) or from_hub(_REPOSITORY, _FILE, _WAY_ROUND))
    return _cascade() if name == CASCADE else _yunet(name)


def finder_or_cascade(face_model: PathLike | None) -> tuple[Finder, bool]:
    """Loads a finder, and says whether it fell back to the cascade: only if none was named, or downloaded.

    Training and evaluation use `load_finder`, since their figures must not depend on the network.
    """
    try:
        return load_finder(face_model), False
    except UsageError as error:
        if face_model or os.environ.get(VARIABLE):
            raise
        logging.getLogger("magjax").warning("%s %s", FALLBACK, error)
        return _cascade(), True


def finder_kind(face_model: PathLike | None) -> str:
    """Returns `cascade` or `yunet`, for the finder that `load_finder` would give."""
    return CASCADE if os.fspath(face_model or os.environ.get(VARIABLE, "")) == CASCADE else "yunet"


def coarser(finder: Finder) -> Finder:
    """Makes a finder over twice as fast on HD frames. It misses faces under about 20 pixels there."""

    def find(pixels: np.ndarray) -> list[Box]:
        longest = max(pixels.shape[:2])
        if longest < _HD:
            return finder(pixels)
        small = at_most(pixels, min(2 * longest // 3, max(_SIDES)))
        scales = np.divide(pixels.shape[1::-1] * 2, small.shape[1::-1] * 2)
        return [type(box)(*np.round(box * scales).astype(int).tolist()) for box in finder(small)]

    return find


def _yunet(path: str) -> Finder:
    if not os.path.isfile(path):
        raise UsageError(f"There is no face model {path}. Give a YuNet file, or the word {CASCADE}.")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    model, nothing = np.frombuffer(Path(path).read_bytes(), np.uint8), np.empty(0, np.uint8)
    thread = threading.local()  # a network serves one picture at a time

    def search(pixels: np.ndarray, longest: int) -> np.ndarray:
        """Returns rows of left, top, width, height, confidence and turn."""
        small = at_most(pixels, longest)
        if not hasattr(thread, "network"):
            thread.network = cv2.FaceDetectorYN.create(
                "onnx", model, nothing, (32, 32), _CONFIDENCE, _OVERLAP
            )
        thread.network.setInputSize(small.shape[1::-1])
        found = thread.network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1]
        scale = max(pixels.shape[:2]) / max(small.shape[:2])
        if found is None:
            return np.empty((0, 6))
        eyes, nose = found[:, 6:8] - found[:, 4:6], found[:, 8:10] - (found[:, 4:6] + found[:, 6:8]) / 2
        turn = np.abs((eyes * nose).sum(1)) / (np.square(eyes).sum(1) + 1e-6)
        return np.column_stack([found[:, :4] * np.float64(scale), found[:, -1], turn])

    def find(pixels: np.ndarray) -> list[Box]:
        sides = {min(side, max(pixels.shape[:2])) for side in _SIDES}
        return _boxes(np.concatenate([search(pixels, side) for side in sorted(sides)]), pixels.shape)

    try:
        find(np.zeros((32, 32, 3), np.uint8))
    except cv2.error as error:
        raise UsageError(f"{path} is damaged, or is not YuNet's {_FILE}.") from error
    return find


def _cascade() -> Finder:
    from skimage import data, feature

    network = feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def find(pixels: np.ndarray) -> list[Box]:
        small = at_most(pixels, _CASCADE_SIDE)
        least, most = max(24, min(small.shape[:2]) // 20), min(small.shape[:2])
        if most <= least:
            return []
        found = network.detect_multi_scale(small, 1.2, 1, (least, least), (most, most), min_neighbor_number=6)
        scale = max(pixels.shape[:2]) / max(small.shape[:2])
        rows = [[scale * face[key] for key in ("c", "r", "width", "height")] + [1, 0] for face in found]
        return _boxes(np.reshape(rows, (-1, 6)), pixels.shape)

    return find


def _boxes(rows: np.ndarray, shape: Sequence[int]) -> list[Box]:
    """Returns one box for each face, within the picture."""
    kept = rows[list(cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 4].tolist(), 0, _OVERLAP))]
    corners = np.hstack([kept[:, :2], kept[:, :2] + kept[:, 2:4]]).round().clip(0, [shape[1], shape[0]] * 2)
    boxes = []
    for (left, top, right, bottom), (confidence, turn) in zip(corners, kept[:, 4:], strict=True):
        if left < right and top < bottom:
            frontal = Doubtful if confidence < _SURE else Box
            kind = Profile if turn > _MOST_TURNED else frontal
            boxes.append(kind(int(left), int(top), int(right), int(bottom)))
    return sorted(boxes, key=lambda box: -box.side)
