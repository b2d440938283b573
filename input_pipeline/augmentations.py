"""Imitates what cameras, editors and web sites do to any picture. Pictures are uint8 (H, W, 3)."""

import string
from collections.abc import Sequence
from statistics import NormalDist

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import Window

_FILTERS = (cv2.INTER_AREA, cv2.INTER_AREA, cv2.INTER_CUBIC, cv2.INTER_LINEAR)
_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 256) for index in range(256)])
_CHROMA = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_ALPHABETS = string.ascii_uppercase + "   ", string.ascii_lowercase + "    ", string.digits + "/: "
_CAPTION_HEIGHTS = (0, 0.1), (0.75, 0.95), (0.75, 0.95), (0, 0.9)  # as shares of the picture's height


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draws a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_window(shape: Sequence[int], height: int, width: int, rng: Generator) -> Window:
    """Draws where a window of this height and width lies in a picture of `shape`."""
    top, left = rng.integers(shape[0] - height + 1), rng.integers(shape[1] - width + 1)
    return np.s_[top : top + height, left : left + width]


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Rounds and clips values from 0 to 255 to uint8."""
    return (values.clip(0, 255) + 0.5).astype(np.uint8)


def resample(pixels: np.ndarray, size: tuple[int, int], rng: Generator) -> np.ndarray:
    """Resizes to (width, height) with a random one of the filters that programs use."""
    shrinks_much = size[0] < 0.6 * pixels.shape[1]
    choice = _FILTERS[rng.integers(len(_FILTERS))]
    if choice == cv2.INTER_AREA and size[0] > pixels.shape[1]:
        choice = cv2.INTER_CUBIC  # enlarging by area repeats pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks_much else choice)


def jpeg(pixels: np.ndarray, rng: Generator, lowest: int) -> np.ndarray:
    """Compresses as JPEG at a random quality from `lowest`, on a randomly shifted grid."""
    top, left = (int(shift) for shift in rng.integers(8, size=2))
    shifted = cv2.copyMakeBorder(pixels, top, 0, left, 0, cv2.BORDER_REFLECT)
    quality = int(rng.triangular(lowest, 88, 100))
    chroma = _CHROMA[rng.random() < 0.25]
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, chroma]
    saved = cv2.imencode(".jpg", cv2.cvtColor(shifted, cv2.COLOR_RGB2BGR), options)[1]
    return np.ascontiguousarray(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB))[top:, left:])


def web_codec(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Compresses as WebP or AVIF, as web sites serve pictures."""
    if rng.random() < 0.5:
        return read_upright(encode(pixels, "WEBP", quality=int(rng.integers(40, 92)), method=2))
    return read_upright(encode(pixels, "AVIF", quality=int(rng.integers(35, 85)), speed=9, max_threads=1))


def tone(pixels: np.ndarray, rng: Generator, strength: float = 1.0) -> np.ndarray:
    """Changes the exposure, contrast, white balance and saturation."""
    gamma, gain, contrast, saturation = np.exp(strength * rng.normal(0, (0.15, 0.08, 0.12, 0.25)))
    balance = np.exp(strength * rng.normal(0, 0.035, 3))
    levels = np.linspace(0, 1, 256)[:, None] ** gamma * gain * balance
    curve = to_bytes(255 * ((levels - 0.45) * contrast + 0.45))
    return saturate(cv2.LUT(pixels, curve[None]), saturation)


def saturate(pixels: np.ndarray, amount: float) -> np.ndarray:
    """Scales the saturation; an `amount` of 0 gives grey."""
    return cv2.transform(pixels, amount * np.eye(3) + (1 - amount) * np.array([0.299, 0.587, 0.114]))


def sharpened(pixels: np.ndarray, radius: float, amount: float) -> np.ndarray:
    """Applies an unsharp mask. A negative `amount` blurs, and −1 gives the plain Gaussian blur."""
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), radius), -amount, 0)


