import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from forensics_base.errors import BadFile, UsageError
from forensics_core.config import load_config
from input_pipeline.folders import list_splices
from input_pipeline.media.files import files_under, find_inputs, images_in
from input_pipeline.media.images import encode
from input_pipeline.media.video import SUFFIXES, Frames
from tests.magjax.commands.test_detect import save
from tests.qnetjax.video.scenes import film, scene


def test_linked_folders_are_read_once(tmp_path):
    for name in "in/a/1.png", "elsewhere/2.png", "beside.png":
        save(tmp_path / name)
    links = {"in/linked": "elsewhere", "in/0": "in/a", "in/up": "", "elsewhere/back": "in"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert files_under(tmp_path / "in") == [tmp_path / "in/a/1.png", tmp_path / "in/linked/2.png"]


def test_an_image_within_the_masks_folder_is_not_its_own_mask(tmp_path):
    for name in "images/a.png", "images/b.png", "a.png":
        save(tmp_path / name, np.eye(8, dtype=bool))
    items, _ = list_splices(tmp_path / "images", tmp_path, None)
    assert [(item.name, bool(item.fault)) for item in items] == [("a.png", False), ("b.png", True)]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("Photos (1)", ("Photos (1)",)),
        ("[2020] trip,the boys'", ("[2020] trip", "the boys'")),
        ("('a', 'b')", ("a", "b")),
        (Path("a,b"), ("a,b",)),
        ([Path("a"), "b"], ("a", "b")),
    ],
)
def test_folders_in_a_config_keep_their_names(given, wanted):
    data = load_config("mag", {"data.photos": given, "data.images": Path("x")}).data
    assert (data.photos, data.images) == (wanted, "x")


@pytest.fixture
def mixed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture, clip = encode(scene(), "JPEG"), film(tmp_path / "in/clip.mp4", [scene()] * 3).read_bytes()
    pictures = "a.jpg b.HIF download c.jpg_large .secret.jpg .old/d.png ._a.jpg __MACOSX/a.jpg"
    contents = dict.fromkeys(pictures.split(), picture) | {"clip.bin": clip, "notes.txt": b"a note\n" * 400}
    contents |= dict.fromkeys(["raw.NEF", "new.jxl", "Thumbs.db", ".DS_Store", ".git/HEAD"], b"?")
    for name, content in contents.items():
        Path("in", name).parent.mkdir(exist_ok=True)
        Path("in", name).write_bytes(content)
    os.mkfifo("in/pipe")
    return ["in/a.jpg", "in/b.HIF", "in/c.jpg_large", "in/download"]


def test_each_file_of_a_folder_is_read_or_has_a_reason(mixed):
    reasons = {
        ".secret.jpg": "hidden",
        ".old/d.png": "hidden",
        "raw.NEF": "raw file",
        "new.jxl": "no decoder",
    }
    reasons |= dict.fromkeys(["notes.txt", "pipe"], "not a photo or video")
    videos = dict.fromkeys(["clip.bin", "clip.mp4"], "qnetjax detect")
    for found, files, wanted in [
        (find_inputs(["in"]), mixed, reasons | videos),
        (find_inputs(["in"], SUFFIXES), sorted([*mixed, "in/clip.bin", "in/clip.mp4"]), reasons),
    ]:
        assert found.files == files and set(found.passed_over) == {f"in/{name}" for name in wanted}
        assert all(words in found.passed_over[f"in/{name}"] for name, words in wanted.items())


def test_what_is_asked_for_by_name_is_not_passed_over(mixed):
    found = find_inputs(["in", "in/.secret.jpg", "in/.old"])
    assert found.files == [*mixed, "in/.secret.jpg", "in/.old/d.png"]
    assert not set(found.files) & set(found.passed_over)


def test_training_folders_log_the_pictures_that_they_leave_out(mixed, caplog):
    assert images_in("in") == list(map(Path, mixed))
    assert all(name in caplog.text for name in (".secret.jpg", "d.png", "raw.NEF", "clip.mp4", "new.jxl"))
    assert "notes.txt" not in caplog.text and files_under("in", {".txt"}) == [Path("in/notes.txt")]


def test_a_folder_with_nothing_to_read_says_what_it_holds(tmp_path):
    (tmp_path / "x.dng").touch()
    with pytest.raises(UsageError, match=r"holds no images.*x\.dng is a camera's raw file"):
        find_inputs([tmp_path])


def test_a_zip_or_a_pdf_is_no_video_of_the_pictures_in_it(tmp_path):
    save(tmp_path / "a.jpg", scene())
    (tmp_path / "b.pdf").write_bytes(encode(scene(), "PDF"))
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.write(tmp_path / "a.jpg", "a.jpg")
    (tmp_path / "d.mjpeg").write_bytes(encode(scene(), "JPEG") * 3)
    found = find_inputs([tmp_path], SUFFIXES)
    assert [Path(path).name for path in (*found.files, *found.passed_over)] == [
        "a.jpg",
        "d.mjpeg",
        "b.pdf",
        "c.zip",
    ]
    assert len(list(Frames(tmp_path / "d.mjpeg"))) == 3
    for name, cause in ("b.pdf", "Take them out first"), ("c.zip", "not a video"):
        with pytest.raises(BadFile, match=cause):
            list(Frames(tmp_path / name))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_a_video_from_a_later_start_has_the_frames_of_a_whole_reading(ending, tmp_path):
    import av

    with av.open(path := tmp_path / f"a.{ending}", "w") as video:
        stream = video.add_stream("libx264", 10, {"g": "10", "preset": "ultrafast"}, width=64, height=48)
        for index in range(40):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 6 * index, np.uint8))))
        video.mux(stream.encode())
    whole, late = ([(time, x.mean()) for time, x in Frames(path, 5, start)] for start in (0, 2.4))
    assert late == whole[12:] and len(late) == 8
