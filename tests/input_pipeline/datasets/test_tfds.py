"""The builders as TFDS's own users call them."""

import pickle
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

import input_pipeline.tfds
import magjax
from forensics_base.errors import UsageError
from input_pipeline.datasets import OTHERS, SPLICES, VIDEOS
from tests.input_pipeline.datasets.splits import open_dataset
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
    runpy.run_path(input_pipeline.tfds.__file__, run_name="__main__")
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


@pytest.mark.parametrize("name", [*SPLICES, *VIDEOS, *OTHERS])
def test_builders_are_ordinary_classes(name):
    builder_class = tfds.builder_cls(name)
    assert builder_class.name == name and issubclass(builder_class, tfds.core.GeneratorBasedBuilder)
    assert pickle.loads(pickle.dumps(builder_class)) is builder_class
    ours = {
        key for each in builder_class.__mro__ if "input_pipeline" in each.__module__ for key in vars(each)
    }
    theirs = {*dir(tfds.core.GeneratorBasedBuilder), *dir(tfds.core.ShardBasedBuilder)} - {"_abc_impl"}
    private = {key for key in ours & theirs if key.startswith("_") and not key.startswith("__")}
    # These are the abstract methods that TFDS asks a builder to write.
    assert private == {"_info", "_split_generators", "_generate_examples", "_shard_iterators_per_split"}


def test_a_split_larger_than_tfdss_buffer_needs_no_tensorflow(make, monkeypatch):
    monkeypatch.setattr("tensorflow_datasets.core.shuffle.MAX_MEM_BUFFER_SIZE", 1)
    make.carvalho()
    assert len(build("carvalho", make.root).as_data_source("test")) == 4 and "tensorflow" not in sys.modules


def test_a_pickled_builder_keeps_its_options():
    assert pickle.loads(pickle.dumps(tfds.builder("ffiw", face_model="mine.onnx"))).face_model == "mine.onnx"
    assert pickle.loads(pickle.dumps(tfds.builder("casia1/copy_moves"))).copy_moves


def test_tfds_build_takes_a_plug_in(make, data_dir, monkeypatch):
    make.photo("x.png"), make.white_mask("x_gt.png")
    magjax.register_dataset("mine")(lambda folder: [{"image": "x.png", "mask": "x_gt.png"}])
    monkeypatch.setattr(sys, "argv", ["", "mine", f"--manual_dir={make.root}", f"--data_dir={data_dir}"])
    runpy.run_path(input_pipeline.tfds.__file__, run_name="__main__")
    assert len(pickle.loads(pickle.dumps(tfds.data_source("mine", split="test")))) == 1
