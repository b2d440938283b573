"""Makes training fakes from real faces alone, by blending a face with a changed copy of itself.

Self-blends follow Shiohara and Yamasaki 2022, with changes, masks and odds of our own. Warps follow FWA (Li
and Lyu 2019). Each function draws the same numbers for any face, so one seed treats a track's frames alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline import augmentations
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.tracking import MARGIN
from input_pipeline.media.pixels import resize

_WORKING_SIDE = 160
# Each pair is an encoder and its decoder.
_CODECS = ("libx264", "h264"), ("libx265", "hevc"), ("libvpx", "vp8"), ("libvpx-vp9", "vp9")
# FWA's authors place their square by 68 landmarks. We have a box, so ours is given in shares of that.
_SQUARE = np.array([[0.1, 0.25], [0.9, 0.9]])  # from the brows to under the lips
# The polygon is in shares of the square.
_POLYGON = np.array([[0, 0.11], [0.18, 0], [0.82, 0], [1, 0.11], [0.74, 0.8], [0.5, 0.91], [0.26, 0.8]])


@dataclass(frozen=True)
class Filming:
    """Imitates what happens to real and swapped faces alike between the camera and a detector."""

    size: int
    margin: float = MARGIN  # a crop's side over the face's
    codecs: bool = False  # whether WebP, AVIF, H.264 and H.265 are used as well as JPEG
    webm: bool = False  # whether VP8 and VP9 are used too

    def working(self, face: Face) -> np.ndarray:
        """Returns a face's pixels at the size at which they are changed."""
        return resize(face.pixels, _WORKING_SIDE, _WORKING_SIDE)

    def twins(self, pairs: Sequence[Sequence[np.ndarray]], rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Turns each frame's real and fake face into two uint8 (T, size, size, 3) tracks, treated alike."""
        seed = rng.integers(2**63)
        frames = []
        for pair in pairs:
            shake = rng.normal(0, 0.012, 2)
            frames.append([self._filmed(pixels, shake, np.random.default_rng(seed)) for pixels in pair])
        real, fake = np.swapaxes(frames, 0, 1)
        return real, fake

    def _filmed(self, pixels: np.ndarray, shake: np.ndarray, rng: Generator) -> np.ndarray:
        """Changes the framing, light, resolution and compression."""
        side = len(pixels)
        zoom = rng.uniform(1, round(self.margin + 0.1, 6))
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 4), zoom)
        matrix[:, 2] += side * (shake + rng.uniform(-0.4, 0.4, 2) * (zoom - 1))
        pixels = cv2.warpAffine(
            pixels, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        pixels = augmentations.tone(cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels, rng, 1.2)
        if rng.random() < 0.3:
            pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.45, 0.9))
        if rng.random() < 0.25:
            pixels = augmentations.focus(pixels, rng)
        if rng.random() < 0.1:
            pixels = augmentations.grain(pixels, rng)
        filmed_at = round(augmentations.log_uniform(rng, 60, side)) if rng.random() < 0.3 else side
        return resize(self._saved(resize(pixels, filmed_at, filmed_at), rng), self.size, self.size)

    def _saved(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        if self.codecs and rng.random() < 0.55:
            if rng.random() < (0.33 if self.webm else 0.5):
                return augmentations.web_codec(pixels, rng)
            return video_codec(pixels, rng, self.webm)
        return augmentations.jpeg(pixels, rng, 45) if rng.random() < 0.6 else pixels


def video_codec(pixels: np.ndarray, rng: Generator, webm: bool = False) -> np.ndarray:
    """Compresses a picture as a video's key frame, after cutting its sides to even lengths."""
    import av  # Training without `data.codecs` needs no video library.

    library, name = _CODECS[rng.integers(4 if webm else 2)]
    frame = av.VideoFrame.from_ndarray(pixels[len(pixels) % 2 :, pixels.shape[1] % 2 :].copy(), "rgb24")
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(library, "w"))
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuv420p"
    encoder.time_base = Fraction(1, 25)
    encoder.thread_count = decoder.thread_count = 1
    if name in ("vp8", "vp9"):
        quality = str(rng.integers(10, 46))
        encoder.options = {"crf": quality, "qmin": quality, "qmax": quality, "cpu-used": "4"}
    else:
        quiet = {"x265-params": "log-level=none:pools=none"} if name == "hevc" else {}
        encoder.options = {"preset": "veryfast", "qp": str(rng.integers(22, 38)), **quiet}
    packets = *encoder.encode(frame), *encoder.encode(None), None
    return next(each for packet in packets for each in decoder.decode(packet)).to_ndarray(format="rgb24")


