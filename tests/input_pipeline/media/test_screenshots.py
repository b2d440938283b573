import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import magjax
import magjax_check
from benchmarks.made_up_screenshots import STYLES, screenshot
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.screenshots import photo_windows
from tests.input_pipeline.media.chats import THEMES, chat
from tests.magjax.commands.test_detect import Page, save
from tests.magjax_check.conftest import red_faces, squares  # noqa: F401
from tests.qnetjax.video.scenes import GREEN, RED, scene

PHOTOS = data.coffee(), data.chelsea(), data.rocket()[:, :300]


def boxes_in(pixels):
    return sorted(
        (rows.start, rows.stop, columns.start, columns.stop) for rows, columns in photo_windows(pixels)
    )


@pytest.mark.parametrize("theme", THEMES)
@pytest.mark.parametrize(("format", "scale"), [("PNG", 1), ("JPEG", 1), ("PNG", 2)])
def test_each_photo_of_a_chat_is_found(theme, format, scale):
    page, wanted = chat(PHOTOS, theme)
    saved = Image.open(io.BytesIO(encode(page.repeat(scale, 0).repeat(scale, 1), format)))
    np.testing.assert_allclose(np.divide(boxes_in(np.asarray(saved)), scale), wanted, atol=4)


def test_an_ordinary_picture_stays_whole():
    rows, columns = np.ogrid[:400, :600]
    studio = np.where(np.hypot(rows - 200, columns - 300)[..., None] < 150, data.coffee(), np.uint8(255))
    landscape = np.where(rows[..., None] < 200, np.uint8((120, 160, 240)), data.coffee())
    pasted_on_a_sky = landscape.copy()
    pasted_on_a_sky[30:150, 200:350] = data.chelsea()[100:220, 150:300]
    blanks = [np.zeros((*shape, 3), np.uint8) for shape in ((1, 1), (200, 2), (300, 300))]
    greys = data.moon(), data.camera(), data.clock(), data.coins()
    dull = [*(np.dstack([each] * 3) for each in greys), data.coffee() // 16, data.hubble_deep_field()]
    for pixels in *PHOTOS, data.astronaut(), studio, landscape, pasted_on_a_sky, *dull, *blanks:
        assert boxes_in(pixels) == [(0, pixels.shape[0], 0, pixels.shape[1])]


def test_a_caption_or_ripples_make_no_page_of_a_dull_photo():
    text = "When you finally see the thing that\neveryone was talking about today"
    for dull in 255 * (data.astronaut() / 255) ** 3 * 0.2, data.rocket() * 0.2 + 165:
        meme = Image.fromarray(dull.astype(np.uint8))
        ImageDraw.Draw(meme).text((10, 10), text, "white", ImageFont.load_default(28))
        assert boxes_in(np.asarray(meme)) == [(0, meme.height, 0, meme.width)]
    rows, columns = np.ogrid[:480, :640]
    ripples = 40 * np.sin(columns * 1.2) * (rows % 40 < 10) * (columns % 80 < 50)
    grain = np.random.default_rng(0).normal(0, 2, ripples.shape)
    sand = np.dstack([100 + columns / 6 + ripples + grain] * 3).astype(np.uint8)
    assert boxes_in(sand) == [(0, 480, 0, 640)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_photos_are_found_among_wallpaper_avatars_and_round_corners(style, format):
    page, wanted = screenshot([PHOTOS[1], PHOTOS[0][:, 100:551]], STYLES[style], data.astronaut())
    found = boxes_in(read_upright(encode(page, format, quality=85, compress_level=1)))
    np.testing.assert_allclose(found, wanted, atol=0 if format == "PNG" else 2)


def test_a_subject_keeps_its_plain_ground_in_a_chat():
    rows, columns = np.ogrid[:400, :600]
    studio = np.where(np.hypot(rows - 200, columns - 300)[..., None] < 100, data.coffee(), np.uint8(255))
    page, wanted = screenshot([studio], STYLES["dark doodles"], data.astronaut())
    assert boxes_in(page) == wanted


def test_a_clone_is_found_in_its_photo_and_repeated_avatars_are_none(tmp_path):
    cloned = PHOTOS[1].copy()
    cloned[190:280, 20:120] = cloned[70:160, 120:220]
    pages = [screenshot(each, STYLES["doodles"], data.astronaut()) for each in ([cloned], [PHOTOS[1]], [])]
    paths = [save(tmp_path / f"in/{index}.png", page) for index, (page, _) in enumerate(pages)]
    forged, honest, words = magjax.detect(paths, tmp_path / "out", "clones")
    assert [each["flagged"] for each in (forged, honest, words)] == [True, False, None]
    assert "screenshot" in honest["note"] and "no photo" in words["note"]
    top, _, left, _ = pages[0][1][0]
    wanted = np.add([(20, 190, 120, 280), (120, 70, 220, 160)], (left, top) * 2)
    np.testing.assert_allclose(sorted(forged["pairs"][0]), wanted, atol=12)


@pytest.mark.usefixtures("red_faces")
def test_faces_are_sought_in_the_photos_alone(tmp_path):
    photo, avatar = PHOTOS[1] // 2, np.full((40, 40, 3), RED, np.uint8)
    photo[50:150, 60:160] = scene((0, 0, 100, GREEN))[:100, :100]
    pages = [screenshot(each, STYLES["dark"], avatar) for each in ([photo, photo], [])]
    paths = [save(tmp_path / f"in/{index}.png", page) for index, (page, _) in enumerate(pages)]
    both, none = magjax_check.check(paths, tmp_path / "out", checks="faces,clones")
    assert both["findings"]["faces"]["flagged"] is False and "2 photos" in both["note"]
    assert all(each["flagged"] is None and "no photo" in each["note"] for each in none["findings"].values())
    assert "no photo" in Page(tmp_path / "out").text
