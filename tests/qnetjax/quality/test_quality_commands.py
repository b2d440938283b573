import functools
import json
import re
import shutil

import cv2
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import qnetjax
from forensics_core.backbones.vgg16 import STAGES
from forensics_core.config import differences
from input_pipeline.batches import stream
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box
from input_pipeline.faces.generated import DAMAGES, PORTRAIT_FACE, FaceSet, Sample
from input_pipeline.media.images import encode
from input_pipeline.media.pixels import resize
from qnetjax.main import main
from qnetjax.quality_data import ExampleMaker
from qnetjax.quality_model import SHIPPED_FOLDER, Scorer, read_model
from tests.forensics_core.test_runner import contents, stopping
from tests.magjax.commands.test_detect import Page
from tests.support import assert_close, logged, photo, start


def qualities(results):
    return [face["quality"] for result in results for face in result["faces"]]


def test_resuming_gives_the_unbroken_run(qnet_flags, qnet_run, tmp_path):
    shutil.copytree(qnet_run, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/4")
    assert main([*qnet_flags, f"--workdir={tmp_path / 'run'}"]) == 0
    assert logged(tmp_path / "run") == logged(qnet_run)
    assert {"loss_score", "loss_domain", "validation_pair_agreement"} <= set(logged(qnet_run)[-1])


def test_two_devices_give_the_result_of_one(qnet_flags, qnet_run, tmp_path):
    process = start("-m", "qnetjax.main", *qnet_flags, f"--workdir={tmp_path}", JAX_NUM_CPU_DEVICES="2")
    assert "2 × cpu" in process.communicate()[1]
    assert_close(logged(tmp_path), logged(qnet_run), 1e-3)
    assert_close(read_model(tmp_path).weights, read_model(qnet_run).weights, 1e-2)


def test_vgg16_starts_from_a_file_trains_and_scores(tree, tmp_path):
    arrays, index, inputs, rng = {}, 0, 3, np.random.default_rng(0)
    for width, count in STAGES:
        for _ in range(count):
            kernel = rng.standard_normal((width, inputs, 3, 3), np.float32) / (4.5 * inputs) ** 0.5
            arrays |= {f"features.{index}.weight": kernel, f"features.{index}.bias": np.zeros(width, "f4")}
            index, inputs = index + 2, width
        index += 1
    safetensors.numpy.save_file(arrays, tmp_path / "vgg.safetensors")
    settings = {"num_steps": 1, "batch_size": 2, "data.size": 32, "qnet.head_width": 32, "data.samples": True}
    settings |= {"data.validation_examples": 2, "data.vgg16": str(tmp_path / "vgg.safetensors")}
    qnetjax.train(qnetjax.load_config("qnet", settings), tmp_path / "run")
    trained = read_model(tmp_path / "run").weights["qnet"]["vgg16"]["conv1_1"]["kernel"]
    assert 0 < np.abs(trained.transpose(3, 2, 0, 1) - arrays["features.0.weight"]).max() < 1e-2
    (quality,) = qualities(
        qnetjax.score(tree / "warped/0/0.jpg", tmp_path / "out", tmp_path / "run", cropped=True)
    )
    assert 0 <= quality <= 1


def test_missing_data_or_weights_stop_with_the_way_out(refused, tmp_path, monkeypatch, capsys):
    flags = "--config=qnet", f"--workdir={tmp_path / 'run'}"
    assert main(flags) == 2
    assert "--config=qnet --config.data.samples=true" in capsys.readouterr().err.splitlines()[-1]
    monkeypatch.setenv("MAGJAX_BACKBONES", str(tmp_path))
    assert "imagenet=false" in refused(*flags, "--config.data.samples=true")
    assert "no qnetjax config" in refused("--config=mag")
    assert not (tmp_path / "run").exists()


def test_score_finds_faces_upright_and_invents_none(qnet_run, tmp_path):
    folder, turned = tmp_path / "in", Image.Exif()
    folder.mkdir()
    turned[274] = 6
    (folder / 'a<b>&"x.png').write_bytes(encode(photo(), "PNG"))
    (folder / "b.png").write_bytes(encode(np.rot90(photo()), "PNG", exif=turned))
    (folder / "c.png").write_bytes(encode(np.zeros((51, 37, 3), np.uint8), "PNG"))
    (folder / "d.jpg").write_bytes(b"")
    assert (
        main(["score", str(folder), f"--out={tmp_path}", f"--model={qnet_run}", "--face_model=cascade"]) == 1
    )
    plain, tagged, blank, broken = json.loads((tmp_path / "results.json").read_text())["results"]
    assert plain["faces"] == tagged["faces"]
    assert np.abs(np.subtract(plain["faces"][0]["box"], PORTRAIT_FACE)).max() < 20
    assert (blank["faces"], blank["error"], blank["note"]) == ([], None, "No face was found.")
    assert "d.jpg" in broken["error"]
    assert all(words in Page(tmp_path).text for words in ('a<b>&"x.png', "No face was found", "d.jpg"))


def test_a_face_scores_the_same_alone_among_others_and_exported(qnet_run, tree, tmp_path):
    together = qualities(qnetjax.score(tree, tmp_path / "a", qnet_run, cropped=True))
    assert main(["export", f"--model={qnet_run}", f"--out={tmp_path / 'model'}"]) == 0
    alone = qualities(
        qnetjax.score(tree / "warped/5/3.jpg", tmp_path / "b", tmp_path / "model", cropped=True)
    )
    assert len(set(together)) > 60
    assert alone == pytest.approx(together[-1:], abs=1e-4)
    assert read_model(tmp_path / "model").config["data"]["source"] == "tree"


def test_filter_keeps_what_passes_and_leaves_its_input(qnet_run, tree, tmp_path, refused):
    before = {path: path.read_bytes() for path in tree.rglob("*.jpg")}
    scored = qnetjax.score(tree, tmp_path / "scores", qnet_run, cropped=True)
    threshold = sorted(qualities(scored))[40]
    passing = [result["path"] for result in scored if result["faces"][0]["quality"] >= threshold]
    call = ["filter", str(tree), f"--out={tmp_path / 'out'}", f"--model={qnet_run}", "--cropped", "--copy"]
    assert main([*call, f"--threshold={threshold}"]) == 0
    assert (tmp_path / "out/kept.txt").read_text().splitlines() == passing
    shown = {
        path.removeprefix(f"{tree.parent}/") for path in passing
    }  # A report's paths start at the argument.
    captions = re.findall(r"<figcaption>.*?</figcaption>", (tmp_path / "out/report.html").read_text(), re.S)
    assert {each[each.index("<br>") + 4 : -13] for each in captions if "✓ Kept" in each} == shown
    assert sum("✗ Not kept" in each for each in captions) == len(scored) - len(passing)
    kept = tmp_path / "out/kept"
    copies = {tree / path.relative_to(kept): path.read_bytes() for path in kept.rglob("*.jpg")}
    assert copies == {path: content for path, content in before.items() if str(path) in passing}
    assert {path: path.read_bytes() for path in tree.rglob("*.jpg")} == before
    (kept / "mine.jpg").write_text("mine")
    assert main([*call, "--threshold=1"]) == 0
    assert [path.name for path in kept.rglob("*")] == ["mine.jpg"]
    assert (tmp_path / "out/kept.txt").read_text() == ""
    assert "from 0 to 1" in refused(*call, "--threshold=60")


def test_filter_resumes_its_copies_and_later_replaces_them(qnet_run, tree, tmp_path, monkeypatch):
    call = functools.partial(qnetjax.filter_faces, tree / "warped", model=qnet_run, cropped=True, copy=True)
    whole = call(tmp_path / "whole", threshold=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.copy2", stopping(shutil.copy2, at=6))
        call(tmp_path / "out", threshold=0)
    assert len(list((tmp_path / "out/kept").rglob("*.jpg"))) == 5 and not (tmp_path / "out/kept.txt").exists()
    assert call(tmp_path / "out", threshold=0, resume=True) == whole
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")

    call(tmp_path / "out", threshold=1)
    assert set(contents(tmp_path / "out")) == {"kept.txt", "report.html", "results.json"}


def test_a_face_that_the_model_fails_on_costs_no_other(qnet_run, tree, tmp_path, monkeypatch):
    def predict(self, shrunk, predict=Scorer.predict):
        return predict(self, shrunk) if all(face.any() for face in shrunk) else 1 / 0

    monkeypatch.setattr(Scorer, "predict", predict)
    (tree / "warped/0/1.jpg").write_bytes(encode(np.zeros((64, 64, 3), np.uint8), "PNG"))
    results = qnetjax.score(tree / "warped/0", tmp_path / "out", qnet_run, cropped=True)
    assert [len(result["faces"]) for result in results] == [1, 0, 1, 1]
    assert "1.jpg failed: ZeroDivisionError" in results[1]["error"]


def test_evaluate_agrees_with_score(qnet_run, tree, tmp_path):
    (tree / "warped/5/3.jpg").write_bytes(b"")
    flags = f"--data={tree}", f"--out={tmp_path}", f"--model={qnet_run}", "--with_trained_on"
    assert main(["evaluate", *flags]) == 1
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    scores = np.reshape(
        qualities(qnetjax.score(tree / "shrunk", tmp_path / "s", qnet_run, cropped=True)), (6, 4)
    )
    ordered = [scores[late, :, None] > scores[early] for late in range(6) for early in range(late - 1)]
    figures = metrics[str(qnet_run)]
    assert figures["generators"]["shrunk"]["pair_agreement"] == pytest.approx(np.mean(ordered), abs=0.01)
    assert (figures["faces"], figures["skipped"]) == (71, 1)
    assert metrics["sharpness"]["generators"]["blotched"]["pair_agreement"] < 0.5


@pytest.mark.usefixtures("dinov2")
def test_the_shipped_model_prefers_a_whole_face_to_a_damaged_one():
    face, rng = photo()[34:206, 137:309], np.random.default_rng(0)
    scorer, faces = (
        qnetjax.load_scorer(cropped=True),
        [face, *(damage(face, 0.7, rng) for damage in DAMAGES.values())],
    )
    whole, *damaged = (scorer(each)[0]["quality"] for each in faces)
    assert whole > 2 * max(damaged)


@pytest.mark.usefixtures("dinov2")
def test_the_shipped_model_drops_a_pixelated_face_a_soft_one_and_a_picture_without_one():
    face, scorer = photo()[34:206, 137:309], qnetjax.load_scorer(cropped=True)
    ways = cv2.INTER_NEAREST, cv2.INTER_CUBIC
    flawed = [cv2.resize(resize(face, 32, 32), (172, 172), interpolation=way) for way in ways]
    whole, *others = (scorer(each)[0]["quality"] for each in (face, *flawed, photo("coffee.png")))
    assert whole > 0.6 > max(others)


def test_flaws_and_photos_without_a_face_get_lower_labels():
    keys = {"data.size": 42, "data.flawed_share": 0.5, "data.damaged_share": 0.0}
    face = crop(photo(), PORTRAIT_FACE)
    faces = FaceSet([Sample("a/9/0", "a", 9, 0.9)], lambda _: face.pixels)
    maker = ExampleMaker(faces, qnetjax.load_config("qnet_sharp", keys).data, [face], [photo("coffee.png")])
    made = list(stream(maker.fresh(), seed=0)[:200])
    generated = [each for each in made if each["run"] == 0]
    assert {each["label"] < 0.89 for each in generated if each["domain"] == -1} == {True}
    assert np.mean([each["domain"] == 0 for each in generated]) == pytest.approx(0.5, abs=0.2)
    assert sum(each["label"] == 0 for each in made) >= 50 == len(generated)


def test_the_shipped_model_is_small_and_of_its_config():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 10**7
    saved, config = read_model(None), qnetjax.load_config("qnet_sharp", {"data.left_out": "stylegan"})
    assert (
        differences(saved.config, config, ["data.source", "data.data_dir", "data.real", "data.faceless"])
        == []
    )
    assert saved.step == config.num_steps


def test_a_model_of_the_other_program_is_refused(tiny_run, tree, tmp_path, refused):
    assert "another command" in refused(
        "score", tree, f"--out={tmp_path}", "--cropped", f"--model={tiny_run}"
    )


def test_filter_passes_over_a_tiny_bystander(qnet_run, tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: lambda _: boxes)
    (tmp_path / "x.png").write_bytes(encode(photo(), "PNG"))
    boxes = [PORTRAIT_FACE, *(Box(at, at, at + 20, at + 20) for at in range(0, 480, 40))]
    large, *small = qnetjax.load_scorer(qnet_run, face_model="cascade")(tmp_path / "x.png")
    threshold = large["quality"] - 1e-4
    assert not large["small"] and any(face["small"] and face["quality"] < threshold for face in small)
    (found,) = qnetjax.filter_faces(
        tmp_path / "x.png", tmp_path / "out", qnet_run, threshold=threshold, face_model="cascade"
    )
    assert found["kept"]


def test_one_generator_can_be_evaluated(qnet_run, tree, tmp_path):
    for name in "warped", "shrunk":
        shutil.rmtree(tree / name)
    assert list(qnetjax.evaluate_quality(tmp_path, tree, [qnet_run])[str(qnet_run)]["generators"]) == [
        "blotched"
    ]
