"""The report that `magjax-check` and both `detect` commands share, in a real browser."""

import datetime
import hashlib
import shutil
from importlib.metadata import version

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image
from playwright.sync_api import expect

import magjax
import qnetjax
from forensics_core import runner
from input_pipeline.media.images import encode, read_photo, read_upright
from input_pipeline.media.video import Frames
from magjax.baselines.classical import why_blind
from qnetjax.people import stretches
from tests.magjax.commands.test_detect import PIXELS, Page, save
from tests.magjax_check.conftest import red_faces, squares  # noqa: F401
from tests.qnetjax.video.scenes import BLUE, GREEN, RED, film, scene
from tests.support import photo

expect.set_options(timeout=30_000)  # a busy machine must not fail a test
VIDEO = "document.querySelector('video')"


def red(pixels):
    return pixels[..., 0] / 255


def visit(page, out):
    """Returns the list of what the page asks for that is not on this disk."""
    asked = []
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or asked.append(r.url))
    page.goto((out / "report.html").as_uri())
    return asked


def seen(locator):
    return read_upright(locator.screenshot()).astype(int)


def view_box(page):
    return np.array(page.get_attribute(".stage", "viewBox").split(), float)


@pytest.mark.parametrize("room", [10**7, 0], ids=["in the page", "beside it"])
def test_a_photo_zooms_to_its_own_pixels_with_the_overlay_in_step(page, tmp_path, monkeypatch, room):
    monkeypatch.setattr(runner, "_ROOM", room)
    pixels = np.zeros((1000, 2000, 3), np.uint8)
    pixels[:, ::2, 2], pixels[300:500, 1400:1600, 0] = 255, 255  # stripes that any smaller copy loses
    file = save(tmp_path / "фото #1?.png", pixels)
    magjax.detect(file, tmp_path / "out", red, with_originals=True)
    assert (tmp_path / "out/report_files").exists() == (not room)
    asked, stage = visit(page, tmp_path / "out"), page.locator(".stage")
    page.wait_for_function("document.querySelector('#f1').getAttribute('href').startsWith('data:image/png')")
    page.locator(".close-ups button").press("Enter")
    assert view_box(page)[:2] + view_box(page)[2:] / 2 == pytest.approx((1500, 400), abs=1)

    stage.focus()
    for key in "1++++":
        page.keyboard.press(key)
    expect(page.locator("output")).to_have_text("506%")
    box = stage.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 20 + 506, box["y"] + 50)
    page.mouse.up()
    assert view_box(page)[0] + view_box(page)[2] / 2 == pytest.approx(1400, abs=1)  # the region's left edge
    page.get_by_label("Outlines").uncheck()
    page.get_by_label("Overlay").fill("1")
    left, right = np.array_split(seen(stage)[100, 10:-10], 2)
    assert set(left[:-20, 2]) == {0, 255} and left[:-20, 0].max() == 0
    assert right[20:, 0].min() > 250 and np.ptp(right[20:, 2]) < 10

    page.get_by_label("Noise").check()
    expect(page.locator(".computed[href]")).to_have_count(1)
    expect(page.get_by_text("What a small median filter")).to_be_visible()
    expect(page.locator(".overlay")).to_be_hidden()
    assert page.get_attribute(".original", "href") == file.as_uri() and not asked


def test_printing_after_a_zoom_gives_the_whole_photo_and_keeps_the_zoom(page, tmp_path):
    magjax.detect(save(tmp_path / "x.png"), tmp_path / "out", red)
    visit(page, tmp_path / "out")
    expect(page.locator("output")).not_to_be_empty()
    page.locator(".stage").dblclick()
    zoomed, whole = view_box(page), [0, 0, *PIXELS.shape[1::-1]]
    assert zoomed[2] == whole[2] / 2
    width = "document.querySelector('.stage').viewBox.baseVal.width"
    page.evaluate(f"addEventListener('beforeprint', () => {{ printed = {width} }})")
    page.pdf()
    assert page.evaluate("printed") == whole[2] and view_box(page) == pytest.approx(zoomed)
    page.emulate_media(media="print")
    expect(page.locator(".stage")).to_have_attribute("viewBox", " ".join(map(str, whole)))


