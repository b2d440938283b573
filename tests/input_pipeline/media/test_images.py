import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from forensics_base.errors import BadFile
from input_pipeline.media.images import encode, read_photo, read_upright, upright_size
from input_pipeline.media.pixels import upright
from tests.support import huge_png, photo

PIXELS = photo()[:48, 200:264]
GREY = PIXELS[..., 1]


@pytest.mark.parametrize(
    ("name", "make", "wanted", "tolerance"),
    [
        ("grey.png", lambda: Image.fromarray(GREY), GREY[..., None], 0),
        ("palette.png", lambda: Image.fromarray(GREY).convert("P"), GREY[..., None], 0),
        ("alpha.png", lambda: Image.fromarray(PIXELS).convert("RGBA"), PIXELS, 0),
        ("cmyk.tif", lambda: Image.fromarray(PIXELS).convert("CMYK"), PIXELS, 0),
        ("cmyk.jpg", lambda: Image.fromarray(PIXELS).convert("CMYK"), PIXELS, 3),
        ("deep.png", lambda: Image.fromarray(GREY * np.uint16(257)), GREY[..., None], 0),
        ("deep.tif", lambda: Image.fromarray(GREY * np.uint16(257)), GREY[..., None], 0),
        ("float.tif", lambda: Image.fromarray(GREY / np.float32(255)), GREY[..., None], 0),
        ("web.webp", lambda: Image.fromarray(PIXELS), PIXELS, 3),
        ("phone.heic", lambda: Image.fromarray(PIXELS), PIXELS, 3),
    ],
)
def test_every_mode_gives_the_same_rgb(tmp_path, name, make, wanted, tolerance):
    make().save(tmp_path / name, **({"quality": 95} if tolerance else {}))
    found = read_photo(tmp_path / name).pixels
    assert (found.shape, found.dtype) == (PIXELS.shape, np.uint8)
    assert np.abs(found.astype(int) - wanted).mean() <= tolerance


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_are_as_stored_and_turn_as_pillow_turns_them(format, orientation):
    image = Image.fromarray(PIXELS)
    image.getexif()[274] = orientation
    found = read_photo(encode(PIXELS, format, exif=image.getexif(), lossless=True))
    np.testing.assert_array_equal(found.pixels, PIXELS)
    np.testing.assert_array_equal(upright(found.pixels, found.orientation), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", ["x.tif", "x.png"])
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_every_reader_turns_a_file_on_disk(tmp_path, name, mode):
    turned = Image.fromarray(np.rot90(GREY)).convert(mode)
    turned.getexif()[274] = 6
    turned.save(tmp_path / name, exif=turned.getexif())
    np.testing.assert_array_equal(read_upright(tmp_path / name)[..., 0], GREY)
    assert upright_size(tmp_path / name) == (64, 48)


def test_a_mistyped_exif_tag_does_no_harm():
    exif = Image.Exif()
    exif[274], exif[271] = 6, "72"
    clean = encode(PIXELS, "JPEG", exif=exif)
    sloppy = clean.replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02", 1)  # XResolution, as text
    assert Image.open(io.BytesIO(sloppy)).getexif()[282] == "72"
    np.testing.assert_array_equal(read_upright(sloppy), read_upright(clean))


def test_floating_point_values_of_another_range_are_refused():
    with pytest.raises(BadFile, match="from 0 to 1"):
        read_photo(encode(GREY.astype(np.float32), "TIFF"))


@pytest.mark.parametrize("side", [12_500, 40_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(BadFile, match="150 million"):
        read_photo(huge_png(side))
