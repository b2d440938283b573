"""What holds for every data set, shown on the simplest."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import ExifTags, Image

from forensics_base.errors import UsageError
from input_pipeline.datasets import SPLICES, builder, prepare
from input_pipeline.datasets.reading import read_items
from input_pipeline.media.images import read_photo
from input_pipeline.media.pixels import upright
from input_pipeline.sources import Source, open_source
from tests.input_pipeline.datasets.splits import open_dataset

MASKS = "DSO-1-Fake-Images-Masks"


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, cwd=Path(__file__).parents[3])


@pytest.mark.parametrize("name", SPLICES)
def test_a_missing_set_gets_its_tree_and_origin(make, data_dir, name):
    for source in (None, make.root, make.root / "absent"):
        with pytest.raises(UsageError, match=r"(?s)should look like this:\n  \S+/.*http"):
            prepare(name, source, data_dir)
    assert not data_dir.exists()


def test_wrong_calls(make, data_dir):
    with pytest.raises(UsageError, match="Choose from carvalho, casia1"):
        prepare("casia3", make.root, data_dir)
    with pytest.raises(UsageError, match=r"no split 'train'\. It has: test"):
        open_source(Source("dataset", make.root / "absent", dataset="carvalho", data_dir=data_dir), "train")
    with pytest.raises(UsageError, match="List files are for"):
        prepare("carvalho", make.root, data_dir, test_list="x")
    with pytest.raises(UsageError, match="both list files"):
        prepare("fantastic_reality", make.root, data_dir, test_list="x")
    with pytest.raises(UsageError, match="neither a local folder"):
        prepare("carvalho", make.root, "ftp://folder")
    make.carvalho()
    with pytest.raises(UsageError, match="cannot be prepared"):
        prepare("carvalho", make.root, make.root / "DSO-1/normal-01.png")
    shutil.copytree(make.root, make.root.with_name("copy"))
    with pytest.raises(UsageError, match="Name one of them"):
        prepare("carvalho", make.root.parent, data_dir)


def test_records_are_plain_tfds_with_the_original_bytes(make, data_dir, monkeypatch):
    make.carvalho(1)
    image = make.photo("DSO-1/splicing-01.png", format="JPEG")
    image.write_bytes(image.read_bytes() + bytes(4))  # NumPy's own strings would lose these
    monkeypatch.setenv("TFDS_DATA_DIR", str(data_dir))
    folder = prepare("carvalho", make.root).folder
    assert folder.is_relative_to(data_dir)
    stored = tfds.builder_from_directory(folder)
    assert "carvalho2013" in stored.info.citation and stored.info.file_format.value == "array_record"
    record = stored.as_data_source("test", decoders={"image": tfds.decode.SkipDecoding()})[0]
    assert record["image"] == image.read_bytes()
    assert np.array_equal(record["mask"][..., 0] > 0, make.mask)


@pytest.mark.parametrize("orientation", [3, 5, 6])
def test_masks_are_drawn_upright_and_come_back_as_stored(make, data_dir, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = make.photo("DSO-1/splicing-01.jpg", forged=True, exif=exif)
    make.picture(f"{MASKS}/splicing-01.png", ~upright(make.mask, orientation))
    (found,) = open_dataset("carvalho", "test", make.root, data_dir).spliced
    assert found.orientation == orientation and np.array_equal(found.mask, make.mask)
    assert np.array_equal(found.pixels, read_photo(image).pixels)


def test_bad_files_are_named_and_remembered(make, data_dir, monkeypatch):
    monkeypatch.setattr(builder, "_SHARD_BYTES", 1)  # so that whole shards are empty
    make.carvalho(6)
    make.path("DSO-1/splicing-01.png").write_bytes(make.path("DSO-1/splicing-01.png").read_bytes()[:200])
    make.path(f"{MASKS}/splicing-02.png").unlink()
    make.picture(f"{MASKS}/splicing-03.png", ~make.mask[:30])
    make.picture(f"{MASKS}/splicing-04.png", np.ones_like(make.mask))
    make.path(f"{MASKS}/splicing-05.png").write_bytes(b"")
    assert prepare("carvalho", make.root, data_dir).counts == {"test": (1, 6)}
    shutil.rmtree(make.root)
    found = open_dataset("carvalho", "test", None, data_dir)
    assert [each.name for each in found.spliced] == ["DSO-1/splicing-06.png"] and len(
        list(found.authentic)
    ) == 6
    reasons = ["cannot be read", "has no mask", "is 56×30, but the image is 56×40", "marks no pixel", "empty"]
    for number, (reason, sentence) in enumerate(zip(reasons, found.skipped, strict=True), 1):
        assert reason in sentence and f"DSO-1/splicing-0{number}.png" in sentence
        assert number == 1 or f"{MASKS}/splicing-0{number}.png" in sentence


def test_a_set_without_one_usable_splice_is_refused(make, data_dir):
    make.carvalho()
    shutil.rmtree(make.root / MASKS)
    with pytest.raises(UsageError, match=r"no spliced image that can be used.*has no mask"):
        prepare("carvalho", make.root, data_dir)


def test_a_changed_download_is_prepared_again(make, data_dir, caplog):
    make.carvalho()
    first = prepare("carvalho", make.root, data_dir)
    before = read_items(first)
    assert prepare("carvalho", make.root.parent, data_dir) == first

    make.picture(f"{MASKS}/splicing-01.png", make.mask)
    assert np.array_equal(open_dataset("carvalho", "test", make.root, data_dir).spliced[0].mask, ~make.mask)
    assert np.array_equal(before.load(before.items[0]).mask, make.mask)

    other = shutil.copytree(make.root, make.root.with_name("other"))
    for source in (other, make.root):
        assert prepare("carvalho", source, data_dir) == prepare("carvalho", None, data_dir) != first
    assert "holds 3 prepared copies" in caplog.text


@pytest.mark.parametrize("lost", ["metadata.json", "dataset_info.json", "*array_record*"])
def test_a_damaged_set_says_so(make, data_dir, lost):
    make.carvalho(1)
    next(prepare("carvalho", make.root, data_dir).folder.glob(lost)).unlink()
    with pytest.raises(UsageError, match="Delete it"):
        open_dataset("carvalho", "test", None, data_dir)


def test_threads_and_copies_read_alike(make, data_dir, monkeypatch):
    monkeypatch.setattr(builder, "_SHARD_BYTES", 8000)
    make.carvalho(8)
    prepared = prepare("carvalho", make.root, data_dir)
    assert len(list(prepared.folder.glob("*array_record*"))) > 2
    found = read_items(prepared)
    with ThreadPoolExecutor(8) as pool:
        levels = list(pool.map(lambda index: found.load(found.items[index % 8]).pixels.min(), range(160)))
    assert levels == list(range(1, 9)) * 20
    assert pickle.loads(pickle.dumps(found)).load(found.items[7]).pixels.min() == 8


def test_a_killed_build_leaves_nothing_finished(make, data_dir):
    make.carvalho()
    code = """if True:
        import os, sys
        import tensorflow_datasets as tfds
        from input_pipeline.datasets import prepare
        write = tfds.core.DatasetInfo.write_to_directory
        # This is the last moment of the build, when every file is written.
        tfds.core.DatasetInfo.write_to_directory = lambda *arguments: (write(*arguments), os._exit(9))
        prepare("carvalho", *sys.argv[1:])"""
    process = python(code, make.root, data_dir)
    process.communicate()
    assert process.returncode == 9
    with pytest.raises(UsageError, match="not prepared"):
        prepare("carvalho", None, data_dir)
    folder = prepare("carvalho", make.root, data_dir).folder
    assert set(os.listdir(data_dir / "carvalho")) <= {".lock", folder.parent.name}
    assert os.listdir(folder.parent) == [folder.name]


def test_two_processes_prepare_at_once_and_quietly(make, data_dir):
    make.carvalho()
    code = """if True:
        import logging, sys
        from tests.input_pipeline.datasets.splits import open_dataset
        assert "tensorflow_datasets" not in sys.modules
        print(len(list(open_dataset("carvalho", "test", *sys.argv[1:]).spliced)))
        assert not logging.root.handlers and not {"jax", "tensorflow"} & set(sys.modules)"""
    processes = [python(code, make.root, data_dir) for _ in range(2)]
    outputs, errors = zip(*(process.communicate() for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0], errors
    assert outputs == ("2\n", "2\n")
    assert sum("Preparing carvalho" in text for text in errors) == 1
    assert all(line.startswith(("Preparing", "Waiting")) for line in "".join(errors).splitlines() if line)


def test_the_first_format_still_opens(make, data_dir):
    """`format_1` is `make.carvalho(1)` as version 1.0.0 stored it. Never make it again."""
    shutil.copytree(Path(__file__).with_name("format_1"), data_dir)
    found = open_dataset("carvalho", "test", None, data_dir)
    assert (len(found.spliced), len(found.authentic)) == (1, 1)
    assert np.array_equal(found.spliced[0].mask, make.mask)
    assert np.array_equal(found.spliced[0].pixels[..., 0] > 100, make.mask)
