"""PIL images as inputs, results that show themselves, and the example notebook."""

import ast
import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import magjax
from input_pipeline.media.images import read_upright
from magjax.methods import Method
from qnetjax.timelines import VideoResult
from tests.exchange.record_references import photo
from tests.support import ROOT


def shown(result):
    return np.asarray(Image.open(io.BytesIO(result._repr_png_())).convert("RGB")).astype(int)


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp", "heic", "avif"])
def test_an_opened_image_is_turned_as_its_file_is(tmp_path, ending):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(photo()).save(path := tmp_path / f"photo.{ending}", exif=exif.tobytes())
    wanted = read_upright(path)
    assert np.abs(wanted - np.rot90(photo(), -1).astype(int)).mean() < 10
    with open(path, "rb") as file:
        image = Image.open(file)
        for _ in range(2):  # Reading it leaves it fit for use.
            np.testing.assert_array_equal(read_upright(image), wanted)
        np.testing.assert_array_equal(read_upright(ImageOps.exif_transpose(image)), wanted)
        np.testing.assert_array_equal(read_upright(image), wanted)


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_gives_the_picture(mode):
    grey = photo()[..., 0] // 128 * 255 if mode == "1" else photo()[..., 0]
    if mode.startswith("I;16"):
        image = Image.frombytes(mode, grey.shape[::-1], (grey * np.uint16(257)).tobytes())
    else:
        image = (
            Image.fromarray(grey)
            .convert({"La": "LA", "RGBa": "RGBA", "LAB": "RGB"}.get(mode, "L"))
            .convert(mode)
        )
    np.testing.assert_allclose(read_upright(image), np.dstack([grey] * 3), atol=2)


def test_what_is_set_in_memory_counts():
    image = Image.fromarray(photo())
    image.getexif()[ExifTags.Base.Orientation] = 3
    np.testing.assert_array_equal(read_upright(image), photo()[::-1, ::-1])
    image.putalpha(0)
    assert read_upright(image).min() == 255
    image.close()
    for unusable in image, Image.new("RGB", (0, 5)):
        with pytest.raises(magjax.BadFile, match="The image cannot be read"):
            read_upright(unusable)


def test_a_detection_shows_its_map_over_the_upright_photo():
    def left_half(pixels):
        return np.indices(pixels.shape[:2])[1] < pixels.shape[1] // 2

    image = Image.new("RGB", (1000, 2000), (0, 0, 200))
    image.getexif()[ExifTags.Base.Orientation] = 6
    picture = shown(Method("left", left_half)(image))[:320]
    assert picture.shape[1] == 640 and (picture[:, 330:] == (0, 0, 200)).all()
    assert picture[:, :310, 0].min() > 140
    assert shown(magjax.Detection(np.zeros((3, 4)), 0.0))[0, 0].tolist() == [160] * 3


def test_a_video_shows_each_score_at_its_time():
    def result(scores):
        boxes = [{"time": time, "score": score} for time, score in enumerate(scores)]
        track = {"id": 1, "score": 0.9, "boxes": boxes, "stretches": []}
        return VideoResult(score=0.9, seconds=10, tracks=[track, track | {"id": 2, "score": None}])

    rows, columns = np.nonzero(
        (shown(result([0.1] * 5 + [None] + [0.9] * 5))[:, :650] == (31, 119, 180)).all(2)
    )
    assert rows[columns < 250].min() > rows[columns > 450].max() + 100
    assert json.loads(json.dumps(result([0.5]))) == result([0.5])
    assert VideoResult(score=None, tracks=[])._repr_png_() is None


def test_the_notebook_runs(tmp_path):
    """A tiny start model takes the place of the shipped one."""
    cells = json.loads((ROOT / "examples/fine_tune.ipynb").read_text())["cells"]
    names, pictures = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        statements = ast.parse("".join(cell["source"])).body
        last = (
            statements.pop().value
            if isinstance(statements[-1], ast.Expr)
            else ast.parse("None").body[0].value
        )
        exec(compile(ast.Module(statements, []), cell["id"], "exec"), names)
        if (value := eval(compile(ast.Expression(last), cell["id"], "eval"), names)) is not None:
            pictures.append(shown(value))
        if "parameters" in cell["metadata"].get("tags", ()):
            names |= {
                "START": str(ROOT / "tests/promises/release_2/exports/MAG"),
                "STEPS": 2,
                "FOLDER": tmp_path,
            }
    assert [picture.shape[0] > 256 for picture in pictures] == [True, True]
    description = json.loads((tmp_path / "model/model.json").read_text())
    assert (description["file"], description["step"], description["calibration"]["honest"]) == (
        "model.onnx",
        2,
        20,
    )
    assert (
        sum(found.score > 0.5 for found in names["tuned"].batch((tmp_path / "for_calibration").iterdir()))
        == 0
    )
