import io

import cv2
import numpy as np
import pytest
from PIL import Image

from forensics_base.errors import BadFile, UsageError
from input_pipeline.media.images import encode
from input_pipeline.media.masks import open_maps, read_grey, read_mask, read_mask_and_ignored
from tests.support import photo

GREY = photo()[:48, 200:264, 1]
A, B, RIM = np.zeros((3, 64, 96), bool)
A[13:35, 11:38], B[20:50, 58:85], RIM[11:37, 9:40] = True, True, True
RIM &= ~A
RED, GREEN, BLUE, WHITE = (200, 0, 0), (0, 200, 0), (0, 0, 255), (255, 255, 255)


def painted(ground, *areas, dtype=np.uint8):
    pixels = np.full((*A.shape, *np.shape(ground)), ground, dtype)
    for area, paint in areas:
        pixels[area] = paint
    return pixels


def with_palette(indices, colours):
    image, file = Image.fromarray(indices), io.BytesIO()
    image.putpalette([value for index in range(256) for value in colours.get(index, (0, 0, 0))])
    image.save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("name", ["x.tif", "x.png"])
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_a_turned_file_is_read_upright(tmp_path, name, mode):
    turned = Image.fromarray(np.rot90(GREY)).convert(mode)
    turned.getexif()[274] = 6
    turned.save(tmp_path / name, exif=turned.getexif())
    np.testing.assert_array_equal(read_grey(tmp_path / name), GREY)
    np.testing.assert_array_equal(read_mask(tmp_path / name), GREY.max() / 2 < GREY)


def test_masks_in_every_convention_are_one_mask():
    mask = np.zeros((32, 32), np.uint8)
    mask[8:20, 5:25] = 1
    soft = np.where(mask, 255, 0).astype(np.uint8)
    soft[7, 5:25], soft[8, 5:25] = 90, 170
    files = [encode(each, "PNG") for each in (mask, mask > 0, 255 * mask, soft, np.dstack([255 * mask] * 3))]
    files.append(encode(np.dstack([np.full_like(mask, 255)] * 3 + [255 * mask]), "PNG"))  # a painted layer
    for file in (*files, encode(255 * mask, "JPEG", quality=70)):
        np.testing.assert_array_equal(read_mask(file), mask)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("pixels", "rule", "wanted"),
    [
        (painted(RED, (A, GREEN)), "", A),
        (painted((0, 0, 0), (A, RED)), "", A),
        (painted((0, 0, 0), (A, (255, 128, 0))), "", A),
        (painted(120, (A, 200)), "", A),
        (painted(GREEN, (A, RED)), "red", A),
        (painted(GREEN, (A, RED)), "green", ~A),
        (painted(RED), "green", A & B),
        (painted(WHITE, (A, BLUE)), "dark", A),
        (painted((68, 1, 84), (A, (253, 231, 36))), "light", A),
        (painted(BLUE, (A, RED), (B, GREEN)), "red", A),
        (painted((0, 0, 0), (A, RED), (B, GREEN)), "nonzero", A | B),
        (painted(0, (A, 255), (B, 100)), "nonzero", A | B),
        (painted(0, (A, 255), (B, 160)), "light", A),
        (painted(255, (A, 0), (B, 100)), "dark", A),
        (painted(255, (A, 0)), "dark", A),
    ],
)
def test_colours_and_levels_are_read_where_clear_or_by_rule(pixels, rule, wanted, format):
    # JPEG keeps colour at half the resolution, so a pixel on the very edge may fall on either side.
    edge = cv2.morphologyEx(wanted.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    sure = ~(edge & (format == "JPEG" and pixels.ndim == 3))
    np.testing.assert_array_equal(read_mask(encode(pixels, format), rule)[sure], wanted[sure])


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (painted(GREEN, (A, RED)), r"\(red, green\).*--mask_rule=red"),
        (painted(WHITE, (A, RED)), r"\(red, white\).*--mask_rule=dark"),
        (painted((0, 0, 0), (A, RED), (B, GREEN)), "in colour.*--mask_rule=nonzero"),
        (painted(0, (A, 255), (B, 128)), "3 grey levels.*--mask_rule=nonzero"),
        (painted(0, (A, 255), (B, 40)), "3 grey levels"),
    ],
)
def test_an_unclear_mask_is_refused_with_the_rule_that_settles_it(pixels, cause, format):
    with pytest.raises(BadFile, match=cause):
        read_mask(encode(pixels, format))


