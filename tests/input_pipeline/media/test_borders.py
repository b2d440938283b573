import numpy as np
import pytest
from skimage import data

from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import content_box

PICTURE = data.chelsea()[::2, ::2]
HEIGHT, WIDTH = PICTURE.shape[:2]


def framed(pixels, widths, colour):
    planes = [np.pad(pixels[..., i], np.reshape(widths, (2, 2)), constant_values=colour[i]) for i in range(3)]
    return np.dstack(planes)


def saved(pixels, format):
    return read_upright(encode(pixels, format, quality=75))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (30, 90, 200)])
@pytest.mark.parametrize("widths", [(37, 37, 0, 0), (0, 0, 150, 151), (21, 70, 13, 44)])
def test_bars_and_frames_are_found(format, colour, widths):
    top, left = widths[::2]
    assert content_box(saved(framed(PICTURE, widths, colour), format)) == (
        top,
        top + HEIGHT,
        left,
        left + WIDTH,
    )


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP"])
def test_a_frame_within_a_frame(format):
    twice = framed(framed(PICTURE, (35, 35, 0, 0), (0, 0, 0)), (26, 26, 19, 19), (240, 240, 245))
    assert content_box(saved(twice, format)) == (61, 61 + HEIGHT, 19, 19 + WIDTH)


def test_flat_parts_of_a_photo_are_no_bars():
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    ball = np.hypot(rows - HEIGHT / 2, columns - WIDTH / 2)[..., None] < 50
    skies = [framed(PICTURE, (60, 0, 0, 0), (level,) * 3) for level in (0, 255)]
    sky_and_sea = framed(skies[1], (0, 60, 0, 0), (20, 60, 120))
    studios = [np.where(ball, PICTURE, np.uint8(level)) for level in (0, 255)]
    blanks = [np.zeros((*shape, 3), np.uint8) for shape in ((1, 1), (200, 2), (90, 90))]
    for pixels in (PICTURE, data.hubble_deep_field(), *skies, sky_and_sea, *studios, *blanks):
        assert content_box(pixels) == (0, pixels.shape[0], 0, pixels.shape[1])
