import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import magjax
from forensics_core import evaluation
from input_pipeline.items import Item, ItemSet, LabelledImage
from magjax.evaluation import score_images
from magjax.main import main
from magjax.methods import Method
from magjax.protocols import degradation, method_contender
from tests.magjax.commands.test_detect import Page, save


def square(rows):
    """White in the top rows of a 40×50 picture."""
    pixels = np.zeros((40, 50), np.uint8)
    pixels[:rows] = 255
    return pixels


def brightness(pixels):
    return magjax.Detection.of(pixels[..., 0] / np.float32(255))


@pytest.fixture
def folders(tmp_path):
    """Brightness finds one splice exactly and half of the other, and flags one authentic picture of two."""
    for name, rows in {"images/=1+1": 10, "images/<u>b": 4, "masks/=1+1": 10, "masks/<u>b_gt": 8}.items():
        save(tmp_path / f"{name}.png", square(rows))
    save(tmp_path / "authentic/c.png", square(0))
    save(tmp_path / "authentic/d.png", square(5))
    return {name: tmp_path / name for name in ("images", "masks", "authentic")}


def flags(folders):
    return [f"--{name}={path}" for name, path in folders.items()]


def test_figures_by_hand(tmp_path, folders):
    found = magjax.evaluate(tmp_path, **folders, models={"<u>mine": brightness})
    wanted = {"ap": (1 + 0.5 + 0.5 * 0.2) / 2, "f1": (1 + 2 / 3) / 2, "iou": 0.75, "image_auc": 0.75}
    wanted |= {"false_alarm_rate": 0.5, "detection_rate": 1, "spliced": 2, "authentic": 2, "skipped": 0}
    assert {name: found["<u>mine"][name] for name in wanted} == pytest.approx(wanted)
    assert found["<u>mine"]["paper_map"] == pytest.approx(wanted["ap"], abs=0.05)
    assert found["<u>mine"]["intervals"]["iou"] is None
    assert (found["constant"]["ap"], found["constant"]["image_auc"]) == pytest.approx((0.225, 0.5))
    assert json.loads((tmp_path / "metrics.json").read_text()) == found

    with (tmp_path / "images.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == "<u>mine"]
    assert {row["path"]: row["iou"] for row in rows} == {
        "'=1+1.png": "1.0",
        "<u>b.png": "0.5",
        "c.png": "",
        "d.png": "",
    }
    assert "<u>b.png" in Page(tmp_path).text and "u" not in Page(tmp_path).tags


def test_bad_pairs_are_named_and_counted(tmp_path, folders, capsys):
    for name in "alone", "small", "blank":
        save(tmp_path / f"images/{name}.png", square(3))
    save(tmp_path / "masks/small.png", square(3)[:20])
    save(tmp_path / "masks/blank.png", square(0))
    assert main(["evaluate", *flags(folders), "--model=noi", f"--out={tmp_path}/out"]) == 1
    figures = json.loads((tmp_path / "out/metrics.json").read_text())["noi"]
    assert (figures["spliced"], figures["skipped"]) == (2, 3)
    rows = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert {row["path"] for row in rows if row["error"]} == {"alone.png", "small.png", "blank.png"}
    message = capsys.readouterr().err
    for words in "alone.png has no mask", "masks/small.png is 50×20, but", "blank.png marks nothing":
        assert words in message and words in Page(tmp_path / "out").text


def test_the_maps_of_detect_score_like_their_model(tmp_path, folders, tiny_run):
    del folders["authentic"]
    magjax.detect(folders["images"], tmp_path / "$x^$", tiny_run)
    found = magjax.evaluate(
        tmp_path, **folders, models=[tiny_run], maps=[tmp_path / "$x^$/maps", folders["masks"]]
    )
    assert found[f"{tmp_path}/$x^$/maps"]["f1"] == pytest.approx(found[str(tiny_run)]["f1"])
    assert found[str(folders["masks"])]["ap"] == 1
    assert found["constant"]["image_auc"] is None


def test_a_data_set_is_prepared_and_evaluated(tmp_path, capsys):
    save(tmp_path / "download/DSO-1/splicing-01.png", square(10))
    save(tmp_path / "download/DSO-1/normal-01.png", square(0))
    save(tmp_path / "download/DSO-1-Fake-Images-Masks/splicing-01.png", ~square(10))
    assert (
        main(["prepare", "--dataset=carvalho", f"--data={tmp_path}/download", f"--data_dir={tmp_path}/d"])
        == 0
    )
    assert "test: 1 spliced, 1 authentic" in capsys.readouterr().out
    found = magjax.evaluate(
        tmp_path, dataset="carvalho", data_dir=tmp_path / "d", models={"mine": brightness}
    )
    assert (found["mine"]["ap"], found["mine"]["image_auc"]) == (1, 1)


def test_the_sweep_equals_single_degradations(tmp_path, folders):
    options = {**folders, "models": {"mine": brightness}, "strict_only": True}
    swept = magjax.evaluate(tmp_path, **options, robustness=True)["mine"]
    assert "Robustness" in Page(tmp_path).text and len(swept["robustness"]) == 13
    single = magjax.evaluate(tmp_path, **options, degrade="blur:2")["mine"]
    assert swept["robustness"]["blur:2"]["ap"] == single["ap"] != swept["ap"]


def test_degradations_do_what_they_say():
    grey = np.full((100, 200, 3), 128, np.uint8)
    assert degradation("messenger")(grey).shape == (50, 100, 3)
    assert degradation("noise:5")(grey).std() == pytest.approx(5, abs=0.1)


def test_memory_does_not_grow_with_the_number_of_images():
    def load(item):
        return LabelledImage(item.name, np.zeros((200, 300, 3), np.uint8), np.eye(200, 300, dtype=bool))

    def peak(count):
        tracemalloc.start()
        images = evaluation.TestSet(ItemSet([Item(Path(), True, name=str(i)) for i in range(count)], load))
        score_images("", images, {"mine": method_contender(Method("mine", brightness))}, "", paper=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40) - peak(10) < 200 * 300 * 3  # less than one more image


def test_wrong_calls(tmp_path, folders, refused):
    out = f"--out={tmp_path}/out"
    assert "either --dataset" in refused("evaluate", out)
    assert "no data set 'casia3'" in refused("evaluate", "--dataset=casia3", out)
    assert "cannot do 'jpeg:700'" in refused("evaluate", *flags(folders), "--degrade=jpeg:700", out)
    assert "is not a folder" in refused("evaluate", *flags(folders), "--maps=/no/such/folder", out)
