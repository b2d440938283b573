"""--against: finding copies, marking what differs, the index, and the report."""

import io
import os
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import magjax_check
from forensics_core.metrics import Ranking
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import at_most
from input_pipeline.media.video import write_video
from magjax_check.comparison import archive as archive_module
from magjax_check.comparison import points
from magjax_check.comparison.archive import Archive
from magjax_check.main import main
from tests.support import photo

ASTRONAUT, CAT, COFFEE, BIKE = (
    at_most(photo(f"{name}.png"), 320) for name in ("astronaut", "chelsea", "coffee", "motorcycle_left")
)
PASTED = np.s_[190:290, 30:130]


def forgery():
    pixels = ASTRONAUT.copy()
    pixels[PASTED] = CAT[60:160, 90:190]
    return pixels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels)).save(path, **options)
    return path


def captioned(pixels):
    image = Image.fromarray(pixels[:210, :320])
    for top, text in (5, "WHEN YOU SEE IT"), (165, "SHARE THIS NOW"):
        ImageDraw.Draw(image).text(
            (10, top), text, "white", ImageFont.load_default(34), stroke_width=2, stroke_fill=0
        )
    return image


def compare(paths, against, out, **flags):
    results = magjax_check.check(paths, out, checks="comparison", against=against, **flags)
    return {os.path.basename(result["path"]): result["findings"]["comparison"] for result in results}