def test_error_levels_and_noise_show_a_fresh_patch_in_a_turned_jpeg(page, tmp_path):
    pixels, turned = np.full((128, 256, 3), 100, np.uint8), Image.Exif()
    pixels[:, 128:] += np.random.default_rng(0).integers(30, size=(128, 128, 1), dtype=np.uint8)
    turned[274] = 6
    (tmp_path / "x.jpg").write_bytes(encode(np.rot90(pixels), "JPEG", quality=100, exif=turned))
    magjax.detect(
        tmp_path / "x.jpg", tmp_path / "out", lambda pixels: magjax.Detection(red(pixels) + 0.1, 0.2)
    )
    visit(page, tmp_path / "out")
    expect(page.locator(".box")).to_have_count(0)  # it has regions, but is not flagged
    for view in "Error levels", "Noise":
        page.get_by_label(view).check()
        expect(page.locator(".computed[href]")).to_have_count(1)
        page.evaluate("document.querySelector('.computed').decode()")
        flat, grainy = np.array_split(seen(page.locator(".stage"))[20:-20, 20:-20], 2, axis=1)
        assert flat[:, :-40].std() < 2 and grainy.std() > 15


def test_a_long_report_filters_sorts_prints_and_fits_a_phone(page, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_CROWD", 3)
    levels = {"a10" + "_long" * 30: 250, "a9": 20, "b": 200, "c": 100}
    files = [
        save(tmp_path / f"in/{name}.png", np.full((40, 60, 3), level, np.uint8))
        for name, level in levels.items()
    ]
    magjax.detect(tmp_path / "in", tmp_path / "out", red)
    asked = visit(page, shutil.move(tmp_path / "out", tmp_path / "moved"))

    def listed():
        return [
            text.rpartition("/")[2].split(".")[0][:3]
            for text in page.locator(".card:visible h2").all_text_contents()
        ]

    assert listed() == ["a10", "b", "c", "a9"]
    page.get_by_label("Sort").select_option("name")
    assert listed() == ["a9", "a10", "b", "c"]
    digest = hashlib.sha256(files[2].read_bytes()).hexdigest()
    page.get_by_label("Find").fill(digest)
    assert listed() == ["b"]
    page.get_by_label("Find").fill("")
    page.get_by_label("Show").select_option("flagged")
    assert listed() == ["a10", "b"]

    page.set_viewport_size({"width": 340, "height": 700})
    page.locator("#print").focus()
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    page.wait_for_function("document.querySelector('#f1').getAttribute('href').startsWith('data:image/png')")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    page.evaluate(
        "addEventListener('beforeprint', () => { printed = cards().filter(card => card.open).length })"
    )
    assert page.pdf().count(b"/Subtype /Image") >= 2 and page.evaluate("printed") == 2
    expect(page.locator(".card[open]")).to_have_count(1)
    assert f"Made on {datetime.date.today()} by magjax" in page.inner_text(".record") and not asked


@pytest.mark.usefixtures("red_faces")
@pytest.mark.parametrize("name", ["clip.mp4", "clip.avi"])
def test_a_video_plays_under_its_boxes_and_the_timeline_leads_to_a_moment(page, tmp_path, monkeypatch, name):
    monkeypatch.setattr(runner, "_ROOM", 10**7 * name.endswith("mp4"))
    frames = [scene((10 + 2 * i, 30, 80, RED if 16 <= i < 40 else GREEN)) for i in range(48)]
    if name.endswith("avi"):
        Image.fromarray(frames[0]).save(
            tmp_path / name, "GIF", append_images=map(Image.fromarray, frames[1:]), duration=100
        )
    else:
        film(tmp_path / name, frames)
    monkeypatch.setattr("input_pipeline.faces.tracking._unlike", lambda *_: 0)  # one person, who turns red
    (result,) = qnetjax.detect(tmp_path / name, tmp_path / "out", draw=True)
    assert [(each["start"], each["end"]) for each in result["tracks"][0]["stretches"]] == [(1.6, 3.8)]
    assert result["drawn"] == f"drawn/{name.removesuffix('.mp4')}.mp4"
    drawn = [pixels for _, pixels in Frames(tmp_path / "out" / result["drawn"])]
    assert drawn[4][70, 18, 2] > 170 > drawn[20][70, 50, 2]  # white and then red: the score of that moment

    asked = visit(page, tmp_path / "out")
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    assert page.locator(".ticks span").all_text_contents() == [f"0:0{second}" for second in range(5)]
    timeline = page.locator(".timeline input")
    timeline.click(position={"x": timeline.bounding_box()["width"] * 3 / 4.9, "y": 10})
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(3, abs=0.11)
    assert float(page.get_attribute(".box.high rect", "x")) == pytest.approx(70, abs=3)
    for key in "Home", "ArrowRight":
        timeline.press(key)
    expect(page.locator(".box:not(.high)")).to_have_count(1)
    if name.endswith("mp4"):
        page.get_by_role("button", name="0:01.6–0:03.8").press("Enter")
    else:  # from the closed card
        page.locator(".card h2").click()
        page.get_by_role("button", name="Play the suspect stretch").click()
    page.wait_for_function(f"{VIDEO}.played.length && {VIDEO}.paused")
    assert page.evaluate(f"{VIDEO}.played.start(0)") == pytest.approx(1.6, abs=0.11)
    assert page.evaluate(f"{VIDEO}.currentTime") >= 4 and page.locator("video").is_visible()
    assert seen(page.locator(".person.large figure img"))[90, 90, 0] > 200
    if name.endswith("mp4"):
        with page.expect_download() as download:
            page.get_by_role("link", name="Save").first.click()
        assert Image.open(download.value.path()).size == (320, 160)
    assert not asked


@pytest.mark.usefixtures("red_faces")
def test_on_a_phone_a_tap_on_a_timeline_seeks_and_scrolling_over_it_does_not(browser, tmp_path):
    qnetjax.detect(film(tmp_path / "clip.mp4", [scene((10, 30, 80, RED))] * 20), tmp_path / "out")
    with browser.new_context(has_touch=True, is_mobile=True, viewport={"width": 360, "height": 600}) as phone:
        visit(page := phone.new_page(), tmp_path / "out")
        page.wait_for_function(f"{VIDEO}.readyState >= 2")
        timeline = page.locator(".timeline")
        timeline.scroll_into_view_if_needed()
        top, touch = timeline.bounding_box()["y"], phone.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 4, "touchCancel"]):
            points = [{"x": 250, "y": top + 20 + 15 * step}] * (step < 5)
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        assert timeline.bounding_box()["y"] > top and page.evaluate(f"{VIDEO}.currentTime") == 0
        timeline.tap()
        page.wait_for_function(f"Math.abs({VIDEO}.currentTime - 1.05) < 0.15")


