import runpy

import numpy as np
import pytest

import magjax.main
import qnetjax.main
from forensics_base.errors import UsageError
from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import Listing
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.items import Item
from tests.input_pipeline.datasets.splits import load_split, open_dataset
from tests.qnetjax.video.scenes import RED, film, scene
from tests.support import ROOT


def register(items, package=magjax, name="mine"):
    package.register_dataset(name)(lambda folder: items)


def forgeries(make, count, **keys):
    for n in range(count):
        make.photo(f"{n}.png", forged=True)
        make.photo(f"{n}_real.png")
        make.white_mask(f"{n}_gt.png")
        extra = {key: value(n) for key, value in keys.items()}
        yield {"image": f"{n}.png", "mask": make.root / f"{n}_gt.png", **extra}
        yield {"image": f"{n}_real.png", **extra}


def test_plain_items_are_one_test_split_and_the_rest_is_named(make, data_dir):
    items = list(forgeries(make, 3))
    make.picture("grey.png", np.repeat(np.uint8([0, 128, 255]), [20, 18, 18])[None].repeat(40, 0))
    make.photo("forgotten.png")
    items[2]["label"], items[4]["mask"], items[5]["label"] = "real", "grey.png", np.int64(1)
    register([*items, {"image": "absent.png"}])
    found = open_dataset("mine", "test", make.root, data_dir)
    assert found.names == ("0.png", "0_real.png", "1_real.png")
    assert np.array_equal(found.spliced[0].mask, make.mask)
    reasons = "3 grey levels (0, 128, 255). Save it", "has no mask", "labelled authentic, but", "absent.png"
    assert all(reason in sentence for reason, sentence in zip(reasons, found.skipped, strict=True))
    assert found.notes[0].endswith(f": 2, such as {make.root / '2_gt.png'}.")


def test_a_transparent_part_is_known_as_it_is_in_a_folder(make, data_dir):
    register(list(forgeries(make, 1)))
    make.picture("0.png", np.dstack([~make.mask * np.uint8(255)] * 4))
    (found,) = open_dataset("mine", "test", make.root, data_dir).spliced
    assert np.array_equal(found.transparent, make.mask) and "transparent" in found.note


@pytest.mark.parametrize("main", [magjax.main.main, qnetjax.main.main])
def test_prepare_refuses_a_second_set(main, refused):
    assert "--dataset once" in refused("prepare", "--dataset=a", "--dataset=b", main=main)


def test_undecided_pixels_stay_undecided(make, data_dir):
    register(list(forgeries(make, 1)))
    rim = np.roll(make.mask, 2, 0) & ~make.mask
    make.picture("0_gt.png", (make.mask + 255 * rim).astype(np.uint8))
    (found,) = open_dataset("mine", "test", make.root, data_dir).spliced
    assert np.array_equal(found.mask, make.mask) and np.array_equal(found.ignored, rim)


@pytest.mark.parametrize("split", [lambda n: None, lambda n: "train" if n else "test"])
def test_groups_stay_together(make, data_dir, split):
    register(list(forgeries(make, 10, group=int, split=split)))
    names = magjax.prepare("mine", make.root, data_dir).names_by_split
    groups = {split: len({name[0] for name in each}) for split, each in names.items()}
    assert groups == {"train": 8, "validation": 1, "test": 1}


def test_a_group_in_two_splits_is_pointed_out(make, data_dir):
    register(list(forgeries(make, 2, group=lambda n: "a", split=("validation", "test").__getitem__)))
    assert "more than one split" in magjax.prepare("mine", make.root, data_dir).notes[0]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([], "finds no image"),
        ([("a.png", "b.png")], "Item 1 of the data set mine is a tuple"),
        ([{"image": "a.png", "masks": "b.png"}], "has the keys image, masks"),
        ([{"image": np.zeros((2, 2))}], "needs a file's path"),
        ([{"image": "a.png", "label": 2}], "the label 2"),
        ([{"image": "a.png", "split": "dev"}], "the split 'dev'"),
        ([{"image": "a.png"}, {"image": "./a.png"}], "Item 2 .* repeats"),
        ([{"image": "a.png"}, {"image": "b.png", "split": "test"}], "a.png no split"),
    ],
)
def test_wrong_items(make, data_dir, items, cause):
    register(items)
    with pytest.raises(UsageError, match=cause):
        magjax.prepare("mine", make.root, data_dir)


@pytest.mark.parametrize("name", ["casia1", "ffiw", "generated_faces", "Mine", "../mine"])
def test_wrong_names(name):
    with pytest.raises(UsageError, match="name"):
        register([], name=name)


def test_own_videos(make, data_dir):
    film(make.root / "a.mp4", [scene((20, 30, 50, RED))] * 8)
    register([{"video": "a.mp4"}], qnetjax)
    with pytest.raises(UsageError, match="the label None"):
        qnetjax.prepare_videos("mine", make.root, data_dir)
    register([{"video": "a.mp4", "label": "fake", "split": "test"}], qnetjax)
    (tracks,) = load_split(qnetjax.prepare_videos("mine", make.root, data_dir), "test").spliced
    assert tracks.labels == [1]


def test_a_users_own_builder_class(make, data_dir):
    @SPLICES.register("mine")
    class Mine(ImageBuilder, skip_registration=True):
        def list_items(self, root):
            item = Item(root / "x.png", True, root / "mask.png", classes=root / "classes.png")
            return Listing(root, {"test": [item]}, class_names=("cat", "dog"))

    make.photo("x.png"), make.white_mask("mask.png"), make.picture("classes.png", make.mask * np.uint8(2))
    (found,) = open_dataset("mine", "test", make.root, data_dir).spliced
    assert np.array_equal(found.mask, make.mask) and np.array_equal(found.classes, make.mask * 2)


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/own_dataset.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.5  # chance is 0.14
