"""Thresholds that are set on honest files, for one detector and for all checks together."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import magjax
import magjax_check
from forensics_core.calibration import fit_threshold, shifted
from magjax_check.calibration import share_false_alarms
from tests.magjax.commands.test_detect import Page
from tests.support import ROOT


@pytest.mark.parametrize(("count", "rate"), [(19, 1 / 20), (38, 1 / 39), (99, 5 / 100)])
def test_new_honest_files_are_flagged_at_the_promised_rate(count, rate):
    rng = np.random.default_rng(0)
    shifts = [fit_threshold(rng.random(count).tolist(), 0.05)["shift"] for _ in range(300)]
    # A uniform score passes the threshold t with the chance 1 − t.
    assert np.mean(stats.logistic.sf(shifts)) == pytest.approx(rate, rel=0.15)


def test_the_count_and_the_interval_are_the_binomials():
    found = fit_threshold(np.linspace(0.01, 0.3, 100).tolist(), 0.05)
    assert (found["honest"], found["flagged"]) == (100, 4)
    assert found["interval"] == pytest.approx(tuple(stats.binomtest(4, 100).proportion_ci()))


@pytest.mark.parametrize(
    ("score", "new", "flagged"), [(1.0, 1.0, False), (0.3, 0.3, False), (0.0, 0.2, False), (0.0, 0.6, True)]
)
def test_equal_scores_raise_no_alarm(score, new, flagged):
    found = fit_threshold([score] * 40, 0.05)
    assert found["flagged"] == 0 and (shifted(new, found["shift"]) > 0.5) == flagged


def test_checks_on_different_scales_share_one_rate():
    rng, rates = np.random.default_rng(0), []
    for _ in range(200):
        files = [{"a": a, "b": b / 10} for a, b in rng.random((79, 2))]
        a, b = (stats.logistic.cdf(each["shift"]) for each in share_false_alarms(files, "ab", 0.05).values())
        rates.append(1 - a * b * 10)
    assert np.mean(rates) == pytest.approx(0.05, abs=0.005)


def test_a_check_that_judged_few_files_keeps_its_own_threshold():
    files = [{"a": 0.1}] * 60 + [{"a": 0.1, "few": 0.1}] * 3
    found = share_false_alarms(files, ["a", "few", "none"], 0.05)
    assert found["a"]["shift"] < 0 and found["few"]["shift"] == 0 and "none" not in found


@pytest.fixture(scope="module")
def honest(tmp_path_factory, registries):
    """Forty photos, of which the method `brightness` scores the n-th 0.4 + n/100, and `darkness` the rest."""
    for name, turn in ("brightness", lambda x: x), ("darkness", lambda x: 1 - x):
        magjax.register_method(name)(lambda pixels, turn=turn: turn(pixels[..., 0] / 200))
    folder = tmp_path_factory.mktemp("honest")
    for index in range(40):
        Image.new("RGB", (32, 32), (80 + 2 * index, 0, 0)).save(folder / f"{index:02}.png")
    return folder


@pytest.mark.parametrize("model", ["brightness", ROOT / "tests/promises/release_2/exports/MAG"])
def test_an_export_flags_only_what_passes_the_second_highest_of_forty(model, honest, tmp_path):
    magjax.export(model, tmp_path / "model", calibrate=honest)
    magjax.export(tmp_path / "model", tmp_path / "again", calibrate=[honest])
    files = sorted(honest.iterdir())
    before, after = (
        [each.score for each in magjax.load_model(m).batch(files)] for m in (model, tmp_path / "again")
    )
    assert np.flatnonzero(np.greater(after, 0.5)).tolist() == [np.argmax(before)]
    magjax.detect(files[0], tmp_path / "out", tmp_path / "model")
    assert "set on 40 honest files, for 5% false alarms" in Page(tmp_path / "out").text
    assert str(honest) not in (tmp_path / "model/model.json").read_text()


def test_a_method_can_be_compared_with_its_calibrated_export(honest, tmp_path):
    magjax.export("brightness", model := tmp_path / "model", calibrate=honest)
    for name, pixels in ("images", np.full((32, 32), 190)), ("masks", 255 * np.tri(32)):
        (tmp_path / name).mkdir()
        Image.fromarray(np.uint8(pixels)).save(tmp_path / name / "forged.png")
    data = {"images": tmp_path / "images", "masks": tmp_path / "masks", "authentic": honest}
    found = magjax.evaluate(tmp_path / "out", models=["brightness", model], strict_only=True, **data)
    assert [found[name]["false_alarm_rate"] for name in ("brightness", str(model))] == [29 / 40, 1 / 40]


def test_copies_do_not_count_and_too_few_files_are_refused(honest, tmp_path, refused):
    for index in range(20):
        shutil.copy(honest / f"0{index % 10}.png", tmp_path / f"{index}.png")
    with pytest.raises(magjax.UsageError, match="at least 19 honest files for 5% false alarms, and has 10"):
        magjax.export("noi", tmp_path / "model", calibrate=tmp_path)
    assert not (tmp_path / "model").exists()
    call = "export", "--model=noi", f"--out={tmp_path / 'model'}"
    assert "at least 99 " in refused(*call, "--calibrate", honest, "--false_alarms=0.01")
    assert "--calibrate HONEST_DIR" in refused(*call)
    call = honest, f"--out={tmp_path / 'out'}", f"--calibrate={honest}"
    assert "at least 59 " in refused(*call, main=magjax_check.main.main)


def test_all_checks_are_calibrated_at_once_and_the_report_says_how(honest, tmp_path):
    files = [tmp_path / f"{red}.png" for red in (78, 80, 120, 158, 160)]
    for file in files:
        Image.new("RGB", (32, 32), (int(file.stem), 0, 0)).save(file)
    magjax_check.check(files, tmp_path, checks="brightness,darkness,provenance", calibrate=honest)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    flags = [[name for name, finding in each["findings"].items() if finding["flagged"]] for each in results]
    assert flags == [["darkness"], [], [], [], ["brightness"]]
    text = " ".join(Page(tmp_path).text.split())
    assert "together were set on 40 honest files, for 5% false alarms" in text
    assert "0 are flagged (95% interval: 0% to 9%)" in text
