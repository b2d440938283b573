"""Files as people really save them, through every command that takes photos, and the stated limits."""

import json

import av
import numpy as np
import pytest
from PIL import Image

import magjax.main
import qnetjax.main
from forensics_base.errors import BadFile
from input_pipeline.faces.crops import MAX_FACES
from input_pipeline.faces.finder import Box
from input_pipeline.media.images import encode
from input_pipeline.media.video import write_video
from tests.magjax.commands.test_detect import Page
from tests.support import ROOT, huge_png, photo, start

MODELS = ROOT / "tests/promises/release_1/exports"
GREY = photo()[:256:4, 96:416:4, 1]
COMMANDS = {
    "magjax detect": ("MAG",),
    "magjax retouch": ("MAG",),
    "magjax translate": ("CycleGAN",),
    "qnetjax score": ("Q-Net", "--cropped"),
    "qnetjax filter": ("Q-Net", "--cropped"),
    "qnetjax detect": ("video", "--cropped"),
}
ALIKE = {
    "a/x.jpg": "RGB",
    "b/x.jpg": "L",
    "x.png": "P",
    "X.JPG": "RGBA",
    "фото 1.tif": "CMYK",
    '<u>&"x.png': "I;16",
    "=1+1.webp": "RGB",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name, mode in ALIKE.items():
        (folder / name).parent.mkdir(exist_ok=True)
        image = (
            Image.fromarray(GREY * np.uint16(257)) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
        )
        image.save(folder / name, {"tif": "TIFF", "ebp": "WEBP"}.get(name[-3:], "PNG"), lossless=True)
    turned = Image.fromarray(np.rot90(GREY))
    turned.getexif()[274] = 6
    turned.save(folder / "turned.png", exif=turned.getexif())
    Image.fromarray(GREY).convert("RGB").save(folder / "phone.HEIC")
    for name, size in {"dot.png": (1, 1), "small.png": (37, 51), "panorama.png": (2400, 300)}.items():
        Image.fromarray(GREY).resize(size).save(folder / name)
    bad = {
        "empty.jpg": b"",
        "cut.jpg": encode(GREY, "JPEG")[:900],
        "huge.png": huge_png(),
        "._x.jpg": b"",
        "Thumbs.db": b"",
    }
    for name, content in bad.items():
        (folder / name).write_bytes(content)
    return folder


def run(command, *arguments):
    (program, name), (model, *flags) = command.split(), COMMANDS[command]
    main = {"magjax": magjax, "qnetjax": qnetjax}[program].main.main
    return main([name, *map(str, arguments), f"--model={MODELS / model}", *flags])


def answer(result, out):
    """A result without its file names."""
    return {
        key: np.asarray(Image.open(out / value)).tolist() if str(value).endswith(".png") else value
        for key, value in result.items()
        if key != "path"
    }


@pytest.mark.usefixtures("dinov2")
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command(command, folder, tmp_path, capsys):
    assert run(command, folder, "--out", tmp_path) == 1
    found = {
        r["path"].removeprefix(f"{folder}/"): r
        for r in json.loads((tmp_path / "results.json").read_text())["results"]
    }
    assert {name for name in found if found[name]["error"]} == {"empty.jpg", "cut.jpg", "huge.png"}
    assert len(found) == len(ALIKE) + 8 and "150 million" in found["huge.png"]["error"]
    # Splices are analysed as stored, so there a turned photo has its own test.
    alike = [*ALIKE, *["turned.png"] * (COMMANDS[command][0] != "MAG")]
    assert all(answer(found[name], tmp_path) == answer(found["x.png"], tmp_path) for name in alike)
    page = Page(tmp_path)
    assert "u" not in page.tags and all(source.startswith("data:") for source in page.sources)
    if command == "magjax detect":
        for name in "dot.png", "small.png", "panorama.png":
            assert Image.open(tmp_path / found[name]["map"]).size == Image.open(folder / name).size

    (tmp_path / "none").mkdir()
    for path in tmp_path / "none", tmp_path / "wrong.jpg":
        capsys.readouterr()
        assert run(command, path, "--out", tmp_path) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert str(path) in line


@pytest.mark.usefixtures("dinov2")
def test_kid_and_studies_skip_the_same_files(folder, tmp_path):
    assert magjax.kid(folder, folder, tmp_path)["images"] == [len(ALIKE) + 5] * 2
    (tmp_path / "real").mkdir()
    Image.fromarray(GREY).save(tmp_path / "real/x.png")
    assert (
        magjax.main.main(["study", f"--real={tmp_path}/real", f"--fake={folder}", f"--out={tmp_path}/study"])
        == 1
    )
    key = json.loads((tmp_path / "study/key.json").read_text())
    assert (len(key["items"]), len(key["skipped"])) == (len(ALIKE) + 6, 3)


def test_input_past_the_limits_is_refused_in_little_memory_and_time(tmp_path):
    (tmp_path / "huge.png").write_bytes(huge_png())
    write_video(tmp_path / "long.mp4", [(hour * 3600.0, photo()[:32, :32]) for hour in range(8)])
    with av.open(tmp_path / "wide.avi", "w") as video:
        stream = video.add_stream("mjpeg", 1, width=8200, height=4400, pix_fmt="yuvj420p")
        video.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(np.zeros((8, 8, 3), np.uint8))), *stream.encode()]
        )
    script = """
import resource, sys
from forensics_base.errors import BadFile
from input_pipeline.media.video import Frames

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        next(iter(Frames(path)))
    except BadFile as error:
        print(error, file=sys.stderr)
"""
    process = start("-c", script, *sorted(tmp_path.iterdir()), OPENBLAS_NUM_THREADS="1")
    lines = process.communicate()[1].splitlines()
    assert all(words in line for words, line in zip(("150 million", "6 hours", "8K"), lines, strict=True))


def test_a_crowd_past_the_limit_is_refused_and_the_video_before_it_is_kept(tmp_path, monkeypatch):
    def find(pixels):
        return [Box(0, 0, 40, 40)] * (MAX_FACES + 1 if pixels.mean() > 200 else 1)

    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find)
    dark, bright = (np.full((64, 64, 3), level, np.uint8) for level in (50, 250))
    write_video(tmp_path / "clip.mp4", zip(np.arange(6) / 5, [dark] * 5 + [bright], strict=True))
    detector = qnetjax.load_detector(MODELS / "video", face_model="cascade")
    found = detector(tmp_path / "clip.mp4")
    assert (
        "At 1.0 s" in found["error"]
        and "201 faces" in found["error"]
        and len(found["tracks"][0]["boxes"]) == 5
    )
    with pytest.raises(BadFile, match="the limit is 200"):
        detector(bright)


def test_a_path_and_its_pixels_give_one_result_and_other_arrays_are_refused(folder):
    model, pixels = magjax.load_model(MODELS / "MAG"), np.dstack([GREY] * 3)
    np.testing.assert_array_equal(model(folder / "x.png").map, model(pixels).map)
    assert model(folder / "turned.png").map.shape == GREY.shape
    for wrong in GREY, pixels / 255, pixels[:0]:
        with pytest.raises(BadFile, match=r"uint8 \(H, W, 3\)"):
            model(wrong)


def test_the_overlay_follows_its_slider_in_a_browser(page, folder, tmp_path):
    magjax.detect(folder / "x.png", tmp_path, MODELS / "MAG")
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector(".card[data-alive]")
    page.get_by_label("Overlay").fill("0.2")
    assert page.evaluate("getComputedStyle(document.querySelector('.overlay')).opacity") == "0.2"
