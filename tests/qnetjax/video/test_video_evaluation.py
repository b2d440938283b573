"""Users' functions and other tools on videos. They read no frame, so most files hold just a score."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import qnetjax
from forensics_core import trained_on
from input_pipeline.sources import Source, open_for_training
from qnetjax.main import main
from tests.magjax.commands.test_detect import Page
from tests.qnetjax.video.scenes import RED, film, find_squares, scene
from tests.support import ROOT

SCORES = {"real": [0.1, 0.6, 0.2, None], "fake": [0.9, 0.4, 0.7, None, None]}


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        for kind, scores in SCORES.items():
            Path(name, kind).mkdir(parents=True)
            for index, score in enumerate(scores[: None if name == "a" else 1]):
                Path(name, kind, f"{index}.mp4").write_text(json.dumps(score))


def stated(path):
    return json.loads(Path(path).read_text())


def test_videos_with_no_face_are_counted_as_well(tmp_path):
    models = {"score": stated, "result": lambda path: {"score": stated(path), "error": None, "tracks": []}}
    found = qnetjax.evaluate_videos("out", "a", models)
    truth, scores = np.arange(9) > 3, np.array(SCORES["real"] + SCORES["fake"], float)
    for ending, kept in {"": ~np.isnan(scores), "_with_no_face": np.ones(9, bool)}.items():
        labels, given = truth[kept], np.nan_to_num(scores[kept])
        wanted = {
            f"auc{ending}": metrics.roc_auc_score(labels, given),
            f"f1{ending}": metrics.f1_score(labels, given > 0.5),
            f"accuracy{ending}": metrics.accuracy_score(labels, given > 0.5),
        }
        for figures in found.values():
            assert {key: figures[key] for key in wanted} == pytest.approx(wanted)
        for text in Page(tmp_path / "out").text, Path("out/summary.md").read_text():
            assert all(f"{value:.3f}" in text for value in wanted.values())
    assert [found["score"][key] for key in ("fake", "real", "no_face", "no_face_fake")] == [3, 3, 3, 2]
    gap = found["score"]["differences"]["result"]["auc"]
    assert gap == {"difference": 0, "interval": None, "p_value": None, "count": 6}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (87, "its score is 87, and must be from 0 to 1"),
        (np.float32(-2), "Logits need a sigmoid"),
        (float("nan"), "NaN"),
        ("0.5", "its score is str, and not one number"),
        (np.zeros(2), "of the shape (2,)"),
        ({"chance": 0.5}, "no key named score"),
        ({"score": 0.5, "error": "It is cut short."}, "It is cut short."),
        (KeyError("lost"), "KeyError: 'lost'"),
    ],
)
def test_what_a_function_returns_is_checked(given, words, caplog):
    def mine(path):
        if stated(path) == 0.1:
            return np.array(0.1)
        if isinstance(given, Exception):
            raise given
        return given

    found = qnetjax.evaluate_videos("out", "b", [mine])["mine"]
    assert (found["real"], found["fake"], found["skipped"], found["failed"]) == (1, 0, 1, 1)
    assert "The method mine failed on fake/0.mp4" in caplog.text and words in caplog.text


def test_a_folders_other_files_are_counted_and_not_judged():
    for name in "fake/0_mask.mp4", "more_fakes/0.mp4", "masks/0.mp4", "real/0.dng":
        Path("b", name).parent.mkdir(exist_ok=True)
        Path("b", name).write_text("0")
    found = qnetjax.evaluate_videos("out", "b", [stated])["stated"]
    assert (found["fake"], found["real"], found["detection_rate"]) == (1, 1, 1)
    names = "fake/0_mask.mp4", "more_fakes/0.mp4", "real/0.dng"
    assert all(f": 1, such as b/{name}." in note for name, note in zip(names, found["notes"], strict=True))


def test_videos_in_other_folders_are_not_taken_for_generated_faces(refused):
    assert "need the folders real/ and fake/" in refused("evaluate", "--data=.", "--out=out", main=main)


def test_folders_and_a_manifest_in_one_call():
    Path("m.csv").write_text("video,label\na/real/1.mp4,real\na/fake/1.mp4,fake")
    found = qnetjax.evaluate_videos("out", ["a", "b"], [stated], manifest="m.csv")
    aucs = {name: each["stated"]["auc"] for name, each in found.items()}
    assert aucs == pytest.approx({"a": 8 / 9, "b": 1, "m.csv": 0})


def test_a_function_gets_a_data_sets_files_and_is_not_blamed_for_damaged_ones(monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    for name in (
        "original_sequences/youtube/c23/videos/000",
        "manipulated_sequences/Deepfakes/c23/videos/000_001",
    ):
        film(Path(f"download/{name}.mp4"), [scene((10, 20, 100, RED))] * 10)
    options = {"data_dir": "d", "face_model": "cascade"}
    models = {"mine": lambda path: Path(path).is_file() and "Deepfakes" in path}
    found = qnetjax.evaluate_videos(
        "out", "download", models, dataset="faceforensics", split="all", **options
    )
    assert (found["mine"]["accuracy"], found["mine"]["notes"][0]) == (1, "Split: all.")

    model = ROOT / "tests/promises/release_1/exports/video"  # no file of b is a video
    found = qnetjax.evaluate_videos("out", "b", {"mine": lambda path: 1 / 0, "trained": model}, **options)
    assert [(own["skipped"], own["failed"]) for own in found.values()] == [(2, 0), (2, 0)]


def test_another_tools_scores_must_tell_the_sets_apart(refused):
    call = ["evaluate", "--data=a", "--data=b", "--scores=t.csv", "--out=out"]
    Path("t.csv").write_text("path,score\nreal/0.mp4,0.1")
    assert "several videos are named real/0.mp4" in refused(*call, main=main)
    Path("t.csv").write_text(
        "path,score\nb/real/0.mp4,0.1\nb/fake/0.mp4,0.9\na/real/0.mp4,0.9\nfake/1.mp4,0.1"
    )
    assert main(call) == 1
    assert [each["t.csv"]["auc"] for each in stated("out/metrics.json").values()] == [0, 1]
    assert "1 --dataset cannot be paired with 2 --data" in refused(*call, "--dataset=ffiw", main=main)
    assert "which has splits" in refused(*call, "--split=test", main=main)
    assert "--face_model once" in refused(*call, "--face_model=x", "--face_model=y", main=main)
    assert "one set at a time" in refused("evaluate", "--data=.", "--data=a", "--out=out", main=main)


@pytest.mark.usefixtures("squares")
def test_videos_that_a_model_trained_on_are_left_out_for_every_method(videos):
    model = shutil.copytree(ROOT / "tests/promises/release_1/exports/video", Path("model"))
    config = qnetjax.load_config("ffiw", {"data.videos": str(videos), "data.validation_share": "0.3"})
    trained_on.record(config, model, examples=0)
    held_out = open_for_training(Source("folders", videos, "video", cropped=True), 0.3)[1].items
    found = qnetjax.evaluate_videos("out", videos, {"model": model, "mine": lambda path: 0.5}, data_dir="d")
    assert {row["path"] for row in stated("out/results.json")["results"]} == {each.name for each in held_out}
    assert [own["training_files_left_out"] for own in found.values()] == [24 - len(held_out)] * 2
    assert found["model"]["differences"]["mine"]["accuracy"]["count"] == len(held_out)
    assert f"model trained on {24 - len(held_out)} of the 24 files" in Page(Path("out")).text
