"""What an evaluation says in words: who is better, who saw nothing, and which files a model trained on."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import magjax
from forensics_core.evaluation import compare
from forensics_core.intervals import Statistic, mean
from forensics_core.summary import Layout, Summary
from magjax.main import main
from tests.magjax.commands.test_detect import Page, save
from tests.magjax.evaluation.test_evaluate import brightness, square
from tests.support import TINY_FLAGS, photo


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_set(count, folder="set"):
    for index in range(count):
        for kind in "images", "masks":
            save(Path(folder, kind, f"{index}.png"), square(index % 10 + 1))
    return {"images": f"{folder}/images", "masks": f"{folder}/masks", "strict_only": True}


def conclusion():
    """Returns the conclusion of summary.md, which must also open the report."""
    heading, *sentences = Path("out/summary.md").read_text().split("\n\n## ")[0].split("\n\n")
    page = Page(Path("out")).text
    assert heading == "## Conclusion" and page.index(sentences[0]) < page.index("Under each figure")
    return " ".join(sentences)


def test_only_a_clear_difference_is_called_one():
    def slightly_worse(pixels):
        found = brightness(pixels).map
        found[0, 0] = 0
        return found

    found = magjax.evaluate("out", **make_set(20), models=[slightly_worse, brightness])
    assert re.fullmatch(
        r"On set/images, pixel AP is 1.00 for brightness \(95% interval 0.8\d to 1.00\). "
        r"Its difference from slightly_worse may be chance. It is better than constant and centre_blob.",
        conclusion(),
    )
    for entry in found.values():
        gaps = [gap["interval"] for own in entry["differences"].values() for gap in own.values()]
        assert all(low < high for low, high in [*entry["intervals"].values(), *gaps])
    with open("out/summary.csv") as file:
        row = list(csv.DictReader(file))[1]
    assert float(row["set/images: detection_rate low"]) == pytest.approx(0.025 ** (1 / 20))


def test_one_image_gives_no_interval_and_no_verdict():
    found = magjax.evaluate("out", **make_set(1), models={"a": brightness, "b": "noi"})
    assert "too few files to judge pixel AP" in conclusion() and "better" not in conclusion()
    assert set(found["a"]["intervals"].values()) == {None}
    assert "(too few)" in Path("out/summary.md").read_text()


def test_the_best_of_many_equal_methods_is_seldom_called_better():
    layout, rng, verdicts = Layout({}, (), {"x": "x"}, ()), np.random.default_rng(0), []
    for _ in range(30):
        hits = (dict(enumerate(rng.random(150) < 0.5)) for _ in range(8))
        entries = compare({f"m{n}": {"x": Statistic.of_values(mean, own)} for n, own in enumerate(hits)})
        verdicts += Summary(layout, {"set": entries}).conclusion()
    assert sum("better" in verdict for verdict in verdicts) <= 3


def test_a_method_that_can_see_nothing_is_said_to():
    for index in range(2):
        save(Path(f"set/masks/{index}.png"), np.pad(np.full((64, 64), 255, np.uint8), 96))
        Path("set/images").mkdir(exist_ok=True)
        Image.fromarray(photo()[index : index + 256, :256]).save(f"set/images/{index}.jpg", quality=70)
    found = magjax.evaluate("out", **make_set(0), models={"sensor": "cfa", "dct": "dct", "cfa": brightness})
    assert [found[name]["blind"] for name in ("sensor", "dct", "cfa")] == [2, 2, 0]
    assert "sensor could see nothing in 2 of the 2 images" in conclusion()
    assert "JPEG compression has wiped out" in conclusion() and "laid one grid" in conclusion()


def test_the_report_has_no_full_path_and_still_tells_methods_apart(tmp_path):
    options = make_set(2, tmp_path / "my set")
    save(tmp_path / "my set/images/alone.png", square(3))
    tools = [shutil.copytree(options["masks"], tmp_path / tool / "maps") for tool in ("one", "two")]
    (tools[0] / "0.png").unlink()
    found = magjax.evaluate("out", **options, maps=tools)
    page = Path("out/report.html").read_text()
    assert tmp_path.name not in page and all(name in page for name in ("one/maps", "two/maps", "alone.png"))
    assert str(tools[0]) in found and str(tools[0]) in Path("out/results.json").read_text()


def test_files_that_a_run_trained_on_are_left_out_for_every_method(refused):
    make_set(4)
    data = ["--config.data.images=set/images", "--config.data.masks=set/masks"]
    assert main([*TINY_FLAGS, *data, "--workdir=run"]) == 0
    shutil.copytree("set", "copy")
    for kind in "images", "masks":
        save(Path(f"copy/{kind}/new.png"), square(15))
    call = ["evaluate", "--images=copy/images", "--masks=copy/masks", "--strict_only", "--out=out"]
    call += ["--model", "run", "noi"]

    def counts(*flags):
        assert main([*call, *flags]) == 0
        found = json.loads(Path("out/metrics.json").read_text())
        paired = found["run"]["differences"]["noi"]["ap"]["count"]
        return {(own["spliced"], paired, own["training_files_left_out"]) for own in found.values()}

    assert counts() == {(2, 2, 3)}  # The run held one image out for validation.
    assert "run trained on 3 of the 5 files, so those are left out" in conclusion()
    scored = {row["path"] for row in json.loads(Path("out/results.json").read_text())["results"]}
    assert counts("--with_trained_on") == {(5, 5, 0)} and "They are included" in conclusion()
    for name in scored:
        for kind in "images", "masks":
            Path("copy", kind, name).unlink()
    assert "No file is left" in refused(*call)
