"""Our models as ONNX give the results of the Flax models that they were made from."""

import ast
import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import magjax
import qnetjax
from forensics_core.models import SavedModel
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import write_video
from magjax.main import main
from tests.support import ROOT, TINY_FLAGS, photo, random_like

STORED = ROOT / "tests/promises/release_2/exports"
EXAMPLE = ROOT / "examples/run_onnx.py"


def changed(name, folder, calibration, **sections):
    """A stored export with weights that make a lively map, and with other settings."""
    saved = SavedModel.read(STORED / name, ["splices", "video"])
    config = saved.config | {key: saved.config[key] | values for key, values in sections.items()}
    weights = saved.weights | {k: random_like(x) for k, x in saved.weights.items() if k != "batch_stats"}
    replace(saved, config=config, weights=weights, calibration=calibration).export(folder, ())
    return folder


def run_example(model, path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["run_onnx.py", str(model), str(path), f"{path}.npy"])
    capsys.readouterr()
    runpy.run_path(str(EXAMPLE))
    return float(capsys.readouterr().out.split()[1]), np.load(f"{path}.npy")


@pytest.fixture(scope="module")
def splices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splices")
    inference = {"sides": [32, 48], "keep_shape": True, "mirror": True, "smoothing": 0.03}
    calibration = {"map": [1.5, 0.3], "score": [0.7, -0.5], "shift": 0.4}
    changed("MAG", folder / "flax", calibration, inference=inference)
    assert main(["export", f"--model={folder}/flax", f"--out={folder}/onnx", "--format=onnx"]) == 0
    shutil.copy(STORED.with_name("photo.png"), folder)
    return magjax.load_model(folder / "flax"), magjax.load_model(folder / "onnx"), folder


@pytest.mark.parametrize("size", [(26, 29), (40, 61), (333, 70), (1300, 3000)], ids=str)
def test_a_splice_model_and_the_example_agree_with_flax(splices, size, tmp_path, capsys, monkeypatch):
    flax, onnx, folder = splices
    Image.fromarray(resize(photo("coffee.png"), *size)).save(path := tmp_path / "photo.bmp")
    wanted, found = flax(path), onnx(path)
    assert np.ptp(wanted.map) > 0.2 and 0.1 < wanted.score < 0.9
    for score, map in (found.score, found.map), run_example(folder / "onnx", path, capsys, monkeypatch):
        assert score == pytest.approx(wanted.score, abs=0.005)
        np.testing.assert_allclose(map, wanted.map, atol=0.02)


def test_the_example_needs_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(EXAMPLE.read_text())))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert names == {"json", "os", "pathlib", "sys", "numpy", "onnxruntime", "PIL"}


def test_an_export_with_fixed_sizes_and_one_with_batch_norm_agree_with_flax(tmp_path):
    for name in "MAG", "ManTra-Net":
        magjax.export(STORED / name, tmp_path / name, format="onnx")
        wanted, found = (magjax.load_model(each / name)(photo()[:300]) for each in (STORED, tmp_path))
        np.testing.assert_allclose(found.map, wanted.map, atol=1e-4)


@pytest.mark.parametrize("calibration", [{}, {"shift": 0.3}])
def test_a_video_detector_agrees_with_flax_on_a_clip(tmp_path, calibration):
    faces = [
        resize(photo()[40 + i : 200 + i, 140:300], 96, 96) for i in range(7)
    ]  # The last window is short.
    write_video(clip := tmp_path / "clip.mp4", ((i / 5, face) for i, face in enumerate(faces)))
    qnetjax.export(changed("video", tmp_path / "flax", calibration), tmp_path / "onnx", format="onnx")
    wanted, found = (
        qnetjax.detect(clip, tmp_path / f"{x}_out", tmp_path / x, cropped=True)[0] for x in ("flax", "onnx")
    )
    assert 0 < wanted["score"] < 1 and found["score"] == pytest.approx(wanted["score"], abs=2e-4)
    assert found["flagged"] == wanted["flagged"] and (found["flagged"] is None) == (not calibration)
    theirs, ours = ([box["score"] for box in each["tracks"][0]["boxes"]] for each in (wanted, found))
    assert len(set(theirs)) > 1 and ours == pytest.approx(theirs, abs=2e-4)


@pytest.mark.usefixtures("dinov2")
def test_qnet_has_its_backbone_inside(tmp_path, monkeypatch):
    faces = [photo()[40:200, 140:300], photo("coffee.png")]
    assert qnetjax.main.main(["export", "--model=shipped_quality", f"--out={tmp_path}", "--format=onnx"]) == 0
    wanted = [face["quality"] for (face,) in qnetjax.load_scorer(cropped=True).batch(faces)]
    monkeypatch.setenv("MAGJAX_BACKBONES", str(tmp_path / "nothing"))
    found = [face["quality"] for (face,) in qnetjax.load_scorer(tmp_path, cropped=True).batch(faces)]
    assert found == pytest.approx(wanted, abs=1e-4) and np.ptp(wanted) > 0.01


def test_wrong_calls_are_refused_and_lose_nothing(splices, refused, tmp_path):
    *_, folder = splices
    flax, onnx, out = f"--model={folder}/flax", f"--model={folder}/onnx", f"--out={tmp_path}/out"
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert "another format" in refused("export", flax, f"--out={folder}/flax", "--format=onnx")
    assert "another format" in refused("export", flax, f"--out={folder}/onnx")
    assert "cannot be turned into safetensors" in refused("export", onnx, out, "--format=safetensors")
    assert "no held-out files" in refused("export", onnx, out, "--calibrate")
    assert "lsc cannot be written" in refused("export", f"--model={STORED}/LSC", out, "--format=onnx")
    assert "--public goes with --push" in refused("export", flax, out, "--public")
    assert "OWNER/NAME" in refused("export", flax, out, "--push=name")
    assert "has no retoucher" in refused("retouch", folder / "photo.png", onnx, out)
    start = f"--config.data.start={folder}/onnx", f"--workdir={tmp_path}/run"
    assert "ONNX, which cannot be trained" in refused(*TINY_FLAGS, *start)
    assert before == {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_a_changed_network_no_longer_fits_its_description(splices, refused, tmp_path):
    model = shutil.copytree(splices[2] / "onnx", tmp_path / "model")
    assert json.loads((model / "model.json").read_text())["calibration"]["shift"] == 0.4
    Path(model, "model.onnx").write_bytes(
        Path(model, "model.onnx").read_bytes().replace(b"magjax", b"others")
    )
    assert '"sha256"' in refused(
        "detect", splices[2] / "photo.png", f"--model={model}", f"--out={tmp_path}/out"
    )


def test_without_the_extra_one_line_says_what_to_install(splices, refused, tmp_path, monkeypatch):
    *_, folder = splices
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    calls = (
        ["export", f"--model={folder}/flax", "--format=onnx"],
        ["detect", folder, f"--model={folder}/onnx"],
    )
    for call in calls:
        assert "pip install 'magjax[onnx]'" in refused(*call, f"--out={tmp_path}/out")
