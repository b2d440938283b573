"""Other people's detectors, as ONNX with a description. PyTorch's recorded outputs are the answer."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import parser
from PIL import Image
from sklearn.metrics import roc_auc_score

import magjax
import magjax_check
import qnetjax
from magjax_check.main import main as check
from tests.exchange.record_references import FOLDER, photo
from tests.support import photo as sample

REFERENCE = np.load(FOLDER / "reference.npz")
RED = {"task": "splices", "layout": "NHWC", "channels": "RGB", "range": [0, 1]}


def made(signature, body, **fields):
    """A folder `made`, with a network in ONNX's text form."""
    Path("made").mkdir(exist_ok=True)
    text = f'<ir_version: 8, opset_import: ["": 18]> made {signature} {{ {body} }}'
    onnx.save(parser.parse_model(text), "made/made.onnx")
    Path("made/model.json").write_text(json.dumps(RED | fields))
    return "made"


def write_set(count=8):
    rng = np.random.default_rng(0)
    for folder in "forged", "honest", "masks":
        Path(folder).mkdir()
        for index in range(count):
            pixels = np.roll(photo(), rng.integers(90, size=3), (0, 1, 2)) // rng.integers(1, 4, 3, "u1")
            Image.fromarray(pixels[..., 0] > 60 if folder == "masks" else pixels).save(
                f"{folder}/{index}.png"
            )
    return {"images": "forged", "masks": "masks", "authentic": "honest", "strict_only": True}


def test_a_map_and_a_score_are_pytorchs(published):
    found = magjax.load_model(published())("photo.png")
    assert np.ptp(REFERENCE["mask"]) > 0.5
    np.testing.assert_allclose(found.map, REFERENCE["mask"], atol=1e-3)
    assert found.score == pytest.approx(REFERENCE["fake"], abs=1e-5)


@pytest.mark.parametrize(
    ("score", "wanted"), [({"channel": 1}, 1), ({"channel": 0}, 0), ({"channel": 0, "inverted": True}, 1)]
)
def test_a_classifier_of_a_centre_crop_is_pytorchs(published, score, wanted):
    (found,) = magjax.detect("photo.png", "out", published("classifier", score={"values": "logits"} | score))
    assert found["score"] == pytest.approx(REFERENCE["classes"][wanted], abs=1e-3)
    assert (found["map"], found["regions"], found["flagged"]) == (None, [], None)


@pytest.mark.parametrize(
    ("signature", "fields"),
    [
        ("(float[n,h,w,3] x) => (float[n,h,w,3] y)", {}),
        ("(float16[2,3,h,w] x) => (float16[2,3,h,w] y)", {"layout": "NCHW"}),
        ("(double[3,90,130] x) => (double[3,90,130] y)", {"layout": "CHW", "range": [0, 2], "std": 2}),
        (
            "(float[h,w,3] x) => (float[h,w,3] y)",
            {"layout": "HWC", "range": [-1, 1], "mean": -1, "std": [2] * 3},
        ),
    ],
)
@pytest.mark.usefixtures("published")
def test_layouts_types_and_scales(signature, fields):
    map = {"values": "probabilities", "channel": 0}
    for channels, plane in ("RGB", 0), ("BGR", 2):
        found = magjax.load_model(made(signature, "y = Identity(x)", **fields, channels=channels, map=map))(
            photo()
        )
        np.testing.assert_allclose(found.map, photo()[..., plane] / 255, atol=1e-3)
        assert found.score == pytest.approx(np.quantile(photo()[..., plane] / 255, 0.99), abs=2e-3)


