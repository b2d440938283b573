"""Which files a model is known to have been trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import magjax
import qnetjax
from forensics_core.migrations import MODEL_VERSION
from forensics_core.trained_on import FILE, export, record, trained_on
from input_pipeline.batches import stream
from input_pipeline.items import Item
from input_pipeline.sources import Source, open_source
from magjax.data import open_data


def save(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((16, 16), level, np.uint8) if np.isscalar(level) else level).save(path)


@pytest.fixture
def folder(tmp_path):
    """Eight spliced images and an authentic one, each of its own grey level."""
    for level in range(8):
        save(tmp_path / f"secret/images/{level}.png", level)
        save(tmp_path / f"secret/masks/{level}.png", np.tri(16, dtype=bool))
    save(tmp_path / "secret/authentic/8.png", 8)
    return tmp_path / "secret"


def stored(folder, config, file="config.json"):
    """Writes a model's description and no record, as earlier releases did."""
    folder.mkdir()
    (folder / file).write_text(json.dumps({"version": MODEL_VERSION, "config": config.to_dict()}))
    return folder


def recorded(folder, config):
    record(config, stored(folder, config), examples=1)
    return folder


def included(model, paths):
    found = trained_on(model)
    return sorted(path.stem for path in paths if found.includes(Item(path)))


@pytest.mark.parametrize("run", [recorded, stored])
def test_it_has_the_files_that_reach_the_examples_and_not_the_held_out_ones(tmp_path, folder, run):
    config = magjax.load_config("mag", {"data.images": folder, "data.size": 8, "data.validation_share": 0.25})
    examples = stream(open_data(config.data, with_authentic=True).training, seed=0)[:12]
    seen = {str(example[key][0, 0, 0]) for example in examples for key in ("spliced", "authentic")}
    assert len(seen) == 7
    assert included(run(tmp_path / "run", config), folder.rglob("*.png")) == sorted(seen)


def test_an_export_knows_moved_and_renamed_files_and_shows_no_path(tmp_path, folder):
    config = magjax.load_config("mag", {"data.images": folder, "data.validation_share": 0.0})
    export(recorded(tmp_path / "run", config), stored(tmp_path / "export", config, "model.json"))
    folder = folder.rename(tmp_path / "moved")
    (folder / "images/0.png").rename(folder / "images/renamed.png")
    save(folder / "images/1.png", 200)
    assert included(tmp_path / "export", folder.glob("images/*")) == [*"234567", "renamed"]
    text = (tmp_path / "export" / FILE).read_text()
    assert "secret" not in text and "png" not in text


def test_an_older_model_whose_files_are_gone_says_that_it_does_not_know(tmp_path, folder):
    config = magjax.load_config("mag", {"data.images": folder})
    assert not trained_on(stored(tmp_path / "export", config, "model.json")).complete
    assert trained_on(stored(tmp_path / "run", config)).complete
    shutil.rmtree(folder)
    assert not trained_on(tmp_path / "run").complete
    assert trained_on("noi").complete and not trained_on("noi").files


def test_a_run_inherits_the_files_of_its_start_and_keeps_them_when_its_data_changes(tmp_path, folder):
    keys = {"data.validation_share": 0.0}
    first = recorded(
        tmp_path / "first", magjax.load_config("mag", keys | {"data.photos": folder / "authentic"})
    )
    config = magjax.load_config("mag", keys | {"data.photos": folder / "images", "data.start": first})
    second = recorded(tmp_path / "second", config)
    (second / "checkpoints/2").mkdir(parents=True)
    (folder / "images/0.png").rename(folder / "0.png")
    for level in 9, 10:
        save(folder / f"images/{level}.png", level)
    record(config, second, examples=2)
    assert included(second / "checkpoints/2", folder.rglob("*.png")) == sorted(map(str, range(11)))


def test_a_prepared_set_is_known_by_its_names_once_the_download_is_gone(tmp_path):
    for level in range(4):
        save(tmp_path / f"download/DSO-1/splicing-0{level}.png", level)
        save(tmp_path / f"download/DSO-1-Fake-Images-Masks/splicing-0{level}.png", np.tri(16, dtype=bool))
    keys = {
        "data.dataset": "carvalho",
        "data.source": tmp_path / "download",
        "data.data_dir": tmp_path / "sets",
    }
    config = magjax.load_config("mag", keys)
    models = [recorded(tmp_path / "run", config), stored(tmp_path / "old", config, "model.json")]
    items = open_source(Source("dataset", dataset="carvalho", data_dir=tmp_path / "sets")).items
    wanted = [trained_on(models[0]).includes(item) for item in items]
    assert sum(wanted) == 3

    save(items[wanted.index(True)].path, 99)  # Another file under a known name is no match.
    assert not trained_on(models[0]).includes(items[wanted.index(True)])
    shutil.rmtree(tmp_path / "download")
    for model in models:
        found = trained_on(model, tmp_path / "sets")
        assert [found.includes(item) for item in items] == wanted


def test_videos_are_known_without_their_held_out_twins(tmp_path):
    rng = np.random.default_rng(0)
    for name in (Path("videos", kind, f"{number}.mp4") for kind in ("real", "fake") for number in range(3)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(rng.bytes(300_000))
    run = recorded(tmp_path / "run", qnetjax.load_config("ffiw", {"data.videos": tmp_path / "videos"}))
    real, fake = (included(run, (tmp_path / "videos" / kind).iterdir()) for kind in ("real", "fake"))
    assert real == fake and len(real) == 2


def test_a_generator_that_q_net_left_out_was_not_trained_on(tmp_path):
    names = [f"{generator}/{step}/{latent}.png" for generator in "abc" for step in "12" for latent in "xyz"]
    for level, name in enumerate(names):
        save(tmp_path / "tree" / name, level)
    config = qnetjax.load_config("qnet", {"data.source": tmp_path / "tree", "data.left_out": "c"})
    run = recorded(tmp_path / "run", config)
    assert [len(included(run, (tmp_path / "tree" / name).rglob("*.png"))) for name in "abc"] == [4, 4, 0]
