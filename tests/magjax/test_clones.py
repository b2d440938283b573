import io
import itertools
import json
import re
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import magjax
from forensics_base.errors import BadFile
from input_pipeline.media.images import encode
from input_pipeline.media.pixels import as_stored
from magjax.methods import METHODS, Method
from tests.support import photo

clones = METHODS["clones"]
SOURCE = (30, 40, 110, 100)


def ground(height=240, width=320, seed=0):
    """Like a photo, it has detail at every scale, and nothing in it repeats."""
    rng = np.random.default_rng(seed)
    grey = sum(
        cv2.resize(rng.normal(size=(height // cell + 2, width // cell + 2)), (width, height), interpolation=2)
        for cell in (2, 4, 8, 16)
    )
    return np.dstack([128 + 14 * grey] * 3).clip(0, 255).astype(np.uint8)


def pasted(pixels, change=np.copy, at=(180, 110), source=SOURCE):
    """The picture with a changed copy of its source, and the copy's box."""
    (left, top, right, bottom), (x, y), result = source, at, pixels.copy()
    copy = change(pixels[top:bottom, left:right])
    result[y : y + len(copy), x : x + copy.shape[1]] = copy
    return result, (x, y, x + copy.shape[1], y + len(copy))


def saved(pixels, format="JPEG", quality=85):
    return np.asarray(Image.open(io.BytesIO(encode(pixels, format, quality=quality))))


def assert_pair(pair, boxes, within=7):
    np.testing.assert_allclose(sorted(map(tuple, pair)), sorted(boxes), atol=within)


CHANGES = {
    "moved": np.copy,
    "turned": np.rot90,
    "upside down": lambda part: part[::-1, ::-1],
    "mirrored": np.fliplr,
    "enlarged": lambda part: cv2.resize(part, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC),
    "shrunk": lambda part: cv2.resize(part, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA),
    "darkened": lambda part: part * 0.8,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_and_its_source_are_marked_and_paired(change):
    pixels, copy = pasted(ground(), CHANGES[change])
    found = clones(saved(pixels))
    truth = np.zeros(pixels.shape[:2], bool)
    for left, top, right, bottom in SOURCE, copy:
        truth[top:bottom, left:right] = True
    marked = found.map > 0.5
    assert found.score > 0.5 and (marked & truth).sum() / (marked | truth).sum() > 0.8
    (pair,) = found.pairs
    assert_pair(pair, [SOURCE, copy])


def test_any_angle_in_a_real_photo():
    pixels = photo("chelsea.png")
    motion = cv2.getRotationMatrix2D((170, 115), 37, 1.1) + np.array([[0, 0, 200], [0, 0, 110]])
    disc = cv2.circle(np.zeros(pixels.shape[:2], np.uint8), (370, 225), 44, 1, -1)
    forged = np.where(disc[..., None], cv2.warpAffine(pixels, motion, disc.shape[::-1], flags=2), pixels)
    (pair,) = clones(saved(forged, "WEBP")).pairs
    assert_pair(pair, [(130, 75, 210, 155), (326, 181, 414, 269)])


def test_two_clones_are_told_apart_and_a_second_run_agrees():
    pixels, first = pasted(ground(), at=(200, 150))
    pixels, second = pasted(pixels, np.fliplr, at=(20, 160), source=(190, 20, 260, 80))
    found, again = clones(pixels), clones(pixels)
    one, other = sorted(found.pairs, key=lambda pair: max(box[0] + box[1] for box in pair))
    assert_pair(one, [(190, 20, 260, 80), second])
    assert_pair(other, [SOURCE, first])
    assert (found.score, found.pairs) == (again.score, again.pairs) and np.array_equal(found.map, again.map)


def test_a_copy_is_marked_across_its_flat_part_in_a_mostly_white_picture():
    pixels = np.full((240, 320, 3), 255, np.uint8)
    pixels[40:100, 30:110] = ground(60, 80)
    pixels[40:60, 55:85] = 255
    pixels, (left, top, right, bottom) = pasted(pixels)
    found = clones(pixels)
    assert (found.map[top:bottom, left:right] > 0.5).mean() > 0.95 and (found.map > 0).mean() < 0.25


def test_a_source_pasted_twice():
    pixels, first = pasted(ground(), at=(200, 150))
    pixels, second = pasted(pixels, at=(170, 20))
    marked = clones(saved(pixels)).map > 0.5
    assert all(
        marked[top:bottom, left:right].mean() > 0.8 for left, top, right, bottom in (SOURCE, first, second)
    )


def captioned():
    image = Image.fromarray(photo("chelsea.png"))
    font = ImageFont.load_default(40)
    for y in 5, 240:
        ImageDraw.Draw(image).text(
            (20, y), "WHEN YOU SEE IT", "white", font, stroke_width=2, stroke_fill="black"
        )
    return np.asarray(image)


def watermarked(pixels, text="stockpix", size=38, step=(220, 132), angle=0):
    """Under a grid of half-transparent lettering."""
    height, width = pixels.shape[:2]
    layer, font = Image.new("L", (2 * width, 2 * width)), ImageFont.load_default(size)
    for x, y in itertools.product(range(0, 2 * width, step[0]), range(0, 2 * width, step[1])):
        ImageDraw.Draw(layer).text((x, y), text, 140, font, stroke_width=1)
    alpha = np.asarray(layer.rotate(angle, Image.Resampling.BICUBIC))[width // 2 :, width // 2 :] / 255
    return (pixels + alpha[:height, :width, None] * (255 - pixels)).astype(np.uint8)


def look_alikes():
    """The same shapes twice, each with a grain of its own."""
    shapes = cv2.GaussianBlur(pasted(ground())[0], (0, 0), 2)
    return (shapes + np.random.default_rng(1).normal(0, 5, (240, 320, 1))).clip(0, 255).astype(np.uint8)


HONEST = {
    "a cat": lambda: photo("chelsea.png"),
    "bricks": lambda: photo("brick.png")[:300, :300],
    "a printed page": lambda: photo("page.png"),
    "a caption": captioned,
    "a watermark": lambda: watermarked(photo("rocket.jpg")),
    "a slanted watermark": lambda: watermarked(photo("rocket.jpg"), "PHOTOBANK", 30, (260, 110), 30),
    "look-alikes": look_alikes,
    "wallpaper": lambda: np.tile(ground(100, 100), (4, 5, 1)),
    "tiles": lambda: np.tile(ground(40, 40), (6, 8, 1)),
}


@pytest.mark.parametrize("name", HONEST)
def test_what_repeats_honestly_is_not_flagged(name):
    found = clones(saved(HONEST[name]()))
    assert found.score <= 0.5 and found.map.max() <= 0.5 and found.pairs == ()


def test_a_stock_photos_watermark_is_no_clone(real_data):
    assert clones(real_data / "awkward/honest/watermark_rocket.jpg").score < 0.5


def test_a_clone_is_found_under_a_watermark():
    pixels, copy = pasted(ground())
    (pair,) = clones(saved(watermarked(pixels, size=16, step=(110, 75)))).pairs
    assert_pair(pair, [SOURCE, copy], within=15)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (17, 16), (37, 51), (1, 5000), (40_000, 3), (24, 3000)])
def test_tiny_flat_and_long_pictures(shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    for pixels in noise, np.full_like(noise, 200):
        found = clones(pixels)
        assert found.map.shape == shape and found.score < 0.5


def with_peak_memory(pixels):
    tracemalloc.start()
    try:
        return clones.function(pixels), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_photo_has_its_boxes_in_its_own_pixels_and_bounded_memory():
    source = (600, 800, 1800, 1700)
    pixels, copy = pasted(cv2.resize(ground(800, 1200), (6000, 4000)), at=(3901, 2502), source=source)
    found, peak = with_peak_memory(pixels)
    assert peak < 2 * found.map.nbytes
    assert_pair(*found.pairs, [source, copy], within=30)


def test_a_picture_that_is_all_one_pattern_takes_bounded_memory():
    found, peak = with_peak_memory(np.tile(ground(16, 16), (32, 32, 1)))
    assert peak < 50e6 and found.score < 0.5


def test_detect_writes_the_pairs_of_a_turned_photo_with_bars_and_joins_them(tmp_path):
    pixels, copy = pasted(ground())
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(as_stored(np.pad(pixels, ((50, 50), (0, 0), (0, 0))), 6)).save(
        tmp_path / "a.png", exif=exif
    )
    Image.fromarray(ground()).save(tmp_path / "b.png")
    returned = magjax.detect([tmp_path / "a.png", tmp_path / "b.png"], tmp_path / "out", "clones")
    forged, honest = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert returned == [forged, honest] and "pairs" not in honest
    assert_pair(*forged["pairs"], [np.add(box, (0, 50, 0, 50)).tolist() for box in (SOURCE, copy)])
    line = re.search(
        r'<line x1="(.*?)" y1="(.*?)" x2="(.*?)" y2="(.*?)"', (tmp_path / "out/report.html").read_text()
    )
    assert_pair(np.array(line.groups(), float).reshape(2, 2), [(70, 120), (220, 190)])


def box_of(marked):
    rows, columns = np.nonzero(marked)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pairs_follow_the_map_through_trimming_and_turning(orientation, stored):
    def red_and_green(pixels):
        red, green = ((pixels == colour).all(2) for colour in ((255, 0, 0), (0, 255, 0)))
        return magjax.Detection(red * 1.0, 1.0, [(box_of(red), box_of(green))])

    pixels = ground(60, 90)
    pixels[5:12, 20:45], pixels[30:50, 70:74] = (255, 0, 0), (0, 255, 0)
    framed = as_stored(np.pad(pixels, ((10, 10), (20, 20), (0, 0))), orientation)
    found = Method("mine", red_and_green, as_stored=stored, trims=True).examine(framed, orientation)
    assert found.pairs == (((40, 15, 65, 22), (90, 40, 94, 60)),) and box_of(found.map) == found.pairs[0][0]


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (None, "two boxes"),
        ([(0, 0, 1, 1), (2, 2, 3, 3)], "two boxes"),
        ([((0, 0, 1, 1), (2, 2))], "two boxes"),
        ([((0, 0, 1, 1), (2, 2, 3, 7))], "within 8×6"),
        ([((0, 0, 1, 1), (3, 2, 2, 3))], "left, top, right, bottom"),
        ([((0, 0, 1, 1), (2, 2, 3, np.nan))], "left, top, right, bottom"),
    ],
)
def test_wrong_pairs_are_the_methods_error(pairs, cause):
    with pytest.raises(BadFile, match=f"mine failed.*{cause}"):
        Method("mine", lambda pixels: magjax.Detection(np.zeros((6, 8)), 0, pairs))(ground(6, 8))


def test_pairs_become_whole_numbers_that_fit_in_json():
    given = np.array([[(0.5, 0, 1.2, 1), (2, 2, 8, 6)]], np.float32)
    found = Method("mine", lambda pixels: magjax.Detection(np.zeros((6, 8)), 0, given))(ground(6, 8))
    assert json.dumps(found.pairs) == "[[[0, 0, 2, 1], [2, 2, 8, 6]]]"
