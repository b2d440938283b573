"""What users stored with a release goes on opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import magjax
from magjax.main import main
from tests.promises.record import USES, evaluate, use
from tests.support import ROOT, TINY_FLAGS, logged


@pytest.fixture(params=sorted(Path(__file__).parent.glob("release_*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def assert_still_holds(now, then):
    """Fields may have been added."""
    if isinstance(then, dict | list):
        assert isinstance(then, dict) or len(now) == len(then)
        for key in then if isinstance(then, dict) else range(len(then)):
            assert_still_holds(now[key], then[key])
    else:
        assert now == (pytest.approx(then, abs=2e-3) if isinstance(then, float) else then)


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("name", USES)
def test_an_export_gives_the_results_that_it_gave(name, request):
    if name == "Q-Net" or "dinov2" in name:
        request.getfixturevalue("dinov2")
    use(name, f"exports/{name}", "now")
    then = Path("results", name)
    assert_still_holds(*(json.loads((folder / "results.json").read_text()) for folder in (Path("now"), then)))
    for picture in then.rglob("*.png"):
        pair = (np.asarray(Image.open(path), int) for path in (picture, "now" / picture.relative_to(then)))
        np.testing.assert_allclose(*pair, atol=2)


@pytest.mark.usefixtures("stored")
def test_an_evaluation_gives_the_files_that_it_gave():
    evaluate("now")
    # Version 2 of metrics.json gives no interval for so few files, where version 1 repeated the value.
    changed = {"metrics.json": ("version", "interval", "intervals"), "results.json": ()}
    for name, keys in changed.items():
        then = json.loads(
            Path("results/evaluate", name).read_text(),
            object_hook=lambda fields, keys=keys: {key: fields[key] for key in fields if key not in keys},
        )
        assert_still_holds(json.loads(Path("now", name).read_text()), then)
    for entry in json.loads(Path("now/metrics.json").read_text()).values():
        assert entry["version"] == 2 and set(entry["intervals"].values()) == {None}


@pytest.mark.usefixtures("stored")
def test_a_workdir_predicts_and_resumes():
    np.testing.assert_array_equal(
        *(magjax.load_model(m)("photo.png").map for m in ("workdir", "exports/MAG"))
    )
    before = logged(Path("workdir"))
    assert main([*TINY_FLAGS, "--workdir=workdir"]) == 0
    after = logged(Path("workdir"))
    assert after[:4] == before and [line["step"] for line in after[4:]] == [5, 6]


@pytest.mark.usefixtures("stored")
def test_a_studys_key_reads_ratings():
    key = json.loads(Path("study/key.json").read_text())
    Path("a.csv").write_text(
        "study,rater,item,answer\n" + "".join(f"{key['study']},a,{i},real\n" for i in key["items"])
    )
    assert magjax.analyse_study("study", "a.csv", "out")["fooling_rate"]["fake"]["share"] == 1


@pytest.mark.usefixtures("stored")
def test_a_newer_format_gets_a_clear_message(refused):
    for path in map(Path, ("workdir/config.json", "exports/MAG/model.json", "study/key.json")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    (prepared,) = shutil.copytree(ROOT / "tests/input_pipeline/datasets/format_1", Path("tfds")).glob(
        "*/*/1.0.0"
    )
    prepared.rename(prepared.with_name("99.0.0"))
    for call in (
        [*TINY_FLAGS, "--workdir=workdir"],
        ["detect", "photo.png", "--out=out", "--model=workdir"],
        ["detect", "photo.png", "--out=out", "--model=exports/MAG"],
        ["study", "--study=study", "--ratings=photo.png", "--out=out"],
        ["evaluate", "--dataset=carvalho", "--data_dir=tfds", "--out=out"],
    ):
        assert "Upgrade magjax" in refused(*call)
