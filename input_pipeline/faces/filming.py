"""What befalls real and swapped faces alike, between the camera and a detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import av
import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.faces.crops import Face
from input_pipeline.faces.tracking import MARGIN
from input_pipeline.media.resizing import resize
from input_pipeline.splices import history

_WORKING_SIDE = 160


@dataclass(frozen=True)
class Filming:
    size: int
    margin: float = MARGIN  # a crop's side over the face's
    codecs: bool = False  # WebP, AVIF, H.264 and H.265 beside JPEG

    def working(self, face: Face) -> np.ndarray:
        """At the size at which it is changed."""
        return resize(face.pixels, _WORKING_SIDE, _WORKING_SIDE)

    def twins(self, pairs: Sequence[Sequence[np.ndarray]], rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """From each frame's real and fake face to two tracks, all treated alike."""
        seed, frames = rng.integers(2**63), []
        for pair in pairs:
            shake = rng.normal(0, 0.012, 2)
            frames.append([self._filmed(pixels, shake, np.random.default_rng(seed)) for pixels in pair])
        real, fake = np.swapaxes(frames, 0, 1)
        return real, fake

    def _filmed(self, pixels: np.ndarray, shake: np.ndarray, rng: Generator) -> np.ndarray:
        """Another framing, light, resolution and compression. It draws the same numbers for any face."""
        side, zoom = len(pixels), rng.uniform(1, round(self.margin + 0.1, 6))
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 4), zoom)
        matrix[:, 2] += side * (shake + rng.uniform(-0.4, 0.4, 2) * (zoom - 1))
        pixels = cv2.warpAffine(
            pixels, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        pixels = history.tone(cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels, rng, 1.2)
        if rng.random() < 0.3:
            pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.45, 0.9))
        if rng.random() < 0.25:
            pixels = history.focus(pixels, rng)
        if rng.random() < 0.1:
            pixels = history.grain(pixels, rng)
        filmed_at = round(history.log_uniform(rng, 60, side)) if rng.random() < 0.3 else side
        return resize(self._saved(resize(pixels, filmed_at, filmed_at), rng), self.size, self.size)

    def _saved(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        if self.codecs and rng.random() < 0.55:
            return history.served(pixels, rng) if rng.random() < 0.5 else streamed(pixels, rng)
        return history.jpeg(pixels, rng, 45) if rng.random() < 0.6 else pixels


def streamed(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """As a key frame of H.264 or H.265. Its sides become even."""
    library, name = (("libx264", "h264"), ("libx265", "hevc"))[rng.integers(2)]
    frame = av.VideoFrame.from_ndarray(pixels[len(pixels) % 2 :, pixels.shape[1] % 2 :].copy(), "rgb24")
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(library, "w"))
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuv420p"
    encoder.time_base, encoder.thread_count, decoder.thread_count = Fraction(1, 25), 1, 1
    quiet = {"x265-params": "log-level=none:pools=none"} if name == "hevc" else {}
    encoder.options = {"preset": "veryfast", "qp": str(rng.integers(22, 38)), **quiet}
    packets = *encoder.encode(frame), *encoder.encode(None), None
    return next(each for packet in packets for each in decoder.decode(packet)).to_ndarray(format="rgb24")