@pytest.mark.usefixtures("published")
def test_free_sizes_keep_to_a_multiple_and_a_limit(refused):
    network = (
        "(uint8[n,3,h,w] x) => (float[n,48,a,b] y)",
        "f = Cast<to=1>(x) y = SpaceToDepth<blocksize=4>(f)",
    )
    fields = {"layout": "NCHW", "range": [0, 255], "map": {"values": "separate_logits", "channel": 0}}
    assert '"multiple"' in refused("detect", "photo.png", "--out=out", f"--model={made(*network, **fields)}")
    model = magjax.load_model(made(*network, **fields, multiple=4, longest=256))
    assert model.examine.function._network.fit(np.zeros((601, 1000, 3), "u1")).shape == (152, 256, 3)
    assert model(photo()).map.shape == (90, 130)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"layout": "NHWC"}, "layout"),
        ({"layout": None}, "layout"),
        ({"layout": ["N", "C", "H", "W"]}, "layout"),
        ({"channels": "rgb"}, "channels"),
        ({"range": 255}, "range"),
        ({"range": None}, "range"),
        ({"mean": "0.5"}, "mean"),
        ({"mean": [0.5, 0.5]}, "mean"),
        ({"std": [1, 0, 1]}, "std"),
        ({"std": float("nan")}, "std"),
        ({"stdev": 1}, "stdev"),
        ({"size": [64, 48]}, "size"),
        ({"size": True}, "size"),
        ({"short_side": 64}, "short_side"),
        ({"margin": 1.2}, "margin"),
        ({"task": "video", "map": None}, "task"),
        ({"file": "other.onnx"}, "file"),
        ({"file": "../localiser/net.onnx"}, "file"),
        ({"version": 2}, "version"),
        ({"map": None, "score": None}, "map"),
        ({"map": "mask"}, "map"),
        ({"map": {"output": "masks", "values": "logits"}}, "map.output"),
        ({"map": {"values": "logits"}}, "map.output"),
        ({"map": {"output": "fake", "values": "logits"}}, "map"),
        ({"map": {"output": "mask", "values": "logits"}}, "map.channel"),
        ({"map": {"output": "mask", "values": "logits", "channel": 2}}, "map.channel"),
        ({"map": {"output": "mask", "values": "probabilities", "channel": 1}}, "map.values"),
        ({"score": {"output": "mask", "values": "logits"}}, "score"),
        ({"score": {"output": "fake"}}, "score.values"),
        ({"score": {"name": "fake", "values": "logits"}}, "score.name"),
        ({"calibration": {"shfit": 1}}, "calibration"),
        ({"calibration": {"shift": "1"}}, "calibration.shift"),
        ({"calibration": {"map": 1}}, "calibration.map"),
    ],
    ids=str,
)
def test_a_wrong_description_is_refused_by_its_field(published, refused, changes, field):
    line = refused("detect", "photo.png", "--out=out", f"--model={published(**changes)}")
    assert f'model.json: "{field}" ' in line


