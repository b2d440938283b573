"""Choosing the sources of a run."""

import shlex

import numpy as np
import pytest
from PIL import Image

import magjax
import qnetjax
from forensics_base.errors import UsageError
from forensics_core.config import load_config, make_absolute, without_folders
from input_pipeline.batches import Examples, mixture, stream
from input_pipeline.sources import Source, configured_sources, open_for_training
from magjax.data import open_data, open_photos
from magjax.main import main
from qnetjax import video_data
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos


@pytest.fixture
def greys(tmp_path, monkeypatch):
    """Three sources, which differ in their grey level."""
    monkeypatch.chdir(tmp_path)
    for source, level in ("a", 10), ("b", 120), ("c", 240):
        for kind, pixels in ("images", np.full((40, 40), level, "u1")), ("masks", np.tri(40, dtype=bool)):
            (tmp_path / source / kind).mkdir(parents=True)
            for index in range(4):
                Image.fromarray(pixels).save(f"{source}/{kind}/{index}.png")
    (tmp_path / "b/list.csv").write_text(
        "image,mask\n" + "".join(f"images/{i}.png,masks/{i}.png\n" for i in range(4))
    )


def opened(**data):
    config = magjax.load_config("mag", {"data.size": 32} | {f"data.{k}": v for k, v in data.items()})
    return open_data(config.data, with_authentic=False)


def levels(examples, count):
    return [int(example["spliced"][0, 0, 0]) for example in stream(examples, seed=0)[:count]]


def test_without_weights_an_epoch_has_each_example_once():
    parts = [
        Examples(count, lambda item, _, first=first: {"x": first + item})
        for first, count in ((0, 3), (10, 5))
    ]
    assert sorted(each["x"] for each in stream(mixture(parts), seed=0)[:8]) == [0, 1, 2, 10, 11, 12, 13, 14]


@pytest.mark.usefixtures("greys")
def test_sources_are_drawn_by_weight_and_another_validates():
    data = opened(sources="folders:a,manifest:b/list.csv", weights="3,1", validation="folders:c")
    drawn = levels(data.training, 400)
    assert set(drawn) == {10, 120} and drawn.count(10) / 400 == pytest.approx(0.75, abs=0.06)
    assert data.validation.count == 4 and set(levels(data.validation, 4)) == {240}
    assert set(levels(opened(sources="folders:a,folders:c").validation, 2)) == {10, 240}
    assert set(levels(opened(images="a", validation="manifest:b/list.csv").validation, 4)) == {120}


def test_photos_beside_other_sources_are_the_last_source():
    keys = {"sources": "casia2:a", "photos": "b,c", "object_masks": "d", "weights": "1,3"}
    data = load_config("mag_dino", {f"data.{key}": value for key, value in keys.items()}).data
    found = configured_sources(data, "image")
    assert [(each.kind, each.path) for each in found.training] == [("dataset", "a"), ("real", ("b", "c"))]
    assert found.weights == [1, 3]


@pytest.mark.usefixtures("greys")
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"sources": "a"}, "must be KIND:PATH, with a kind from photos"),
        ({"sources": "folders:a", "weights": "1,2"}, "for each of 1 sources"),
        ({"sources": "folders:a,folders:b", "weights": "1,-2"}, "over 0"),
        ({"sources": "folders:a,folders:b", "weights": "1,much"}, "over 0"),
        ({"sources": "photos:a", "photos": "b"}, "either data.sources or data.photos"),
        ({"sources": "folders:a", "train_list": "x"}, "not among data.sources"),
    ],
)
def test_unclear_sources_are_refused(data, words):
    with pytest.raises(magjax.UsageError, match=words):
        opened(**data)


def test_list_files_go_to_the_source_that_takes_them():
    given = {"sources": "casia2:a,fantastic_reality:b,photos:c", "validation": "casia1", "test_list": "t"}
    data = magjax.load_config("mag", {f"data.{k}": v for k, v in given.items()}).data
    parts, _, apart = configured_sources(data, "image")
    assert [part.test_list for part in (*parts, apart)] == [None, "t", None, None]


