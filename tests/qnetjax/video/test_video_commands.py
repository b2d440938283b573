import io
import json
import os
import shutil
from collections import Counter
from dataclasses import replace

import cv2
import jax
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import magjax
import qnetjax
from forensics_core.config import differences
from forensics_core.intervals import estimate
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box, Doubtful
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.self_blends import self_blend
from input_pipeline.media.images import encode
from input_pipeline.media.video import Frames
from qnetjax.main import main
from qnetjax.video_evaluation import statistics
from qnetjax.video_model import SHIPPED_MODELS, VideoModel, read_model
from tests.forensics_core.test_runner import contents, stopping
from tests.magjax.commands.test_detect import Page, save
from tests.qnetjax.video.conftest import RUN
from tests.qnetjax.video.scenes import BLUE, GREEN, RED, film, find_squares, scene
from tests.qnetjax.video.test_video_sets import put
from tests.support import ROOT, assert_close, logged, photo

SELF_BLENDS = "shipped_self_blends"
pytestmark = pytest.mark.usefixtures("squares")


def test_from_video_labels_alone_it_learns_to_point_at_the_swapped_track(video_run):
    last = logged(video_run)[-1]
    assert (last["validation_video_auc"], last["validation_pointing"]) == (1, 1)
    assert {key for key in last if key.startswith("loss")} == {"loss_video", "loss_entropy"}


def test_the_papers_config_takes_the_maximum_and_an_export_of_release_1_the_mean(video_run):
    old = ROOT / "tests/promises/release_1/exports/video"
    assert [VideoModel(read_model(model)).over_windows for model in (video_run, old)] == ["max", "mean"]


