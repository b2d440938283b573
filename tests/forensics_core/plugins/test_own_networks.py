"""A user's networks, with batch norm, through every command."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import magjax
import qnetjax
import qnetjax.main
from forensics_core.models import SavedModel
from input_pipeline.batches import stream
from magjax.data import open_data
from magjax.main import main
from tests.magjax.translation import conftest as translation
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos
from tests.support import TINY, TINY_FLAGS, assert_close, logged, photo, start

PLUGIN = f"--plugin={Path(__file__).with_name('parts.py')}"
# The retoucher stays, since the annotator's pass on its work takes the most unusual path.
OWN = {"annotator.kind": "mine", "retoucher.widths": (2, 2), "num_steps": 4, "keep_checkpoints": 4}
OWN |= {"loss.fool_annotation_critic": 0.0, "loss.fool_image_critic": 0.0, "checkpoint_every": 1}


def as_flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


FLAGS = [*TINY_FLAGS, *as_flags(OWN), PLUGIN]
pytestmark = pytest.mark.usefixtures("registries")


@pytest.fixture(scope="module")
def run(tmp_path_factory, registries):
    workdir = tmp_path_factory.mktemp("own")
    assert main([*FLAGS, f"--workdir={workdir}"]) == 0
    return workdir


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(photo()[:192:3, :288:3]).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def weights(folder, step=None):
    return SavedModel.read(folder, ["splices", "translation", "video"], step).weights


def test_the_statistics_are_the_batchs_own(tmp_path, run):
    """With one pass a step, the first norm moves halfway from 0 and 1 to the moments of the pictures."""
    alone = {"retoucher.enabled": False, "loss.on_authentic": 0.0, "num_steps": 1}
    config = magjax.load_config("mag", TINY | OWN | alone)
    magjax.train(config, tmp_path / "run")
    batch = stream(open_data(config.data, with_authentic=False).training, seed=0)[:2]
    images = np.array([example["spliced"] for example in batch]) / 127.5 - 1
    wanted = {"mean": images.mean((0, 1, 2)) / 2, "var": (1 + images.var((0, 1, 2))) / 2}
    assert_close(magjax.load_model(tmp_path / "run").variables["batch_stats"]["BatchNorm_0"], wanted)


def test_a_run_resumes_exactly_and_on_two_devices(tmp_path, run):
    for name in "one", "two":
        shutil.copytree(run, tmp_path / name, ignore=shutil.ignore_patterns("3", "4"))
    process = start("-m", "magjax.main", *FLAGS, f"--workdir={tmp_path}/two", JAX_NUM_CPU_DEVICES="2")
    assert main([*FLAGS, f"--workdir={tmp_path}/one"]) == 0
    np.testing.assert_equal(weights(tmp_path / "one"), weights(run))
    assert "Resuming at step 2" in (said := process.communicate()[1]) and "on 2 × cpu" in said
    for two, one in zip(logged(tmp_path / "two"), logged(run), strict=True):
        assert two == pytest.approx(one, rel=1e-3)
    assert_close(weights(tmp_path / "two")["batch_stats"], weights(run)["batch_stats"], 1e-3)
    assert_close(weights(tmp_path / "two")["annotator"], weights(run)["annotator"], 1e-3)


def test_an_export_detects_and_is_evaluated(tmp_path, run, picture):
    assert main(["export", f"--model={run}", f"--out={tmp_path}/model", "--step=3", PLUGIN]) == 0
    exported, restored = magjax.load_model(tmp_path / "model"), magjax.load_model(run, step=3)
    np.testing.assert_equal(exported.variables, restored.variables)
    assert (exported.step, magjax.load_model(run).step) == (3, 4)
    assert exported(picture).score == restored(picture).score != magjax.load_model(run)(picture).score

    assert main([PLUGIN, "detect", str(picture), f"--model={tmp_path}/model", f"--out={tmp_path}/out"]) == 0
    (result,) = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert result["score"] == round(exported(picture).score, 4)
    for name, pixels in ("images", photo()[:64, :96]), ("masks", np.tri(64, 96, dtype=bool)):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels).save(tmp_path / name / "a.png")
    folders = {name: tmp_path / name for name in ("images", "masks")}
    figures = magjax.evaluate(tmp_path / "ev", **folders, models={"mine": exported, "red": "red"})
    assert figures["mine"]["spliced"] == figures["red"]["spliced"] == 1


def test_a_loaded_model_gives_its_module_and_takes_a_batch(run):
    model, batch = magjax.load_model(run), np.stack([photo()[:32, :32], photo()[99:131, 99:131]])
    raw = model.module.apply(model.variables, batch / 127.5 - 1, train=False)
    assert_close([found.map for found in model.batch(batch)], list(jax.nn.sigmoid(2 * raw[..., 0])))
    assert model.params is model.variables["params"]
    with pytest.raises(magjax.UsageError, match=r"no step 9\. It has: 1, 2, 3, 4"):
        magjax.load_model(run, step=9)


def test_a_stored_name_is_refused_and_never_imported(tmp_path, run, picture, refused):
    magjax.export(run, tmp_path / "model")
    description = json.loads((tmp_path / "model/model.json").read_text())
    for name in "theirs", "tests.forensics_core.plugins.parts", "__init__":
        description["config"]["annotator"]["kind"] = name
        (tmp_path / "model/model.json").write_text(json.dumps(description))
        for call in ["detect", picture], ["export"]:
            said = refused(*call, f"--model={tmp_path}/model", f"--out={tmp_path}/out")
            assert f"no annotator '{name}'" in said and "--plugin" in said


def test_a_network_of_the_wrong_shape_is_named(tmp_path, capsys):
    assert main([*FLAGS, "--config.annotator.kind=halved", f"--workdir={tmp_path}/run"]) == 2
    said = capsys.readouterr().err
    assert not (tmp_path / "run").exists()
    assert "Halved gives the shape (1, 16, 16, 2)" in said and "(1, 32, 32, 2)" in said


def test_a_translator(tmp_path, picture):
    streets = translation.write_streets(tmp_path / "streets")
    flags = [*translation.flags("cyclegan", streets), "--config.translator.kind=mine", PLUGIN]
    flags += as_flags({"num_steps": 2, "checkpoint_every": 1, "loss.fool": 0.0, "loss.identity": 0.0})
    assert main([*flags, f"--workdir={tmp_path}/whole"]) == 0
    shutil.copytree(tmp_path / "whole", tmp_path / "run", ignore=shutil.ignore_patterns("2"))
    assert main([*flags, f"--workdir={tmp_path}/run"]) == 0
    np.testing.assert_equal(weights(tmp_path / "run"), weights(tmp_path / "whole"))
    magjax.export(tmp_path / "run", tmp_path / "model")
    saved = weights(tmp_path / "model")
    assert saved["batch_stats"]["to_retro"]["BatchNorm_0"]["mean"].all()
    assert saved["to_retro"]["Dense_0"]["kernel"].shape == (3, 2)
    (result,) = magjax.translate(picture, tmp_path / "out", tmp_path / "model")
    assert Image.open(tmp_path / "out" / result["translated"]).size == (48, 32)


def test_an_encoder_and_an_aggregator(tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    videos = write_videos(tmp_path / "videos")
    own = {"encoder.kind": "mine", "aggregator.kind": "mine", "data.videos": videos, "micro_batch_size": 4}
    own |= {"num_steps": 3, "checkpoint_every": 1, "log_every": 1, "data.validation_examples": 2}
    flags = ["--config=ffiw", *as_flags(TINY_VIDEO | own), PLUGIN]
    assert qnetjax.main.main([*flags, f"--workdir={tmp_path}/one"]) == 0
    shutil.copytree(tmp_path / "one", tmp_path / "two", ignore=shutil.ignore_patterns("2", "3"))
    process = start("-m", "qnetjax.main", *flags, f"--workdir={tmp_path}/two", JAX_NUM_CPU_DEVICES="2")
    assert "on 2 × cpu" in (said := process.communicate()[1]) and process.returncode == 0, said
    one, two = (weights(tmp_path / name)["batch_stats"] for name in ("one", "two"))
    assert set(one) == {"encoder", "aggregator"} and one["aggregator"]["norm"]["mean"].all()
    assert_close(two, one, 1e-2)

    qnetjax.export(tmp_path / "one", tmp_path / "model")
    clip = min((videos / "fake").iterdir())
    exported, restored = (qnetjax.load_detector(tmp_path / m, face_model="cascade") for m in ("model", "one"))
    assert exported.batch([clip]) == [restored(clip)] and 0 < restored(clip)["score"] < 1
    assert exported.module["encoder"].apply(
        exported.variables["encoder"], np.zeros((5, 8, 8, 3)), False
    ).shape == (5, 4)

    # Taken frozen, the encoder keeps its statistics.
    frozen = (
        f"--config.data.frozen_encoder={tmp_path}/model",
        "--config.num_steps=1",
        "--config.aggregator.kind=plain",
    )
    assert qnetjax.main.main([*flags, *frozen, f"--workdir={tmp_path}/frozen"]) == 0
    np.testing.assert_equal(weights(tmp_path / "frozen")["batch_stats"], {"encoder": one["encoder"]})
