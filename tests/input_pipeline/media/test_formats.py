"""Transparency, unusual TIFFs, raw files, JPEGs without an end, and files of several pictures."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from forensics_base.errors import BadFile
from input_pipeline.media.images import encode, read_photo, read_upright
from input_pipeline.media.masks import read_indices
from tests.support import huge_png, photo, start

PIXELS = np.ascontiguousarray(photo()[60:108, 200:264])
GREY = PIXELS[..., 1]
ALPHA = np.tile(np.uint8([0, 90, 200, 255]).repeat(16), (48, 1))


def on_white(colours, alpha=ALPHA):
    return np.atleast_3d(colours) * (alpha[..., None] / 255) + 255 - alpha[..., None]


def error(content, wanted):
    return np.abs(read_photo(content).pixels - np.atleast_3d(wanted).astype(float))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(values, bits, colour_type, transparent):
    """What Pillow cannot write."""
    rows = values.astype(">u2").view(np.uint8) if bits == 16 else values[:, ::2] << 4 | values[:, 1::2]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", *values.shape[1::-1], bits, colour_type, 0, 0, 0),
        b"tRNS" + np.array(transparent, ">u2").tobytes(),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("format", "colours", "tolerance"),
    [(format, PIXELS, 0.5) for format in ("PNG", "TIFF", "WEBP", "JPEG2000")]
    + [("PNG", GREY, 0.5), ("TIFF", GREY, 0.5), ("AVIF", PIXELS, 2), ("HEIF", PIXELS, 2)],
)
def test_alpha_is_laid_on_white(format, colours, tolerance):
    content = encode(
        np.dstack([colours, ALPHA]), format, lossless=True, **{"quality": 100} if tolerance > 1 else {}
    )
    assert error(content, on_white(colours)).mean() <= tolerance


def test_a_photo_says_where_it_is_transparent():
    found = read_photo(encode(np.dstack([PIXELS, ALPHA]), "PNG"))
    np.testing.assert_array_equal(found.transparent, ALPHA == 0)
    assert "transparent" in found.note
    opaque = read_photo(encode(np.dstack([PIXELS, ALPHA | 255]), "PNG"))
    assert (opaque.transparent, opaque.note) == (None, None)


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_a_palette_may_be_transparent(format):
    image = Image.fromarray(np.uint8(ALPHA > 0), "P")
    image.putpalette([10, 20, 30, 200, 100, 0])
    image.save(file := io.BytesIO(), format, transparency=0)
    assert error(file.getvalue(), np.where(ALPHA[..., None], (200, 100, 0), 255)).max() == 0


def test_one_colour_may_be_transparent_at_any_depth():
    hole = ALPHA == 0
    grey, colour = np.where(hole, 17, GREY // 34 * 17 + 34), np.where(hole[..., None], (1, 2, 3), PIXELS)
    grey, colour = grey.astype(np.uint8), colour.astype(np.uint8)
    for content, shown in [
        (encode(grey, "PNG", transparency=17), grey),
        (encode(colour, "PNG", transparency=(1, 2, 3)), colour),
        (png(grey // 17, 4, 0, 1), grey),
        (png(grey * np.uint16(257), 16, 0, 17 * 257), grey),
        (png(colour * np.uint16(257), 16, 2, (257, 514, 771)), colour),
    ]:
        assert error(content, on_white(shown, np.uint8(255) * ~hole)).max() == 0


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb", "separated"])
def test_every_layout_of_a_tiff_gives_the_same_picture(dtype, photometric):
    shown = GREY[..., None] if photometric.startswith("minis") else PIXELS
    inks = shown / 255 if photometric in ("minisblack", "rgb") else 1 - shown / 255
    inks = np.dstack([inks, 0 * GREY]) if photometric == "separated" else inks
    layouts = itertools.product(
        [None, "unassalpha", "assocalpha", "unspecified"], [0, 1], [None, "zlib"], "<>"
    )
    for extra, planar, compression, byteorder in layouts:
        shares = inks * ALPHA[..., None] / 255 if extra == "assocalpha" else inks
        shares = np.dstack([shares, ALPHA / 255]) if extra else shares
        values = (
            shares.astype(dtype) if dtype[0] == "f" else (shares * np.iinfo(dtype).max).round().astype(dtype)
        )
        content = tiff(
            (np.moveaxis(values, 2, 0) if planar else values).squeeze(),
            photometric=photometric,
            planarconfig=["contig", "separate"][planar] if values.shape[2] > 1 else None,
            extrasamples=extra and [extra],
            compression=compression,
            byteorder=byteorder,
            rowsperstrip=20,
        )
        wanted = on_white(shown) if extra in ("unassalpha", "assocalpha") else shown
        assert error(content, wanted).max() <= (2 if extra else 0), (extra, planar, compression, byteorder)


def test_a_planar_tiff_keeps_its_orientation_and_camera():
    tags = [(274, "H", 1, 6), (271, "s", 0, "Acme")]
    content = tiff(np.moveaxis(np.rot90(PIXELS), 2, 0), photometric="rgb", planarconfig=2, extratags=tags)
    np.testing.assert_array_equal(read_upright(content), PIXELS)
    assert read_photo(content).exif["Make"] == "Acme"


@pytest.mark.parametrize("values", [GREY.astype("i4"), GREY.astype("i4") * 257, GREY / np.float32(255)])
def test_deep_grey_that_only_pillow_unpacks(values):
    assert error(encode(values, "TIFF", compression="tiff_lzw"), GREY).max() == 0


def test_a_wide_class_map_keeps_its_numbers():
    classes = np.arange(600, dtype="i4").reshape(20, 30)
    np.testing.assert_array_equal(read_indices(tiff(classes)), classes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tiff(GREY.astype("i2") * 100 - 9000), "signed 16-bit values run from -"),
        (tiff(GREY.astype("u4") << 12), "32-bit values run from"),
        (tiff(PIXELS.astype("f4"), photometric="rgb"), "not all from 0 to 1"),
        (tiff(np.where(ALPHA, GREY / 255, np.nan)), "not all from 0 to 1"),
        (tiff(GREY.astype("c8")), "64-bit complex"),
        (tiff(PIXELS, compression="zlib")[:-500], "truncated"),
        (encode(PIXELS, "TIFF", compression="tiff_lzw")[:-500], "truncated"),
    ],
    ids=range(7),
)
def test_other_tiffs_are_refused_with_the_cause(content, cause):
    with pytest.raises(BadFile, match=cause):
        read_photo(content)


def nef():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(PIXELS, subfiletype=1, subifds=1)
        writer.write(np.zeros((96, 128), "u2"), photometric="cfa")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.tif", tiff(PIXELS, extratags=[(50706, "B", 4, (1, 4, 0, 0))])),
        ("x.jpg", nef()),
        ("x.ARW", tiff(PIXELS)),
        ("x.cr3", b"anything"),
        ("x.jpg", b"II*\0\x10\0\0\0CR\2\0" + bytes(40)),
        ("x.mp4", b"\0\0\0\x18ftypcrx " + bytes(40)),
        ("x", b"FUJIFILMCCD-RAW " + encode(PIXELS, "JPEG")),
    ],
    ids=range(7),
)
def test_a_raw_file_is_refused_under_any_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadFile, match="camera's raw file"):
        read_photo(tmp_path / name)


def test_a_png_under_a_raw_name_is_read(tmp_path):
    (tmp_path / "x.dng").write_bytes(encode(PIXELS, "PNG"))
    assert error(tmp_path / "x.dng", PIXELS).max() == 0


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}]
)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(options):
    whole = encode(PIXELS, "JPEG", quality=90, **options)
    for missing in 1, 2:
        assert error(whole[:-missing], read_photo(whole).pixels).max() == 0
    assert error(whole + b"a phone's trailer", read_photo(whole).pixels).max() == 0
    markers = [i for i in range(whole.index(b"\xff\xda"), len(whole) - 2) if whole[i] == 255 and whole[i + 1]]
    for length in (len(whole) - 6, len(whole) // 2 + 300, *markers, *np.add(markers, 2)):
        with pytest.raises(BadFile):
            read_photo(whole[:length])


@pytest.mark.parametrize(
    ("format", "parts"),
    [
        ("GIF", "frames"),
        ("PNG", "frames"),
        ("WEBP", "frames"),
        ("AVIF", "frames"),
        ("TIFF", "pages"),
        ("MPO", "pictures"),
        ("HEIF", "pictures"),
    ],
)
def test_the_note_says_that_one_of_several_was_judged(format, parts):
    others = [Image.fromarray(255 - PIXELS), Image.fromarray(PIXELS // 2)]
    found = read_photo(encode(PIXELS, format, save_all=True, append_images=others))
    assert f"of its 3 {parts} was judged" in found.note
    assert np.abs(found.pixels - PIXELS.astype(int)).mean() < 6
    assert read_photo(encode(PIXELS, format)).note is None


def test_a_thumbnail_is_no_page():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(PIXELS[::4, ::4], subfiletype=1)
        writer.write(PIXELS)
    assert error(file.getvalue(), PIXELS).max() == 0 and read_photo(file.getvalue()).note is None


def test_what_an_animated_png_never_shows_is_not_judged():
    frames = [Image.fromarray(PIXELS), Image.fromarray(PIXELS // 2)]
    content = encode(255 - PIXELS, "PNG", save_all=True, append_images=frames, default_image=True)
    assert error(content, PIXELS).max() == 0 and "2 frames" in read_photo(content).note


def test_threads_read_in_silence_and_leave_the_warning_filters_alone(tmp_path):
    (tmp_path / "large.png").write_bytes(huge_png(12_500))
    (tmp_path / "exif.jpg").write_bytes(encode(PIXELS, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0"))
    (tmp_path / "cut.tif").write_bytes(tiff(PIXELS, compression="zlib")[:-500])
    (tmp_path / "head.tif").write_bytes(b"II*\0\xff\xff\0\0")
    script = """
import sys, warnings
from concurrent.futures import ThreadPoolExecutor
from input_pipeline.media.images import read_photo

before = list(warnings.filters)
with ThreadPoolExecutor(4) as pool:
    reads = [pool.submit(read_photo, path) for path in sys.argv[1:] * 20]
assert sum(read.exception() is None for read in reads) == 20 and warnings.filters == before
"""
    process = start("-c", script, *tmp_path.iterdir())
    assert (process.communicate()[1], process.returncode) == ("", 0)
