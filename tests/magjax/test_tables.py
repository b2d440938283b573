"""MAG's tables: each one's smoke, the split of CASIA v2, and KID's interval."""

import csv
import json

import numpy as np
import pytest

import magjax
from forensics_core.reproducing import SCALES
from input_pipeline.media.images import encode
from magjax.kernel_distance import mmd2, pseudo_values
from magjax.main import main
from magjax.tables import TABLES


@pytest.mark.parametrize("table", TABLES)
def test_every_row_of_a_table_trains_and_is_scored_without_a_download(table, tmp_path, monkeypatch):
    monkeypatch.setenv("MAGJAX_BACKBONES", str(tmp_path / "none"))
    assert main(["reproduce", table, "--scale=smoke", f"--out={tmp_path}"]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics.keys() == TABLES[table].rows.keys()
    assert all(np.isfinite(entry[key]) for entry in metrics.values() for key in TABLES[table].layout.decisive)
    assert ("7.230" in (tmp_path / "report.html").read_text()) == (table == "translation")


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("table", TABLES)
def test_every_recipe_loads(table, scale, tmp_path, capsys):
    magjax.reproduce(table, tmp_path, scale=scale, seeds=1, plan=True)
    plan = capsys.readouterr().out
    assert all(f"  {name}: " in plan for name in TABLES[table].rows)


@pytest.mark.parametrize(("scale", "forgeries"), [("cpu", 20), ("paper", 30)])
def test_casia2_is_split_by_background_and_has_its_copy_moves_at_the_papers_scale(tmp_path, scale, forgeries):
    casia, rng = tmp_path / "CASIA2", np.random.default_rng(0)
    for folder in "Au", "Tp":
        (casia / folder).mkdir(parents=True)
    for number in range(10):
        host = np.full((48, 48, 3), rng.integers(100, size=3), np.uint8)
        (casia / f"Au/Au_pla_{number:05}.jpg").write_bytes(encode(host, "JPEG"))
        for copy, (kind, donor) in enumerate([("D", 90), ("D", 91), ("S", number)]):
            forged = host.copy()
            forged[8:24, 8 * copy : 8 * copy + 16] = 255
            name = f"Tp_{kind}_CRN_M_N_pla{number:05}_pla{donor:05}_{3 * number + copy}.jpg"
            (casia / "Tp" / name).write_bytes(encode(forged, "JPEG"))
    (casia / "Au/Au_sec_00001.jpg").write_bytes((casia / "Au/Au_pla_00003.jpg").read_bytes())
    setup = TABLES["splices"].set_up({"casia2": casia}, scale, tmp_path / "data", tmp_path / "prepared")
    training = setup.training["training"]
    assert (scale == "cpu") == ("data.sources" in training), "only a short run adds composites"
    with open(training.get("data.manifest") or training["data.sources"][0].removeprefix("manifest:")) as file:
        rows = list(csv.DictReader(file))
    assert sum(bool(row["mask"]) for row in rows) == forgeries
    assert len({(row["group"], row["split"]) for row in rows}) == 10

    tested = {row["image"] for row in rows if row["split"] == "test"}
    (copy,) = (row for row in rows if "Au_sec" in row["image"])
    assert copy["group"] == "pla00003"
    assert len(setup.sets["casia2, held out"]("noi")) == len(tested)
    assert len(tested - {copy["image"]}) == 2 * (1 + forgeries // 10)
    photos = {str(link.resolve()) for link in setup.training["photos"]["data.photos"].iterdir()}
    assert photos and not photos & tested
    assert "carvalho, columbia, realistic_tampering" in " ".join(setup.departures)


def test_kids_parts_are_those_of_the_jackknife():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(7, 4)), rng.normal(1, size=(9, 4))
    modern, retro = pseudo_values(x, y)
    by_hand = np.array([7 * mmd2(x, y) - 6 * mmd2(np.delete(x, i, 0), y) for i in range(7)])
    np.testing.assert_allclose(modern - modern.mean(), by_hand - by_hand.mean())
    rows = [{"kid": part, "modern": i < 7} for i, part in enumerate([*modern, *retro])]
    kid = TABLES["translation"].statistics(rows)["kid"]
    assert kid.value == pytest.approx(mmd2(x, y)) and kid.interval()[0] < kid.value < kid.interval()[1]


def test_data_needs_its_name(refused, tmp_path):
    assert "NAME=DIR" in refused("reproduce", "splices", f"--out={tmp_path}", "--data", tmp_path)