@pytest.mark.parametrize(
    ("file", "rule", "wanted", "undecided"),
    [
        (encode(painted(0, (A, 1), (B, 2)), "PNG"), "", A | B, None),
        (encode(painted(0, (A, 1), (B, 2)), "PNG"), "light", B, None),
        (encode(painted((0, 0, 0), (A, 1), (B, 7)), "PNG"), "", A | B, None),
        (encode(painted(1, (A, 2)), "PNG"), "", A, None),
        (encode(painted(0, (A, 1), (RIM, 255)), "PNG"), "", A, RIM),
        (encode(painted(0, (A, 1), (RIM, 255)), "PNG"), "nonzero", A | RIM, None),
        (encode(painted(0, (RIM, 255)), "PNG"), "ignore_255", A & B, RIM),
        (encode(painted(0, (A, 1), (RIM, 65535), dtype=np.uint16), "PNG"), "", A, RIM),
        (encode(painted(0, (A, 40000), dtype=np.uint16), "PNG"), "", A, None),
        (encode(painted(0, (A, 1), (RIM, 0.3), dtype=np.float32), "TIFF"), "", A, None),
        (encode(painted(0, (A, 255), ((0, 0), 1)), "PNG"), "", A, None),
        (with_palette(painted(0, (A, 1), (RIM, 255)), {1: (128, 0, 0), 255: (224, 224, 192)}), "", A, RIM),
        (with_palette(painted(0, (A, 1), (B, 2)), {1: RED, 2: GREEN}), "", A | B, None),
        (with_palette(painted(1, (A, 0)), {0: WHITE}), "", A, None),
        (encode(painted((*WHITE, 0), (A, (0, 0, 0, 255))), "PNG"), "", A, None),
        (encode(painted((*GREEN, 0), (A, (*RED, 128))), "PNG"), "", A, None),
        (encode(painted((0, 0, 0, 255), (A, 0)), "PNG"), "light", A, None),
        (encode(painted(0), "PNG"), "", A & B, None),
        (encode(painted(255), "PNG"), "", A | ~A, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_layers_and_ignored_pixels(file, rule, wanted, undecided):
    mask, ignored = read_mask_and_ignored(file, rule)
    assert mask.dtype == bool
    np.testing.assert_array_equal(mask, wanted)
    np.testing.assert_array_equal(ignored, undecided)


@pytest.mark.parametrize(
    ("file", "rule", "cause"),
    [
        (encode(painted(1, (A, 2), (B, 3)), "PNG"), "", r"\(1, 2, 3\)"),
        (encode(painted((0, 0, 0, 255), (A, 0)), "PNG"), "", "transparent holes"),
        (encode(painted(0, (A, np.nan), dtype=np.float32), "TIFF"), "", "not finite"),
        (encode(painted(0, (A, 255)), "PNG"), "green", "is grey"),
        (encode(painted(0, (A, 1), (RIM, 255)), "JPEG"), "ignore_255", "Save it as PNG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_refusals(file, rule, cause):
    with pytest.raises(BadFile, match=cause):
        read_mask(file, rule)


def test_a_photo_in_place_of_a_mask_gets_a_warning(caplog):
    pixels = photo()[:256:2, 96:352:2]
    light = np.asarray(Image.fromarray(pixels).convert("F"))
    np.testing.assert_array_equal(read_mask(encode(pixels, "PNG")), light > light.max() / 2)
    assert "looks like a photo" in caplog.text


def test_an_unknown_rule_is_refused():
    with pytest.raises(UsageError, match=r"'grene'.*green"):
        read_mask(encode(A, "PNG"), "grene")


@pytest.mark.parametrize("seed", range(20))
def test_blur_and_compression_never_make_a_third_level(seed):
    rng, drawn = np.random.default_rng(seed), np.zeros((96, 128), np.uint8)
    for _ in range(rng.integers(1, 4)):
        cv2.circle(drawn, rng.integers(96, size=2).tolist(), int(rng.integers(6, 30)), 255, -1)
    file = encode(
        cv2.GaussianBlur(drawn, (0, 0), rng.uniform(0.1, 5)), "JPEG", quality=int(rng.integers(50, 101))
    )
    decoded = np.asarray(Image.open(io.BytesIO(file)))
    np.testing.assert_array_equal(read_mask(file), decoded > decoded.max() / 2)


@pytest.mark.parametrize(
    ("name", "pixels", "high"),
    [
        ("x.png", painted(0, (A, 204)), 0.8),
        ("x.png", painted((0, 0, 0), (A, 204)), 0.8),
        ("x.png", A, 1),
        ("x.png", painted(0, (A, 1)), 1),
        ("x.png", painted(0, (A, 40001), dtype=np.uint16), 40001 / 65535),
        ("x.png", painted(0, (A, 204), dtype=np.uint16), 0.8),
        ("x.tif", painted(0, (A, 0.001), dtype=np.float32), 0.001),
    ],
)
def test_a_map_of_any_depth(tmp_path, name, pixels, high):
    Image.fromarray(pixels).save(tmp_path / name)
    found = open_maps(tmp_path)(tmp_path / name)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, A * high, rtol=1e-6)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [(painted(BLUE, (A, RED)), "heat map"), (painted(-2, (A, 3), dtype=np.float32), "from -2 to 3")],
)
def test_a_map_that_holds_no_scores_is_refused(tmp_path, pixels, cause):
    Image.fromarray(pixels).save(tmp_path / "x.tif")
    with pytest.raises(BadFile, match=cause):
        open_maps(tmp_path)(tmp_path / "x.tif")


@pytest.mark.parametrize(
    ("other", "high", "said"),
    [
        (1, 1, "1 is read as a score of 1"),
        (230, 1 / 255, "count as faint"),
        (100, 1 / 255, "no score reaches"),
    ],
)
def test_the_maps_of_a_folder_share_a_scale(tmp_path, caplog, other, high, said):
    for name, level in ("a.png", 1), ("b.png", other):
        Image.fromarray(painted(0, (A, level))).save(tmp_path / name)
    (tmp_path / "broken.png").touch()
    read = open_maps(tmp_path)
    assert [read(tmp_path / "a.png").max() for _ in range(2)] == pytest.approx([high] * 2)
    assert caplog.text.count(said) == 1