def test_a_card_explains_its_flag_is_found_without_accents_and_is_printed_alone(page, tmp_path):
    labelled = Image.Exif()
    labelled[305] = "Midjourney"
    save(tmp_path / "in/Łódź café.png", np.zeros((40, 60, 3), np.uint8), exif=labelled)
    save(tmp_path / "in/other.png", np.full((40, 60, 3), 250, np.uint8))
    for name in "broken.jpg", "notes.txt":
        (tmp_path / "in" / name).write_text("text")
    magjax.detect(tmp_path / "in", tmp_path / "out", red)
    visit(page, tmp_path / "out")
    for card, first in zip(page.locator(".card").all(), ["AI-generated", "Pasted in?"], strict=True):
        said = card.locator(".finding").first.inner_text()
        assert all(words in said for words in (first, "innocent cause: A ", "What to do next: "))
    expect(page.get_by_text("Software", exact=True)).to_be_hidden()
    expect(page.get_by_text("Method:")).to_be_hidden()

    def printed():
        document = pdfium.PdfDocument(page.pdf())
        texts = (sheet.get_textpage().get_text_range() for sheet in document)
        return " ".join([document.get_metadata_value("Title"), *texts])

    page.evaluate("() => { print = () => {} }")
    page.get_by_role("button", name="Print this file").last.click()
    alone, whole, others = printed(), printed(), ("caf", "broken", "notes")
    assert "other.png" in alone and f"{datetime.date.today()} by magjax {version('magjax')}" in alone
    assert not any(name in alone for name in others) and all(name in whole for name in others)
    for words in "LODZ cafe", "cafe\u0301":
        page.get_by_label("Find").fill(words)
        expect(page.locator(".card:visible h2")).to_have_text(["in/Łódź café.png"])