def test_everyday_variants_of_the_files(published, refused):
    call = "detect", "photo.png", "--out=out", f"--model={published()}"
    text = (path := Path("localiser/model.json")).read_text()
    for encoding in "utf-8-sig", "utf-16":
        path.write_text(text, encoding)
        assert magjax.load_model("localiser")("photo.png").score == pytest.approx(REFERENCE["fake"], abs=1e-5)
    faults = {
        text[:-1] + ",}": "line 1",
        "": "not JSON",
        "[]": "one object",
        text[:-1] + ', "std": 1}': "twice",
    }
    for content, words in faults.items():
        path.write_text(content)
        assert words in refused(*call)
    path.unlink()
    assert "needs a model.json" in refused(*call)
    assert "Give the folder" in refused(*call[:3], "--model=localiser/net.onnx")
    path.write_text(text)
    Path("localiser/net.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert "is not ONNX" in refused(*call)


def test_weights_in_another_file_must_lie_within_the_folder(published, refused):
    call = "detect", "photo.png", "--out=out", f"--model={published()}"
    onnx.save(
        onnx.load(path := "localiser/net.onnx"),
        path,
        save_as_external_data=True,
        location="w",
        size_threshold=0,
    )
    assert magjax.load_model("localiser")("photo.png").score == pytest.approx(REFERENCE["fake"], abs=1e-5)
    os.replace("localiser/w", "w")
    assert "w is missing" in refused(*call)
    os.symlink("../w", "localiser/w")
    assert "outside its folder" in refused(*call)
    model = onnx.load(path, load_external_data=False)
    tensor = model.graph.initializer[0]
    for name in "../w", "..\\w", os.path.abspath("w"):
        tensor.external_data[0].value = name
        constant = onnx.helper.make_node("Constant", [], ["c"], value=tensor)  # It is no initializer.
        Path(path).write_bytes(
            onnx.helper.make_model(onnx.helper.make_graph([constant], "", [], [])).SerializeToString()
        )
        assert "outside its folder" in refused(*call)


def test_evaluate_takes_networks_and_scores(published, refused):
    files, models = write_set(), [published(), published("classifier")]
    paths = [f"{folder}/{index}.png" for folder in ("forged", "honest") for index in range(8)]
    scores = [each.score for each in magjax.load_model("classifier").batch(paths)]
    rows = [
        f"C:\\cases\\{path};{score}".replace(".", ",").replace(",png", ".png")
        for path, score in zip(paths, scores, strict=True)
    ]
    Path("tool.csv").write_text("\n".join(["Image;Score", *rows]), "utf-8-sig")
    found = magjax.evaluate("out", **files, models=models, scores=["tool.csv"])
    for name in "classifier", "tool.csv":
        assert found[name]["image_auc"] == pytest.approx(roc_auc_score(np.arange(16) < 8, scores))
        assert found[name]["ap"] is None and found[name]["skipped"] == 0
    assert found["localiser"]["ap"] > 0 and "not fully known" in Path("out/summary.md").read_text()

    call = (
        "evaluate",
        "--images=forged",
        "--masks=masks",
        "--authentic=honest",
        "--scores=tool.csv",
        "--out=out",
    )
    assert "already made" in refused(*call, "--degrade=messenger")
    Path("tool.csv").write_text("path,score\n1.png,0.5")
    assert "several images are named 1.png" in refused(*call)
    Path("tool.csv").write_text("path,score\nforged/1.png,0.5")
    assert magjax.main.main(list(call)) == 1
    assert list(json.loads(Path("out/metrics.json").read_text())) == ["tool.csv", "constant", "centre_blob"]


def test_calibrating_earns_flags_and_replaces_no_network(published, refused):
    write_set(19)
    published("classifier", figures={"false_alarms": 0.006, "validation_ap": 0.9})
    assert "holds no export" in refused("export", f"--model={published()}", "--out=classifier")
    for out in "copy", "copy", "classifier":
        magjax.export("classifier", out, calibrate="honest", false_alarms=0.2)
        assert (
            sum(result["flagged"] for result in magjax.detect("honest", "out", out)) == 3
        )  # 0.2·(19 + 1) − 1
        assert json.loads(Path(out, "model.json").read_text())["figures"] == {"validation_ap": 0.9}


def test_a_network_joins_the_checks(published, refused, yunet, tmp_path):
    models = published(calibration={"shift": -9}), published("classifier", "of faces", task="video")
    checks = ["provenance", *(tmp_path / model for model in models)]
    (found,) = magjax_check.check("photo.png", "out", checks=checks, face_model=yunet)
    assert list(found["findings"]) == ["provenance", "localiser", "of_faces"]
    assert (
        found["findings"]["localiser"]["flagged"]
        and Path("out", found["findings"]["localiser"]["map"]).is_file()
    )
    assert found["findings"]["of_faces"]["note"] == "No face was found."
    report = Path("out/report.html").read_text()
    assert "the one in its description" in report and str(tmp_path) not in report
    call = "photo.png", "--out=out"
    assert '"layout"' in refused(*call, f"--checks={published(layout='NHWC')}", main=check)
    assert "second check named splice" in refused(
        *call, f"--checks=./{published(folder='splice')}", main=check
    )


def test_a_classifier_of_faces_is_a_video_detector_or_a_quality_model(published):
    face = Image.fromarray(sample()[40:200, 140:300])
    wanted = magjax.load_model(published("classifier"))(face).score
    found = qnetjax.load_detector(published("classifier", task="video"), cropped=True)(face)
    assert found["score"] == found["tracks"][0]["score"] == pytest.approx(wanted, abs=1e-4)
    (found,) = qnetjax.load_scorer(published("classifier", task="quality"), cropped=True)(face)
    assert found["quality"] == pytest.approx(wanted, abs=1e-6)


def test_resuming_notices_another_network(published, refused):
    magjax.detect("photo.png", "out", published())
    model = onnx.load("localiser/net.onnx")
    model.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    onnx.save(model, "localiser/net.onnx")
    assert "model" in refused("detect", "photo.png", "--out=out", "--model=localiser", "--resume")
