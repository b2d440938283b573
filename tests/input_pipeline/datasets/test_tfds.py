"""The builders as TFDS's own users call them."""

import pickle
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

import input_pipeline.tfds  # noqa: F401
import magjax
from forensics_base.errors import UsageError
from input_pipeline.builders import open_dataset
from input_pipeline.catalogue import OTHERS, SPLICES, VIDEOS
from tests.qnetjax.video.scenes import RED, film, scene


@pytest.fixture(autouse=True)
def default_data_dir(data_dir, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(data_dir))


def build(name, folder, **config):
    builder = tfds.builder(name)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=folder, **config))
    return builder


@pytest.mark.parametrize("name", [*SPLICES, *VIDEOS, *OTHERS])
def test_every_set_has_a_builder(name):
    builder = tfds.builder(name)
    assert builder.info.citation.startswith("@") and builder.info.description and not builder.is_prepared()
    with pytest.raises(UsageError, match="no download was given"):
        builder.download_and_prepare()


def test_what_tfds_prepares_is_ours_and_the_reverse(make):
    make.carvalho(5)
    builder = build("carvalho", make.root)
    assert builder.info.splits["test"].num_examples == len(builder.as_data_source("test")) == 10
    assert magjax.prepare("carvalho", None).folder == Path(builder.data_dir)
    (record,) = pickle.loads(pickle.dumps(tfds.data_source("carvalho", split="test[:10%]")))
    assert np.array_equal(record["mask"][..., 0] > 0, make.mask)
    assert np.array_equal(record["image"], open_dataset("carvalho", "test", None).spliced[0].pixels)

    make.carvalho(6)
    magjax.prepare("carvalho", make.root)
    assert len(tfds.data_source("carvalho", split="test")) == 12 and "tensorflow" not in sys.modules


def test_a_download_in_tfdss_usual_place_is_found(make, data_dir):
    make.carvalho(1)
    shutil.copytree(make.root, data_dir / "downloads/manual/carvalho")
    assert len(tfds.data_source("carvalho", split="test")) == 2


def test_a_set_of_the_first_format_is_found(data_dir):
    shutil.copytree(Path(__file__).with_name("format_1"), data_dir)
    assert [record["label"] for record in tfds.data_source("carvalho", split="test")] == [1, 0]


def test_a_limit_is_noted_and_overwriting_mends(make):
    make.carvalho()
    assert len(build("carvalho", make.root, max_examples_per_split=3).as_data_source("test")) == 3
    assert "first 3" in open_dataset("carvalho", "test", None).notes[0]
    next(build("carvalho", make.root).data_path.glob("*array_record*")).unlink()
    builder = build("carvalho", make.root, download_mode=tfds.GenerateMode.REUSE_CACHE_IF_EXISTS)
    assert len(list(builder.as_data_source("test"))) == 4


def test_tfds_build_makes_both_of_casias_configs(make, data_dir, monkeypatch):
    for name in "D_CRN_M_N_pla00001_ani00002_00001", "S_CRN_M_N_pla00001_pla00001_00002":
        make.photo(f"Tp/Tp_{name}.jpg", forged=True)
        make.white_mask(f"Gt/Tp_{name}_gt.png")
    monkeypatch.setattr(sys, "argv", ["", "casia2", f"--manual_dir={make.root}", f"--data_dir={data_dir}"])
    runpy.run_module("input_pipeline.tfds", run_name="__main__")
    assert [len(tfds.data_source(name, split="test")) for name in ("casia2", "casia2/copy_moves")] == [1, 2]


def test_the_other_kinds_of_set(make):
    for name in "a/1", "a/2", "b/1", "b/2":
        make.photo(f"faces/{name}/0.png")
    builder = build("generated_faces", make.root / "faces")
    assert builder.info.features["generator"].names == ["a", "b"]
    assert [each["label"] for each in builder.as_data_source("train")] == pytest.approx([0.45, 0.9] * 2)

    make.photo("modern/x.png"), make.photo("retro/y.png")
    make.picture("modern_labels/x.png", make.mask.astype(np.uint8))
    classes = build("modern_to_retro", make.root).as_data_source("modern")[0]["classes"]
    assert np.array_equal(classes[..., 0], make.mask + 1)

    film(make.root / "Celeb-synthesis/id0_id1_0000.mp4", [scene((20, 30, 50, RED))] * 8)
    build("celebdf", make.root)
    assert tfds.data_source("celebdf", split="train")[0]["labels"] == [1]

    magjax.register_dataset("late")(lambda folder: [{"image": "modern/x.png", "mask": "modern_labels/x.png"}])
    assert len(build("late", make.root).as_data_source("test")) == 1