def test_resuming_gives_the_unbroken_run(video_run, video_flags, tmp_path):
    shutil.copytree(video_run, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/40")
    assert main([*RUN, *video_flags, f"--workdir={tmp_path / 'run'}"]) == 0
    assert logged(tmp_path / "run") == logged(video_run)


def test_evaluate_gives_each_model_its_own_frame_rate(video_run, videos, tmp_path, monkeypatch):
    qnetjax.export(video_run, tmp_path / "dense")
    record = json.loads((tmp_path / "dense/model.json").read_text())
    record["config"]["data"]["rate"] = 60
    (tmp_path / "dense/model.json").write_text(json.dumps(record))
    for kind in "real", "fake":
        put(videos / kind / "0.mp4", tmp_path / "data" / kind / "0.mp4")
    faces, pool = Counter(), VideoModel.pool
    monkeypatch.setattr(
        VideoModel, "pool", lambda self, x: faces.update({self.rate: len(x)}) or pool(self, x)
    )
    qnetjax.evaluate_videos(
        tmp_path / "out", tmp_path / "data", [video_run, tmp_path / "dense"], with_trained_on=True
    )
    assert faces == {5: 4 * 4, 60: 4 * 7}
    qnetjax.detect(tmp_path / "data", tmp_path / "out", tmp_path / "dense")
    assert faces[60] == 2 * 4 * 7


def test_self_blends_train_an_aggregator_on_a_frozen_encoder(
    video_run, videos, video_flags, tmp_path, refused
):
    qnetjax.export(video_run, earlier := tmp_path / "earlier")
    changes = {"videos": "", "real": videos / "real", "frozen_encoder": earlier, "encoded_bags": 4}
    call = [
        "--config=ffiw",
        *video_flags,
        *(f"--config.data.{key}={value}" for key, value in changes.items()),
    ]
    run = [*call, "--config.num_steps=2", "--config.checkpoint_every=1", f"--workdir={tmp_path / 'run'}"]
    assert main(run) == 0
    unbroken, saved = logged(tmp_path / "run"), read_model(earlier)
    # A resumed run keeps its encoder, although a release or more training has replaced that model's.
    replace(saved, weights=jax.tree.map(np.negative, saved.weights)).export(earlier, ())
    shutil.rmtree(tmp_path / "run/checkpoints/2")
    assert main(run) == 0 and logged(tmp_path / "run") == unbroken
    qnetjax.export(tmp_path / "run", tmp_path / "model")
    assert_close(
        *(read_model(each).weights["encoder"] for each in (tmp_path / "model", video_run)), tolerance=0
    )
    assert "size was 32" in refused(*call, "--config.data.size=64", f"--workdir={tmp_path / 'other'}")


def test_detect_says_whose_face_and_when(video_run, tmp_path):
    always = (10, 20, 100, GREEN), (280, 10, 20, BLUE)
    frames = [
        scene(*always, *[(150, 60, 40, RED)] * (i >= 10), *[(250, 90, 50, BLUE)] * (i == 4))
        for i in range(30)
    ]
    film(tmp_path / "in/<u>clip.mp4", frames)
    film(tmp_path / "in/empty room.mp4", [scene()] * 3)
    (tmp_path / "in/photo.png").write_bytes(encode(scene(always[0]), "PNG"))
    (tmp_path / "in/zero.mp4").touch()
    assert main(["detect", str(tmp_path / "in"), f"--out={tmp_path}", f"--model={video_run}", "--draw"]) == 1
    clip, room, still, zero = json.loads((tmp_path / "results.json").read_text())["results"]

    large, small, brief, swapped = clip["tracks"]
    assert clip["score"] > 0.5 and swapped["score"] > 0.5 > large["score"]
    assert swapped["attention"] > 0.5 and swapped["attention"] + large["attention"] == pytest.approx(
        1, abs=1e-3
    )
    assert [box["time"] for box in swapped["boxes"]] == pytest.approx(np.arange(1, 3, 0.2))
    assert swapped["boxes"][0]["box"] == [150, 60, 190, 100]
    assert (small["score"], brief["score"], room["score"], zero["score"]) == (None,) * 4
    assert still["score"] < 0.5 and "zero.mp4" in zero["error"]
    page = Page(tmp_path)
    assert all(words in page.text for words in ("<u>clip", "Too small", "too briefly", "No face was found"))
    assert "u" not in page.tags

    drawn = list(Frames(tmp_path / clip["drawn"]))
    assert [time for time, _ in drawn] == pytest.approx(np.arange(30) / 10, abs=1e-3)
    assert drawn[15][1][70, 10].min() > 170  # a white box


def test_a_stop_in_the_middle_of_a_drawn_video_leaves_no_half(video_run, tmp_path, monkeypatch, capsys):
    for name in "ab":
        film(tmp_path / f"in/{name}.mp4", [scene((10, 20, 100, GREEN))] * 8)
    call = ["detect", str(tmp_path / "in"), f"--model={video_run}", "--draw"]
    assert main([*call, f"--out={tmp_path}/whole"]) == 0
    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("cv2.rectangle", stopping(cv2.rectangle, at=12))
        assert main([*call, f"--out={out}"]) == 130
    assert set(contents(out)) == {"drawn/a.mp4", "report.html", "results.json"}

    if os.path.exists("/dev/full"):
        with monkeypatch.context() as patch:

            def full(path, mode):
                file = io.FileIO("/dev/full" if "w" in mode else path, mode)
                file.name = os.fspath(path)  # which tells FFmpeg the container
                return file

            patch.setattr("input_pipeline.media.video.open", full, raising=False)
            assert main([*call, f"--out={out}", "--resume"]) == 2
        assert "The disk is full" in capsys.readouterr().err
    assert main([*call, f"--out={out}", "--resume"]) == 0
    assert contents(out) == contents(tmp_path / "whole")

    magjax.detect(save(tmp_path / "x.png"), out, "noi")  # as the README does, into the same folder
    assert "a.mp4" not in Page(out).text + (out / "results.json").read_text()
    assert main([*call[:-1], f"--out={out}"]) == 0
    assert "x.png" not in Page(out).text
    assert set(contents(out)) == {"maps/x.png.png", "report.html", "results.json"}


def test_evaluate_with_a_model_and_another_tool(video_run, videos, tmp_path):
    data = shutil.copytree(videos, tmp_path / "data")
    film(data / "real/=nobody.mp4", [scene()] * 3)
    (tmp_path / "tool.csv").write_text(
        "path,score\nreal/0.mp4,0.1\nreal/1.mp4,0.6\nfake/0.mp4,0.4\nfake/1.mp4,0.9"
    )
    flags = f"--data={data}", f"--out={tmp_path}", f"--model={video_run}", f"--scores={tmp_path / 'tool.csv'}"
    assert main(["evaluate", *flags, "--with_trained_on"]) == 1
    ours, theirs = json.loads((tmp_path / "metrics.json").read_text()).values()
    assert [ours[key] for key in ("auc", "localisation_map", "fake", "real", "no_face")] == [1, 1, 12, 12, 1]
    assert [theirs[key] for key in ("auc", "accuracy", "localisation_map", "skipped")] == [
        0.75,
        0.5,
        None,
        21,
    ]


def test_figures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    scores, swapped = rng.integers(9, size=(30, 3)) / 8, rng.random((30, 3)) < 0.2
    rows = [
        {
            "error": None,
            "fake": truth.any(),
            "score": own.max(),
            "tracks": [{"score": s, "swapped": t} for s, t in zip(own, truth, strict=True)],
        }
        for own, truth in zip(scores, swapped, strict=True)
    ]
    figures = estimate(statistics(rows))
    assert figures["auc"] == pytest.approx(roc_auc_score(swapped.any(1), scores.max(1)))
    assert figures["localisation_map"] == pytest.approx(
        average_precision_score(swapped.ravel(), scores.ravel())
    )
    low, high = figures["intervals"]["localisation_map"]
    assert low < figures["localisation_map"] < high


@pytest.mark.usefixtures("dinov2")
def test_the_shipped_model_tells_a_portrait_from_its_self_blends(tmp_path):
    face = crop(photo(), PORTRAIT_FACE, 1.1)
    blends = [self_blend(face.pixels, face.frame, np.random.default_rng(seed))[1] for seed in range(5)]
    for index, pixels in enumerate([face.pixels, *blends]):
        (tmp_path / f"{index}.png").write_bytes(encode(pixels, "PNG"))
    real, *blended = (result["score"] for result in qnetjax.detect(tmp_path, tmp_path / "out", cropped=True))
    assert real < 0.5 < np.median(blended)
    assert "It is often wrong" in Page(tmp_path / "out").text

    judge = VideoModel(read_model(SELF_BLENDS))  # which is not calibrated
    honest, swapped = judge.pool([face.pixels]), judge.pool(blends[:4])
    assert_close(judge.pool_each([face.pixels, blends[0]]), [honest, judge.pool(blends[:1])])
    crowd, tracks, _ = judge.decide([swapped] + [honest] * 11)
    assert crowd / (1 - crowd) == pytest.approx(np.mean([score / (1 - score) for score in tracks]), rel=1e-3)
    assert judge.decide([swapped] * 20)[0] == pytest.approx(tracks[0])  # one speaker, in many shots


def test_the_larger_model_tells_a_portrait_from_its_self_blends():
    try:
        model = qnetjax.load_detector("shipped_base", cropped=True)
    except qnetjax.UsageError as error:
        assert "could not be downloaded" in str(error)
        pytest.skip(str(error))
    face = crop(photo(), PORTRAIT_FACE, 1.1)
    blends = [self_blend(face.pixels, face.frame, np.random.default_rng(seed))[1] for seed in range(5)]
    assert model(face.pixels)["score"] < 0.5 < np.median([model(blend)["score"] for blend in blends])


@pytest.mark.parametrize(
    ("model", "recipe"),
    [("shipped", "swaps_web"), ("shipped_base", "swaps_base"), (SELF_BLENDS, "self_blends")],
)
def test_the_shipped_models_are_small_and_of_their_configs(model, recipe):
    most = 15 * 10**6 if model == "shipped_base" else 10**7
    assert sum(path.stat().st_size for path in SHIPPED_MODELS[model].iterdir()) < most
    saved, config = read_model(model), qnetjax.load_config(recipe)
    paths = "real", "sources", "weights", "data_dir", "face_model", "start", "pretrained"
    assert differences(saved.config, config, [f"data.{key}" for key in paths]) == []
    assert saved.step == config.num_steps and bool(saved.calibration) == (model != SELF_BLENDS)


@pytest.mark.usefixtures("dinov2")
def test_an_honest_face_is_not_flagged_in_any_codec(real_data, yunet, tmp_path):
    results = qnetjax.detect(real_data / "awkward/faces", tmp_path, face_model=yunet)
    assert [result["score"] < 0.5 for result in results] == [True] * 4


@pytest.mark.parametrize("kind", [Box, Doubtful])
def test_a_flag_on_a_doubtful_face_says_so(kind, video_run, tmp_path, monkeypatch):
    def find(pixels):
        return [kind(*box) for box in find_squares(pixels)]

    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find)
    clip = film(tmp_path / "x.mp4", [scene((60, 40, 60, RED))] * 10, 5)
    replace(read_model(video_run), calibration={"shift": 0.0, "false_alarms": 0.05}).export(
        tmp_path / "model", ()
    )
    (result,) = qnetjax.detect(clip, tmp_path / "out", model=tmp_path / "model")
    assert result["flagged"]
    assert ("check that it is a human face" in Page(tmp_path / "out").text) == (kind is Doubtful)