def test_a_sources_path_is_made_absolute_and_stays_out_of_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = magjax.load_config(
        "mag", {"data.sources": "photos:my/a,casia2", "data.validation": "casia1:b"}
    ).data
    make_absolute(data, ["sources", "validation"])
    assert data.sources == (f"photos:{tmp_path}/my/a", "casia2")
    shared = without_folders(data.to_dict(), ["sources", "validation"])
    assert (shared["sources"], shared["validation"]) == (("photos:a", "casia2"), "casia1:b")


def test_videos_and_self_blends_train_together(tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    videos = write_videos(tmp_path / "videos")
    clips = [min((videos / kind).iterdir()) for kind in ("real", "fake")]
    (tmp_path / "list.csv").write_text(
        "video,label\n" + "".join(f"{clip},{clip.parent.name}\n" for clip in clips)
    )
    keys = {
        "data.sources": f"videos:{videos},real:{videos}/real",
        "data.validation": f"manifest:{tmp_path}/list.csv",
    }
    alone = [{"data.videos": videos}, {"data.real": videos / "real"}]
    (both, validation), *parts = (
        video_data.open_data(qnetjax.load_config("ffiw", TINY_VIDEO | each).data, None, False)
        for each in (keys, *alone)
    )
    assert both.count == sum(training.count for training, _ in parts)
    assert len({example["faces"].shape for example in stream(both, seed=0)[: both.count]}) == 1
    assert sorted(float(example["label"]) for example in stream(validation, seed=0)[:2]) == [0, 1]


def test_a_mask_among_the_fakes_is_not_trained_on(tmp_path, caplog):
    for name in "real/0.mp4", "fake/0.mp4", "fake/0_mask.mp4":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    parts = open_for_training(Source("folders", tmp_path, "video", cropped=True), 0.1)
    assert {item.name for part in parts for item in part.items} == {"real/0.mp4", "fake/0.mp4"}
    assert "Left out as masks, by their names: 1" in caplog.text


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({}, "samples"),
        ({"data.dataset": ""}, "samples"),
        ({"data.source": "download"}, "dataset"),
        ({"data.dataset": "casia2"}, "dataset"),
        ({"data.photos": "mine"}, "real"),
    ],
)
def test_the_samples_replace_the_default_data_set_and_nothing_that_the_user_named(keys, kind):
    data = magjax.load_config("mag", {"data.samples": True} | keys).data
    assert [source.kind for source in configured_sources(data, "image").training] == [kind]


@pytest.mark.parametrize(
    "flags",
    [
        ["--config=mag"],
        ["--config=mag_small"],
        ["--config=mag", "--config.data.dataset=casia2"],
        ["--config=mag", "--config.data.sources=casia2,casia1", "--config.data.weights=1,2"],
    ],
)
def test_without_data_the_message_ends_with_a_command_that_has_some(tmp_path, monkeypatch, capsys, flags):
    opened = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        magjax, "train", lambda config, _: opened.append(open_data(config.data, with_authentic=True))
    )
    assert main([*flags, f"--config.data.data_dir={tmp_path}"]) == 2
    program, *arguments = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert (program, arguments[0]) == ("magjax", flags[0])
    assert main(arguments) == 0
    assert opened[0].training.count + opened[0].validation.count == 7


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"data.dataset": "casia3"}, "no data set 'casia3'"),
        ({"data.train_list": "rough.txt"}, "both list files"),
    ],
)
def test_only_a_set_that_is_not_prepared_asks_for_its_download(tmp_path, keys, problem):
    with pytest.raises(UsageError, match=problem) as raised:
        open_data(magjax.load_config("mag", keys | {"data.data_dir": tmp_path}).data, with_authentic=True)
    assert "data.source" not in str(raised.value)


@pytest.mark.parametrize("config", ["mantra_small", "lsc_small"])
def test_the_baselines_offer_the_samples_too(tmp_path, capsys, config):
    assert main([f"--config={config}", f"--workdir={tmp_path}/run"]) == 2
    command = capsys.readouterr().err.splitlines()[-1]
    assert command.startswith(f"magjax --config={config} --config.data.samples=true")
    assert len(open_photos(magjax.load_config(config, {"data.samples": True}).data)) == 7