def real_and_blended(faces: Sequence[Face], film: Filming, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a track and its self-blend, each uint8 (T, size, size, 3). They differ by the blend alone."""
    blending = rng.integers(2**63)
    pairs = [
        self_blend(film.working(face), face.frame, np.random.default_rng(blending))
        for face in (tightened(face, film.margin) for face in faces)
    ]
    return film.twins(pairs, rng)


def self_blend(pixels: np.ndarray, frame: Sequence[float], rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the target, and the target with the source's face on it. `frame` is as in `Face`."""
    if rng.random() < 0.5:  # The training photos are soft, and most video is not.
        pixels = _sharpened(pixels, rng)
    source, target = _recoloured(pixels, rng), pixels
    if rng.random() < 0.3:  # Otherwise the odd colour itself would be the clue.
        source, target = target, source
    way = rng.random()  # A model that meets only blurred faces looks for nothing else, and misses seams.
    if way < 0.4:
        source = _regenerated(source, rng)
    elif way < 0.55:
        target = cv2.GaussianBlur(target, (0, 0), rng.uniform(0.8, 2))
    elif way < 0.65:
        source = _sharpened(source, rng)
    source = _moved(source, rng)
    alpha = _mask(len(pixels), frame, rng) * np.float32(rng.choice((0.75, 1, 1, 1)))
    return target, cv2.blendLinear(source, target, alpha, 1 - alpha)


def crude_blend(pixels: np.ndarray, frame: Sequence[float], amount: float, rng: Generator) -> np.ndarray:
    """Returns a self-blend whose colours, detail and fit get worse as `amount` goes from 0 to 1."""
    side = len(pixels)
    small = round(side / (1 + 5 * amount * rng.uniform(0.4, 1)))
    source = augmentations.resample(resize(pixels, small, small), (side, side), rng)
    source = augmentations.tone(_moved(source, rng, amount), rng, 1.2 * amount)
    alpha = _mask(side, frame, rng)
    return cv2.blendLinear(source, pixels, alpha, 1 - alpha)


def _recoloured(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    strength = rng.uniform(0.4, 1.1)
    shifted = augmentations.tone(pixels, rng, strength) + strength * rng.normal(0, 6, 3).astype(np.float32)
    return augmentations.to_bytes(shifted)


def _sharpened(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    return augmentations.sharpened(pixels, amount=rng.uniform(0.5, 1.8), radius=rng.uniform(0.8, 1.6))


def _regenerated(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Imitates a face generator, which leaves less detail and often flatter shading."""
    side = len(pixels)
    small = round(side / augmentations.log_uniform(rng, 1.15, 3.2))
    pixels = augmentations.resample(resize(pixels, small, small), (side, side), rng)
    if rng.random() < 0.6:
        pixels = augmentations.sharpened(pixels, rng.uniform(3, 10), -rng.uniform(0.05, 0.35))
    return pixels


def _moved(pixels: np.ndarray, rng: Generator, amount: float = 1.0) -> np.ndarray:
    side = len(pixels)
    grid = np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32) - side / 2] * 2))
    bend = cv2.resize(rng.standard_normal((6, 6, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    places = grid * rng.uniform(0.92, 1.08, 2) + side * (0.5 + rng.uniform(-1, 1, 2) * (0.03, 0.025))
    places = amount * (places + side * rng.uniform(0, 0.012) * bend) + (1 - amount) * (grid + side / 2)
    across, down = cv2.split(places.astype(np.float32))
    return cv2.remap(pixels, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _mask(side: int, frame: Sequence[float], rng: Generator) -> np.ndarray:
    """Returns a soft, deformed mask from the forehead or brows to the chin, or over the lower face."""
    top = rng.uniform(0.12, 0.36) if rng.random() < 0.94 else rng.uniform(0.45, 0.58)
    bottom, reach, chin = rng.uniform(0.8, 0.98), rng.uniform(0.27, 0.47), rng.uniform(0.4, 0.95)
    across = reach * np.array(
        [0, 0.85, 1, (1 + chin) / 2, 0.7 * chin, 0, -0.7 * chin, -(1 + chin) / 2, -1, -0.85]
    )
    down = top + (bottom - top) * np.array([0, 0.02, 0.3, 0.7, 0.95, 1, 0.95, 0.7, 0.3, 0.02])
    corner, far = np.reshape(frame, (2, 2))
    points = np.stack([0.5 + across, down], axis=1) + rng.normal(0, 0.025, (len(down), 2))
    mask = np.zeros((side, side), np.float32)
    cv2.fillPoly(mask, [(side * (corner + points * (far - corner))).astype(np.int32)], (1,))
    return cv2.GaussianBlur(mask, (0, 0), side * augmentations.log_uniform(rng, 0.002, 0.03))


def real_and_warped(faces: Sequence[Face], film: Filming, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a track and FWA's fake of it, each uint8 (T, size, size, 3). They differ by the warp alone."""
    side = int(rng.integers(64, 128))
    polygon = rng.random() < 0.5
    framing = rng.integers(2**63)
    cut = (tightened(face, film.margin) for face in faces)
    pairs = [(face.pixels, warped(face, side, polygon)) for face in cut]
    real, fake = (
        np.array([_framed(pixels, film.size, np.random.default_rng(framing)) for pixels in track])
        for track in zip(*pairs, strict=True)
    )
    return real, fake


def warped(face: Face, side: int, polygon: bool) -> np.ndarray:
    """Blurs the face's square at a size of `side` pixels, and pastes back all of it or only the polygon."""
    corner, far = np.reshape(face.frame, (2, 2)) * len(face.pixels)
    (left, top), (right, bottom) = (corner + _SQUARE * (far - corner)).clip(0, len(face.pixels)).astype(int)
    pixels = face.pixels.copy()
    shape = right - left, bottom - top
    square = pixels[top:bottom, left:right]
    blurred = cv2.resize(cv2.GaussianBlur(cv2.resize(square, (side, side)), (5, 5), 0), shape)
    mask = np.full(square.shape[:2], not polygon, np.uint8)
    cv2.fillConvexPoly(mask, (_POLYGON * shape).astype(np.int32), (1,))
    square[mask > 0] = blurred[mask > 0]
    return pixels


def _framed(pixels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Changes the margin on each side, and the colours."""
    top, left, bottom, right = (len(pixels) * rng.uniform((0, 0, 0.9, 0.9), (0.1, 0.1, 1, 1))).astype(int)
    return augmentations.tone(resize(pixels[top:bottom, left:right], size, size), rng, 0.7)
