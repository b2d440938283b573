"""Text and logos, which honest pictures carry too."""

import string

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from input_pipeline.splices import history

_ALPHABETS = string.ascii_uppercase + "   ", string.ascii_lowercase + "    ", string.digits + "/: "


def captioned(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """With one or two captions, watermarks or badges, mostly near the top or the bottom."""
    picture = Image.fromarray(pixels).convert("RGBA")
    for _ in range(rng.integers(1, 3)):
        layer = Image.new("RGBA", picture.size)
        _write(ImageDraw.Draw(layer), picture.size, rng)
        picture.alpha_composite(layer)
    return np.array(picture.convert("RGB"))


def _write(draw: ImageDraw.ImageDraw, size: tuple[int, int], rng: Generator) -> None:
    def colour() -> tuple[int, ...]:
        grey = [255 * int(rng.random() < 0.7)] * 3
        return (*(grey if rng.random() < 0.6 else rng.integers(256, size=3).tolist()), opacity)

    opacity, style = 255 if rng.random() < 0.7 else int(rng.integers(90, 220)), rng.random()
    height = max(size[1] * history.log_uniform(rng, 0.04, 0.16), 4)
    letters = rng.choice(
        list(_ALPHABETS[rng.integers(3)]), rng.integers(*(1, 5) if style < 0.25 else (4, 22))
    )
    text, font = "".join(letters), ImageFont.load_default(height)
    down = rng.uniform(*((0, 0.1), (0.75, 0.95), (0.75, 0.95), (0, 0.9))[rng.integers(4)])
    place = rng.uniform(0, 0.8 if style < 0.25 else 0.4) * size[0], down * size[1]
    left, top, right, bottom = draw.textbbox(place, text, font) + height * np.array([-0.4, -0.4, 0.4, 0.4])
    if style < 0.25:
        draw.rounded_rectangle((left, top, right, bottom), int(rng.uniform(0, height)), colour())
    elif style < 0.45:
        draw.rectangle((0, top, size[0], bottom), colour())
    ink = colour()
    rim = ink if rng.random() < 0.5 else colour()
    draw.text(place, text, ink, font, stroke_width=round(height * rng.uniform(0, 0.07)), stroke_fill=rim)