def focus(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Blurs or sharpens a little."""
    radius, amount = rng.uniform(0.4, 1.1), rng.uniform(0.3, 1.3)
    return sharpened(pixels, radius, -1 if rng.random() < 0.5 else amount)


def shallow_focus(pixels: np.ndarray, subject: np.ndarray, rng: Generator) -> np.ndarray:
    """Blurs all but `subject`, a float32 matte, as a wide lens or a phone's portrait mode does."""
    sharp = cv2.GaussianBlur(subject, (0, 0), rng.uniform(0.7, 2.5))
    side = 2 * round(len(pixels) * log_uniform(rng, 0.004, 0.03)) + 1
    behind = (1.01 - sharp)[..., None]
    sums = cv2.blur(cv2.blur(np.dstack([behind * pixels, behind]), (side, side)), (side // 2 | 1,) * 2)
    return cv2.blendLinear(pixels, to_bytes(sums[..., :3] / sums[..., 3:]), sharp, 1 - sharp)


def grain(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Adds Gaussian noise. A table of quantiles takes a fifth of the time of normal draws."""
    height, width = pixels.shape[:2]
    channels = 1 if rng.random() < 0.5 else 3
    drawn = np.frombuffer(rng.bytes(height * width * channels), np.uint8).reshape(height, -1)
    noise = cv2.LUT(drawn, np.round(log_uniform(rng, 1, 6) * _QUANTILES).astype(np.int8))
    noise = cv2.merge([noise] * 3) if channels == 1 else noise.reshape(pixels.shape)
    return cv2.add(pixels, noise, dtype=cv2.CV_8U)


def demosaic(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Keeps one colour of each pixel and interpolates the others, as a camera does."""
    if min(pixels.shape[:2]) < 8:
        return pixels
    top, left = (int(shift) for shift in rng.integers(2, size=2))
    shifted = cv2.copyMakeBorder(pixels, 2 + top, 2, 2 + left, 2, cv2.BORDER_REFLECT)
    raw = shifted[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = shifted[::2, ::2, 0], shifted[1::2, 1::2, 2]
    return np.ascontiguousarray(cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB_EA)[2 + top : -2, 2 + left : -2])


def before_splicing(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Processes a host or a donor at random. The odds are the same for both, so they give no clue."""
    if rng.random() < 0.6:
        pixels = tone(pixels, rng)
    if rng.random() < 0.2:
        pixels = grain(pixels, rng)
    if rng.random() < 0.08:
        pixels = demosaic(pixels, rng)
    if rng.random() < 0.3:
        pixels = focus(pixels, rng)
    return jpeg(pixels, rng, 55) if rng.random() < 0.5 else pixels


def after_splicing(pixels: np.ndarray, size: tuple[int, int], rng: Generator) -> np.ndarray:
    """Processes the whole picture at random, spliced or not, and resizes it to (width, height)."""
    if rng.random() < 0.5:
        pixels = tone(pixels, rng)
    if rng.random() < 0.3:
        pixels = saturate(pixels, 0.0 if rng.random() < 0.15 else rng.uniform(1.1, 1.7))
    if rng.random() < 0.15:
        pixels = focus(pixels, rng)
    if rng.random() < 0.08:
        pixels = grain(pixels, rng)
    if rng.random() < 0.75:
        pixels = jpeg(pixels, rng, 50)
    if pixels.shape[1::-1] != size:
        pixels = resample(pixels, size, rng)
    return jpeg(pixels, rng, 50) if rng.random() < 0.15 else pixels


def captioned(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Adds one or two captions, watermarks or badges, mostly near the top or the bottom."""
    picture = Image.fromarray(pixels).convert("RGBA")
    for _ in range(rng.integers(1, 3)):
        layer = Image.new("RGBA", picture.size)
        _draw_caption(ImageDraw.Draw(layer), picture.size, rng)
        picture.alpha_composite(layer)
    return np.array(picture.convert("RGB"))


def _draw_caption(draw: ImageDraw.ImageDraw, size: tuple[int, int], rng: Generator) -> None:
    def colour() -> tuple[int, ...]:
        grey = [255 if rng.random() < 0.7 else 0] * 3
        return (*(grey if rng.random() < 0.6 else rng.integers(256, size=3).tolist()), opacity)

    opacity = 255 if rng.random() < 0.7 else int(rng.integers(90, 220))
    style = rng.random()
    badge = style < 0.25
    height = max(size[1] * log_uniform(rng, 0.04, 0.16), 4)
    font = ImageFont.load_default(height)
    alphabet = list(_ALPHABETS[rng.integers(len(_ALPHABETS))])
    text = "".join(rng.choice(alphabet, rng.integers(1, 5) if badge else rng.integers(4, 22)))
    down = rng.uniform(*_CAPTION_HEIGHTS[rng.integers(len(_CAPTION_HEIGHTS))])
    place = rng.uniform(0, 0.8 if badge else 0.4) * size[0], down * size[1]
    left, top, right, bottom = draw.textbbox(place, text, font) + height * np.array([-0.4, -0.4, 0.4, 0.4])
    if badge:
        draw.rounded_rectangle((left, top, right, bottom), int(rng.uniform(0, height)), colour())
    elif style < 0.45:
        draw.rectangle((0, top, size[0], bottom), colour())
    ink = colour()
    rim = ink if rng.random() < 0.5 else colour()
    draw.text(place, text, ink, font, stroke_width=round(height * rng.uniform(0, 0.07)), stroke_fill=rim)