def test_a_model_that_is_not_calibrated_gives_a_score_and_no_flag(video_run, tmp_path):
    clip = film(tmp_path / "x.mp4", [scene((60, 40, 60, RED))] * 10, 5)
    (result,) = qnetjax.detect(clip, tmp_path / "out", model=video_run)
    assert result["score"] > 0.5 and result["flagged"] is None
    text = Page(tmp_path / "out").text
    assert "qnetjax export --model=MODEL" in text and "looks swapped" not in text and "Suspect:" not in text


def test_a_run_goes_on_from_the_whole_model(video_run, videos, tmp_path):
    recipe = {"num_steps": 1, "batch_size": 1, "threads": 1, "optimiser.learning_rate": 0.0}
    data = {"data.start": video_run, "data.videos": videos, "data.tracks": 1, "data.validation_examples": 1}
    qnetjax.train(qnetjax.load_config("ffiw", recipe | data), tmp_path)
    before, after = (qnetjax.load_detector(model)(videos / "fake/0.mp4") for model in (video_run, tmp_path))
    assert after == before


def test_a_calibrated_export_marks_the_swapped_part_alone(video_run, videos, tmp_path):
    honest = shutil.copytree(videos / "real", tmp_path / "honest")
    with pytest.raises(qnetjax.UsageError, match="Calibration needs"):
        qnetjax.export(video_run, tmp_path / "model", calibrate=honest)
    for index in range(19):  # Most of those were trained on, and do not count.
        length = 30 if index < 5 else 8
        film(honest / f"new{index}.mp4", [scene((20 + 10 * index, 40, 50 + index, GREEN))] * length, 5)
    qnetjax.export(video_run, tmp_path / "model", calibrate=honest)
    clip = film(
        tmp_path / "x.mp4", [scene((60, 40, 60, RED if 20 <= n < 30 else GREEN)) for n in range(50)], 5
    )
    (found,) = qnetjax.detect(clip, tmp_path / "out", tmp_path / "model")
    stretches = [each for track in found["tracks"] for each in track["stretches"]]
    assert found["score"] > 0.5 and [(each["start"], each["end"]) for each in stretches] == [(4, 5.8)]