@pytest.mark.usefixtures("red_faces")
def test_each_shot_gives_a_key_frame_and_no_copy_overwrites_another(tmp_path):
    shots = (
        [scene()[:, :1].repeat(320, 1)] * 2
        + [scene((10, 10, 140, GREEN))] * 12
        + [scene((160, 10, 140, BLUE))]
        + [scene((90, 10, 140, RED))] * 5
    )
    shutil.copy(film(tmp_path / "in/a.mp4", shots, rate=1), tmp_path / "in/a")
    assert [r["drawn"] for r in qnetjax.detect(tmp_path / "in", tmp_path / "out", draw=True)] == [
        "drawn/a.mp4",
        "drawn/a.mp4.mp4",
    ]
    report = (tmp_path / "out/report.html").read_text()
    assert [f"The frame at 0:{second:02}.0" in report for second in (0, 2, 14, 15)] == [
        False,
        True,
        True,
        True,
    ]


def test_stretches_by_hand():
    scores = [0.9] * 5 + [0.5] + [0.6, None, 0.6, 0.6, 0.8, 0.9] + [0.1]
    boxes = [{"time": round(index / 5, 1), "score": score} for index, score in enumerate(scores)]
    assert stretches(boxes) == [{"start": 1.2, "end": 2.2, "score": 0.7}]


def test_a_flagged_score_never_reads_as_the_threshold(tmp_path):
    magjax.detect(save(tmp_path / "x.png"), tmp_path, lambda pixels: magjax.Detection(red(pixels), 0.5012))
    assert "score 0.5012" in Page(tmp_path).text and "only just over" in Page(tmp_path).text


def test_a_classical_method_says_where_it_can_see_nothing(tmp_path):
    def blind(content):
        return [name for name in ("noi", "cfa", "dct") if why_blind(name, read_photo(content))]

    jpeg, bayer = (
        encode(photo(), "JPEG", quality=70),
        np.random.default_rng(0).integers(256, size=(64, 64, 3)),
    )
    means = sum(np.roll(bayer, step, axis) for step in (1, -1) for axis in (0, 1)) // 4
    bayer = np.where(np.indices((64, 64, 1)).sum(0) % 2, means, bayer).astype(np.uint8)
    assert blind(jpeg) == blind(encode(PIXELS, "PNG")) == ["cfa", "dct"]
    assert blind(encode(read_upright(jpeg), "PNG")) == ["cfa"] and blind(encode(bayer, "PNG")) == ["dct"]
    (tmp_path / "x.jpg").write_bytes(jpeg)
    magjax.detect(tmp_path / "x.jpg", tmp_path / "out", "noi", second_opinions=True)
    text = Page(tmp_path / "out").text
    assert "DCT: it can see nothing here" in text and "NOI: bright" in text
