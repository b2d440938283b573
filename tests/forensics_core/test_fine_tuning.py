"""`data.start` goes on from a whole model, and a finished run is calibrated."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import magjax
import qnetjax
from forensics_core.calibration import gives_flags, log_odds
from forensics_core.config import load_config, with_defaults
from forensics_core.fine_tuning import adopt_keys
from forensics_core.honest_files import Calibrator
from forensics_core.models import SavedModel
from forensics_core.trained_on import trained_on
from input_pipeline.items import Item
from magjax.detectors import read_model
from qnetjax import quality_model, video_model
from tests.magjax.baselines.tiny import TINY_MANTRA
from tests.support import ROOT, photo

STORED = ROOT / "tests/promises/release_2"
RECIPE = {"num_steps": 1, "batch_size": 1, "threads": 1, "data.validation_examples": 1}
ALONE = {"retoucher.enabled": False, "loss.fool_annotation_critic": 0.0, "loss.on_authentic": 0.0}
LINES = {"map": [0.5, 0.2], "score": [2.0, -1.0], "false_alarms": 0.02}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three forgeries, 24 honest photos, and a calibrated model with views of its own."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for name, count in ("images", 3), ("masks", 3), ("authentic", 24):
        (folder / name).mkdir()
        for index in range(count):
            top, left = rng.integers(400, size=2)
            pixels = np.uint8(255 * np.tri(40)) if name == "masks" else photo()[top:, left:][:40, :40]
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    saved = read_model(STORED / "exports/MAG")
    saved.config["inference"] |= {"sides": [48], "mirror": True}
    replace(saved, calibration=LINES).export(folder / "start", ())
    return folder


def fine_tune(files, workdir, rate, honest=True):
    data = {f"data.{key}": files / key for key in ("start", "images", "masks", "authentic")[: 3 + honest]}
    magjax.train(load_config("mag", RECIPE | ALONE | data | {"optimiser.learning_rate": rate}), workdir)
    return read_model(workdir).calibration


def scores(model, files):
    return np.array(
        [each.score for each in magjax.load_model(model).batch(sorted(files.glob("authentic/*")))]
    )


def test_a_step_that_changes_no_weight_changes_no_score(files, tmp_path):
    assert fine_tune(files, tmp_path, 0.0) == LINES | {"inherited": True}
    before, after = (magjax.load_model(model)(photo()[:64, :80]) for model in (files / "start", tmp_path))
    assert after.score == before.score and np.array_equal(after.map, before.map)


def test_a_finished_run_is_calibrated_on_honest_photos_that_it_did_not_train_on(files, tmp_path):
    calibration = fine_tune(files, tmp_path, 0.05)
    unseen = [not trained_on(tmp_path).includes(Item(path)) for path in sorted(files.glob("authentic/*"))]
    assert (calibration["honest"], sum(unseen), calibration["false_alarms"]) == (19, 19, 0.05)
    assert 0.4999 < scores(tmp_path, files)[unseen].max() <= 0.5
    assert fine_tune(files, tmp_path, 0.05) == calibration

    magjax.export(tmp_path, model := tmp_path / "model")
    shutil.copytree(files / "authentic", honest := tmp_path / "honest")
    for index in range(2):
        Image.fromarray(photo("coffee.png")[50 * index :][:40, :40]).save(honest / f"new{index}.png")
    data = {"images": files / "images", "masks": files / "masks", "authentic": honest}
    found = magjax.evaluate(tmp_path / "out", models={"run": model}, strict_only=True, **data)["run"]
    assert (found["authentic"], found["rates"]["false_alarm_rate"]["count"]) == (21, 2)
    assert "set its threshold on 19 of the honest files" in " ".join(found["notes"])

    record = json.loads((tmp_path / "config.json").read_text())  # as if it was killed while it calibrated
    del record["calibrations"]["1"]
    (tmp_path / "config.json").write_text(json.dumps(record))
    assert not gives_flags(read_model(tmp_path).calibration)
    assert fine_tune(files, tmp_path, 0.05) == calibration


@pytest.mark.parametrize(("shift", "stays"), [(3.0, True), (-3.0, False)])
def test_a_tiny_step_keeps_the_threshold_unless_it_flags_too_many(files, tmp_path, shift, stays):
    moved = shutil.copytree(files, tmp_path / "own", ignore=shutil.ignore_patterns("start"))
    replace(read_model(files / "start"), calibration=LINES | {"shift": shift}).export(moved / "start", ())
    calibration = fine_tune(moved, tmp_path / "run", 1e-3)
    before, after = (scores(model, files) for model in (moved / "start", tmp_path / "run"))
    assert np.abs(log_odds(after) - log_odds(before)).mean() > 0.004
    assert ("inherited" in calibration) == stays == np.allclose(after, before, atol=0.01)
    assert np.sum(after > 0.5) <= 5  # 19 of the 24 are held out.


@pytest.mark.parametrize(
    ("after", "stays"),
    [([0.0015, 0.01, 0.04], True), ([0.008, 0.03, 0.07], False), ([0.002, 0.01, 0.1], False)],
)
def test_one_unsteady_score_near_zero_costs_no_flags(files, after, stays):
    start = read_model(files / "start")
    data = start.config["data"] | {
        "images": str(files / "images"),
        "masks": str(files / "masks"),
        "photos": (),
    }
    saved = replace(start, config=start.config | {"data": data}, calibration={})
    calibrator = Calibrator("image", lambda model, _: [0.002, 0.01, 0.04] if model is start else after, None)
    assert gives_flags(calibrator.at_the_end(saved, start)) == stays


def test_with_too_few_honest_files_a_calibration_lasts_only_while_the_scores_stay(files, tmp_path, caplog):
    assert fine_tune(files, tmp_path / "near", 1e-4, honest=False) == LINES | {"inherited": True}
    assert "barely moved" in caplog.text and "needs at least 19" in caplog.text
    magjax.export(tmp_path / "near", tmp_path / "model", calibrate=True)
    assert gives_flags(read_model(tmp_path / "model").calibration)

    assert not gives_flags(fine_tune(files, tmp_path / "far", 0.3, honest=False))
    (result,) = magjax.detect(files / "images/0.png", tmp_path / "out", tmp_path / "far")
    page = (tmp_path / "out/report.html").read_text()
    assert result["flagged"] is None and result["score"] is not None
    assert "--calibrate HONEST_DIR" in page and "Score only" in page and "1 scored, with no flags" in page
    with pytest.raises(magjax.UsageError, match=r"19 held-out honest files.*HONEST_DIR"):
        magjax.export(tmp_path / "far", tmp_path / "model", calibrate=True)


def test_batch_statistics_stay_where_the_weights_do(tmp_path):
    magjax.train(load_config("mantra", TINY_MANTRA), tmp_path / "start")
    keys = {"data.start": tmp_path / "start", "data.samples": True, "optimiser.learning_rate": 0.0}
    magjax.train(load_config("mantra", RECIPE | keys), tmp_path / "run")
    before, after = (read_model(tmp_path / name).weights for name in ("start", "run"))
    np.testing.assert_equal(after, before)
    assert before["batch_stats"]


def adopted(config, start, resumed=None):
    config = with_defaults(config)  # as `train` does
    adopt_keys(config, start, resumed or {})
    return config


def test_the_config_takes_the_models_keys_and_keeps_its_recipe():
    config = adopted(load_config("mag", {"data.start": "shipped"}), read_model(None))
    assert (config.annotator.kind, config.inference.sides, config.data.size) == ("dinov2", (336,), 196)
    assert not config.retoucher.enabled and config.loss.supervised == "balanced_l1"
    config = adopted(load_config("ffiw", {"data.start": "shipped"}), video_model.read_model(None))
    assert (config.aggregator.kind, config.data.margin, config.crowd_discount) == ("plain", 1.1, 1)
    config = adopted(load_config("qnet", {"data.start": "shipped"}), quality_model.read_model(None))
    assert (config.qnet.backbone, config.data.size, config.optimiser.kind) == ("dinov2", 112, "sgd")


def test_a_key_that_the_user_sets_wins_and_a_resumed_run_keeps_its_own():
    start = read_model(STORED / "exports/MAG")
    config = adopted(load_config("mag", {"data.start": "x", "data.size": 64}), start)
    assert (config.data.size, config.inference.sides) == (64, (32,))
    assert adopted(load_config("mag", {"data.start": "x"}), start, config.to_dict()).data.size == 64
    whole = {"task": "splices", "data": {"start": "x"}, "inference": {"mirror": True}}
    assert adopted(whole, start).inference.mirror


@pytest.mark.parametrize("keys", [{"aggregator.kind": "paper"}, {"data.encoded_bags": 400}])
def test_a_call_that_meant_to_freeze_the_encoder_is_told_the_key(keys):
    with pytest.raises(qnetjax.UsageError, match=r"data\.frozen_encoder"):
        adopted(load_config("ffiw", {"data.start": "shipped"} | keys), video_model.read_model(None))


def test_a_stored_run_that_froze_an_encoder_still_does(tmp_path):
    described = shutil.copytree(STORED / "exports/video", tmp_path / "model") / "model.json"
    described.write_text(described.read_text().replace('"start": ""', '"start": "earlier"'))
    data = SavedModel.read(tmp_path / "model", ["video"]).config["data"]
    assert (data["start"], data["frozen_encoder"]) == ("", "earlier")
