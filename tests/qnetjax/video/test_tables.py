"""`qnetjax reproduce`, and the videos that it makes."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import qnetjax
from forensics_core.reproducing import SCALES
from input_pipeline.faces import tilings
from input_pipeline.faces.tracks import extract
from input_pipeline.items import Item
from input_pipeline.manifests import read_manifest
from input_pipeline.media.video import Frames
from qnetjax.main import main
from qnetjax.tables import TABLES
from qnetjax.tables import videos as table
from qnetjax.video_model import read_model
from tests.qnetjax.video.scenes import GREEN, RED, film, find_squares, scene
from tests.qnetjax.video.test_video_sets import put

BLUE = 120, 160, 230  # A darker face would be too faint to judge.
# I3D is left to test_encoders.py, since even its first block compiles for longer than the others together.
BASELINES = ("mesonet", "tsn", "smil", "xception", "patch_forensics", "c3d")


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke")
    assert main(["reproduce", "videos", f"--out={out}", "--scale=smoke", "--rows", *BASELINES]) == 0
    return out


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_and_its_export_detects(name, smoke, tmp_path):
    figures = json.loads((smoke / "metrics.json").read_text())[name]
    assert [figures[key] for key in ("auc", "localisation_map", "fake", "real")] == [1, 1, 2, 2]

    qnetjax.export(smoke / "runs" / name / "0", tmp_path / "model")
    found = qnetjax.load_detector(tmp_path / "model", face_model="cascade")(smoke / "data/made_up/fake/6.mp4")
    _, mask = next(iter(Frames(smoke / "data/made_up/masks/6.mp4")))
    left, top, right, bottom = max(found["tracks"], key=lambda track: track["score"])["boxes"][0]["box"]
    assert mask[top:bottom, left:right].mean() > 200
    assert [len(track["boxes"]) for track in found["tracks"]] == [3, 3]


def test_the_summary_has_the_supplements_figures_and_the_departures(smoke):
    summary = (smoke / "summary.md").read_text("utf-8")
    assert all(words in summary for words in ("0.663", "c3d starts from random weights", "not train on FFIW"))


def test_the_aggregations_share_a_frozen_encoder(tmp_path):
    record = qnetjax.reproduce("aggregation", tmp_path, scale="smoke", rows=["without_short_term"])
    assert not record["failed"] and record["metrics"]["without_short_term"]["fake"] == 2
    runs = tmp_path / "runs/without_short_term/0", tmp_path / "data/encoder"
    np.testing.assert_equal(*(read_model(run).weights["encoder"] for run in runs))


def test_quality_scores_the_held_out_faces(tmp_path):
    record = qnetjax.reproduce("quality", tmp_path, scale="smoke", rows=["qnet"])
    assert not record["failed"]
    assert [own["faces"] for own in record["metrics"].values()] == [6, 6]


def test_every_recipe_is_a_config_and_the_papers_scale_changes_no_published_method():
    for each in TABLES.values():
        for row in filter(lambda row: row.recipes, each.rows.values()):
            assert all(qnetjax.load_config(row.recipes[s].config, row.recipes[s].settings) for s in SCALES)
    papers = {name: row.recipes["paper"] for name, row in TABLES["videos"].rows.items()}
    assert len(papers) == 9 and all((own.config, own.settings) == (name, {}) for name, own in papers.items())


def test_the_videos_of_a_group_are_drawn_together():
    scores = np.random.default_rng(0).random(24)
    rows = [
        {"path": str(n), "group": n // 4 + 1, "error": None, "fake": n % 2 == 1, "score": score, "tracks": []}
        for n, score in enumerate(scores)
    ]
    found = table.statistics(rows)
    assert found["auc"].value == pytest.approx(roc_auc_score(np.arange(24) % 2, scores))
    assert found["accuracy"].value == pytest.approx(np.mean((scores > 0.5) == np.arange(24) % 2))
    assert found["auc"].observations[:, 0].tolist() == [n // 4 for n in range(24)]
    assert table.statistics([])["auc"].value is None


def test_ffiw_is_cut_down_to_twins_at_the_scale_cpu_and_whole_at_the_papers(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST", 2)
    for kind in "source", "target", "target_mask":
        for name in (f"{split}/{split}_{number}.mp4" for split in ("train", "val") for number in range(5)):
            (path := tmp_path / "ffiw" / kind / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)
    cpu, paper = (table.set_up({"ffiw": tmp_path / "ffiw"}, s, tmp_path, None) for s in ("cpu", "paper"))
    items = read_manifest(cpu.training["training"]["data.manifest"], "video")
    kinds = sorted((item.split, item.forged, bool(item.mask)) for item in items)
    assert kinds == [
        (split, fake, fake) for split in ("test", "train") for fake in (False, False, True, True)
    ]
    assert len({item.group for item in items}) == 4 and "at most 2 fakes" in cpu.departures[0]
    assert (paper.training["training"], paper.departures) == ({"data.source": tmp_path / "ffiw"}, [])


@pytest.mark.parametrize(("people", "tested", "wanted"), [(48, 14, 20), (12, 2, 6), (100, 28, 28)])
def test_a_partial_download_gives_the_test_more_people_in_pairs(people, tested, wanted):
    def clips(numbers):
        reals = [Item(Path(f"{n:03}.mp4")) for n in numbers]
        return reals + [Item(Path(f"{n:03}_{n ^ 1:03}.mp4"), forged=True) for n in numbers]

    train, test = tilings.enough_to_test(clips(range(tested, people)), clips(range(tested))).values()
    seen = [{each for item in side for each in item.path.stem.split("_")} for side in (train, test)]
    assert [len(side) for side in seen] == [people - wanted, wanted] and len(train + test) == 2 * people


@pytest.mark.usefixtures("squares")
def test_tilings_keep_people_in_one_split_and_mask_the_swap_alone(tmp_path, monkeypatch, caplog):
    for name, value in {"_FRAMES": 12, "_BRIEF_FRAMES": 6, "_CELL": 96}.items():
        monkeypatch.setattr(tilings, name, value)
    source = tmp_path / "ff"
    clips = {c: film(tmp_path / f"{c}.mp4", [scene((120, 40, 70, c))] * 12) for c in (RED, GREEN, BLUE)}
    (source / "splits").mkdir(parents=True)
    for split, first, colour in ("train", 0, GREEN), ("test", 4, BLUE):
        (source / f"splits/{split}.json").write_text(json.dumps([[first, first + 1], [first + 2, first + 3]]))
        for number in range(first, first + 4):
            put(clips[colour], source / f"original_sequences/youtube/c23/videos/{number:03}.mp4")
        for method in "Deepfakes", "Face2Face":
            put(
                clips[RED],
                source / f"manipulated_sequences/{method}/c23/videos/{first:03}_{first + 1:03}.mp4",
            )
    (source / "manipulated_sequences/Deepfakes/c23/videos/002_003.mp4").write_text("damaged")

    setup = table.set_up({"faceforensics": source}, "cpu", tmp_path, tmp_path / "prepared", brief=True)
    assert len(setup.sets) == 2 and "002_003.mp4" in caplog.text
    whole = setup.training["training"]["data.manifest"]
    items = read_manifest(whole, "video") + read_manifest(whole.with_name(tilings.BRIEF), "video")
    assert [(item.group, item.split) for item in items] == [("000", "train")] * 2 + [("004", "test")] * 4
    for item in items:
        found = extract(item, find_squares)
        colours = np.array([found.face(row).pixels.mean((0, 1)).argmax() for row in range(len(found.track))])
        assert set(colours[colours > 0]) == {1 if item.split == "train" else 2}
        assert (colours == 0).sum() == {"real": 0, "fake": 6, "brief": 3}[item.path.parent.name]
        assert set(found.track[colours == 0]) == set(np.flatnonzero(found.labels == 1))