def names(finding):
    return [os.path.basename(match["path"]) for match in finding["matches"]]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """One run, with an archive that is searched through the votes, as a large one is."""
    root = tmp_path_factory.mktemp("case")
    archive, inbox = root / "Secret Source/archive", root / "inbox"
    exif = Image.Exif()
    exif[0x013B] = "Private Person"
    exif.get_ifd(0x8769)[0x9003] = "2019:05:04 10:11:12"
    save(archive / "<b>astronaut.jpg", at_most(ASTRONAUT, 240), quality=75, exif=exif)
    save(archive / "thumbnail.png", at_most(ASTRONAUT, 72))
    save(archive / "cat.jpg", CAT)
    save(archive / "coffee.jpg", COFFEE)
    save(archive / "meme.jpg", captioned(at_most(photo("rocket.jpg"), 320)))
    save(archive / "blank.png", np.zeros((40, 50, 3), np.uint8))
    (archive / "broken.jpg").write_bytes(b"no picture")
    coffee = Image.fromarray(COFFEE)
    chat = np.full((9000, 400, 3), 236, np.uint8)
    chat[20:40, 5:30] = chat[-40:-20, -30:-5] = 90  # icons
    chat[300:513, 40:360], chat[7000:7320, 40:360] = COFFEE, forgery()
    queries = {
        "chat.png": chat,
        "forged.png": forgery(),
        "small.jpg": at_most(COFFEE, 200),
        "grey.jpg": coffee.convert("L"),
        "recoloured.jpg": (255 * (COFFEE[..., ::-1] / 255) ** 0.7).astype(np.uint8),
        "cropped.jpg": COFFEE[30:190, 60:260],
        "mirrored.jpg": COFFEE[:, ::-1],
        "turned.jpg": coffee.rotate(100, Image.Resampling.BICUBIC, expand=True),
        "turned crop.jpg": coffee.crop((70, 30, 250, 180)).rotate(20, Image.Resampling.BICUBIC, expand=True),
        "captioned.jpg": captioned(COFFEE),
        "other meme.jpg": captioned(BIKE),
        "dot.png": np.zeros((1, 1, 3), np.uint8),
    }
    for name, pixels in queries.items():
        save(inbox / name, pixels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        patch.setattr(points, "_SHORTLIST", 4)
        return root, compare(inbox, archive, root / "out")


@pytest.mark.parametrize(
    ("name", "relation", "mirrored", "turned"),
    [
        ("small.jpg", "the same picture", False, 0),
        ("grey.jpg", "the same picture", False, 0),
        ("recoloured.jpg", "the same picture", False, 0),
        ("cropped.jpg", "a crop of it", False, 0),
        ("mirrored.jpg", "the same picture", True, 0),
        ("turned.jpg", "a wider view", False, -100),
        ("turned crop.jpg", "a crop of it", False, -20),
    ],
)
def test_a_mere_copy_is_found_and_not_flagged(case, name, relation, mirrored, turned):
    root, findings = case
    (match,) = findings[name]["matches"]
    assert match["path"] == str(root / "Secret Source/archive/coffee.jpg")
    assert (match["relation"], match["mirrored"], match["turned"]) == (relation, mirrored, turned)
    assert findings[name]["flagged"] is False
    assert read_upright(root / "out" / findings[name]["map"]).max() < 128


def test_a_forgery_is_marked_against_its_best_original_and_the_pasted_part_has_its_source(case):
    root, findings = case
    found = findings["forged.png"]
    assert found["flagged"] and names(found)[0] == "<b>astronaut.jpg"
    assert found["matches"][names(found).index("cat.jpg")]["relation"] == "shares a part"
    best = found["matches"][0]
    assert (best["size"], best["taken"]) == ([240, 240], "2019-05-04 10:11")
    assert best["bytes"] == os.path.getsize(best["path"])
    truth = np.zeros((320, 320), bool)
    truth[PASTED] = True
    ranking = Ranking.of(read_upright(root / "out" / found["map"])[..., 0] / 255, truth)
    assert ranking.average_precision() > 0.95 and ranking.iou() > 0.8


def test_each_photo_of_a_long_chat_is_looked_up_and_its_map_put_in_place(case):
    root, found = case[0], case[1]["chat.png"]
    assert found["flagged"] and names(found)[:2] == ["<b>astronaut.jpg", "coffee.jpg"]
    marked = read_upright(root / "out" / found["map"])[..., 0] > 127
    assert marked[7000:7320, 40:360][PASTED].sum() > 0.9 * max(marked.sum(), 100 * 100)


def test_a_caption_hides_no_original_and_makes_no_match(case):
    findings = case[1]
    assert names(findings["captioned.jpg"]) == ["coffee.jpg"]
    for name in "other meme.jpg", "dot.png":
        assert (findings[name]["matches"], findings[name]["map"], findings[name]["flagged"]) == (
            [],
            None,
            None,
        )


def test_the_report_names_what_was_not_read_and_gives_nothing_private_away(case):
    page = (case[0] / "out/report.html").read_text()
    assert "archive/broken.jpg: It is empty" in page and "archive/&lt;b&gt;astronaut.jpg" in page
    assert not any(secret in page for secret in ("Secret", "Source/", "Private Person", str(case[0])))


def test_the_slider_and_the_blink_work_by_keyboard(case, page):
    page.clock.install()
    page.goto((case[0] / "out/report.html").as_uri())
    card = page.locator(".card", has=page.locator("h2", has_text="forged.png"))
    card.locator("summary").first.click()
    page.wait_for_selector(".card[data-alive]")
    pair = card.locator(".pair").first
    slider, blink = pair.locator(".split"), pair.locator(".blink")
    for key, wanted in ("End", forgery()), ("Home", ASTRONAUT):
        slider.press(key)
        seen = Image.open(io.BytesIO(pair.locator(".wipe").screenshot())).convert("RGB").resize((320, 320))
        assert np.abs(np.asarray(seen, float) - wanted)[PASTED].mean() < 12

    def blinks():
        blink.press("Enter")
        return [(slider.input_value(), page.clock.run_for(600))[0] for _ in range(3)]

    page.clock.pause_at(4e9)
    assert blinks() == ["100", "0", "100"]
    assert blinks() == ["0", "0", "0"]  # it was stopped
    page.emulate_media(reduced_motion="reduce")
    assert blinks() == ["100", "100", "100"]


def test_the_inbox_may_be_its_own_archive_with_a_zip_and_the_output_in_it(tmp_path):
    inbox = tmp_path / "inbox"
    save(inbox / "a.png", ASTRONAUT)
    save(inbox / "alone.png", COFFEE)
    with zipfile.ZipFile(inbox / "chat.zip", "w") as file:
        file.writestr("b.png", encode(forgery(), "PNG"))
    (tmp_path / "link").symlink_to(inbox)
    save(tmp_path / "more/c.png", ASTRONAUT)
    found = compare(inbox, [tmp_path / "link", inbox / "a.png", tmp_path / "more"], inbox / "out")
    assert names(found["alone.png"]) == [] and sorted(names(found["b.png"])) == ["a.png", "c.png"]
    assert names(found["a.png"]) == ["c.png", "b.png"]
    assert not found["a.png"]["flagged"] and "Another match differs" in found["a.png"]["note"]
    (archive,) = Archive.in_cache([inbox])
    archive.refresh()
    assert [os.path.basename(entry.path) for entry in archive.entries] == ["a.png", "alone.png", "b.png"]


def test_a_still_from_between_key_frames_is_a_mere_copy_and_a_video_finds_its_still(tmp_path):
    frames = [(index / 5, BIKE[:200, 4 * index : 4 * index + 260].copy()) for index in range(10)]
    for index, (_, pixels) in enumerate(frames):
        pixels[20:70, 18 * index : 18 * index + 50] = CAT[70:120, 100:150]
    write_video(tmp_path / "clip.mp4", frames)
    still = save(tmp_path / "still.jpg", frames[7][1])
    found = compare([still, tmp_path / "clip.mp4"], tmp_path, tmp_path / "out")
    assert [(each["time"], each["relation"]) for each in found["still.jpg"]["matches"]] == [
        (1.4, "the same picture")
    ]
    assert names(found["clip.mp4"]) == ["still.jpg"]


def test_resume_does_files_again_only_if_the_archive_has_changed(tmp_path):
    query, _ = save(tmp_path / "a.png", CAT), save(tmp_path / "archive/b.png", COFFEE)
    arguments = query, tmp_path / "archive", tmp_path / "out"
    assert names(compare(*arguments)["a.png"]) == []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("magjax_check.comparison.find_matches", None)
        assert names(compare(*arguments, resume=True)["a.png"]) == []
    save(tmp_path / "archive/c.png", CAT)
    assert names(compare(*arguments, resume=True)["a.png"]) == ["c.png"]


def test_the_index_reads_only_what_has_changed_and_forgets_what_is_gone(tmp_path, cache, monkeypatch):
    folder, read, read_points, stop_at = tmp_path / "archive", [], archive_module._read_points, ["c.png"]
    for name in "a.png", "b.png", "c.png", "gone.png":
        save(folder / name, CAT[:90, :90])

    def spy(file, stopped):
        if os.path.basename(file) in stop_at:
            raise KeyboardInterrupt
        read.append(os.path.basename(file))
        return read_points(file, stopped)

    def refresh():
        (archive,) = Archive.in_cache([folder])
        archive.refresh()
        return archive

    def reads():
        read.clear()
        with ThreadPoolExecutor(2) as pool:  # two runs at once share the work
            first, second = pool.map(lambda _: refresh(), range(2))
        assert first.entries == second.entries and len(first.entries) == len(os.listdir(folder))
        return sorted(read)

    monkeypatch.setattr(archive_module, "_read_points", spy)
    with pytest.raises(KeyboardInterrupt):
        refresh()
    stop_at.clear()
    assert reads() == ["c.png", "gone.png"] and reads() == []
    (index,) = cache.rglob("*.sqlite")
    assert b"gone.png" in index.read_bytes() and index.stat().st_mode & 0o077 == 0
    (folder / "gone.png").unlink()
    save(folder / "a.png", COFFEE[:90, :90])
    assert reads() == ["a.png"] and b"gone.png" not in index.read_bytes()
    with closing(sqlite3.connect(index)) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert reads() == ["a.png", "b.png", "c.png"]
    index.write_bytes(b"damaged" * 999)
    assert reads() == ["a.png", "b.png", "c.png"]


def test_a_wrong_archive_is_refused(tmp_path, refused):
    arguments = save(tmp_path / "a.png", CAT), f"--out={tmp_path / 'out'}", "--checks=comparison"
    (tmp_path / "empty").mkdir()
    assert "needs --against" in refused(*arguments, main=main)
    assert "missing does not exist" in refused(*arguments, f"--against={tmp_path / 'missing'}", main=main)
    assert "empty holds no images" in refused(*arguments, f"--against={tmp_path / 'empty'}", main=main)
