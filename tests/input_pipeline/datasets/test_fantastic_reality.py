import json
from collections import Counter

import numpy as np
import pytest

from forensics_base.errors import UsageError
from input_pipeline.datasets import prepare
from input_pipeline.datasets.fantastic_reality import DEFAULT_CLASSES, read_class_names, split_by_source
from tests.input_pipeline.datasets.splits import open_dataset, survey

NAME = "fantastic_reality"
SPLITS = ("train", "validation", "test")
FAKES = [f"IMG_{2 * index:07}_IMG_{2 * index + 1:07}" for index in range(6)]


@pytest.fixture
def source(make):
    source, make.root = make.root, make.root / "FantasticReality_v1" / "dataset"
    for stem in FAKES:
        make.photo(f"ColorFakeImages/{stem}.jpg", forged=True)
        make.photo(f"ColorRealImages/{stem[12:]}.jpg")
        make.array(f"SegmentationFake/{stem}.npz", make.mask[..., None] * np.uint8(3))
    return source


@pytest.fixture
def lists(tmp_path):
    def write(train, test):
        (tmp_path / "rough.txt").write_text(
            "".join(f"some\\folder/{stem}.jpg,mask\r\n" for stem in train), "utf-8-sig"
        )
        (tmp_path / "realistic.txt").write_text("\n".join(test))
        return {"train_list": tmp_path / "rough.txt", "test_list": tmp_path / "realistic.txt"}

    return write


def stems(images):
    return [each.name.split("/")[1].removesuffix(".jpg") for each in images]


def test_grouped_split_says_once_that_it_is_not_the_papers(make, source, data_dir, caplog):
    sets = [open_dataset(NAME, split, source, data_dir) for split in SPLITS]
    assert [len(each.spliced) for each in sets] == [4, 1, 1]
    for each in sets:
        assert stems(each.authentic) == [stem[12:] for stem in stems(each.spliced)]
        assert np.array_equal(each.spliced[0].mask, make.mask) and each.class_names == ()
    assert prepare(NAME, source, data_dir).config == "grouped"
    assert caplog.text.count("not the paper's split") == 1


def test_lists_give_the_papers_split(source, data_dir, lists, caplog):
    given = lists(FAKES[:3], [*FAKES[4:], "IMG_0000098_IMG_0000099"])
    train, validation, test = (open_dataset(NAME, split, source, data_dir, **given) for split in SPLITS)
    assert sorted(stems(train.spliced) + stems(validation.spliced)) == FAKES[:3] and validation.spliced
    assert stems(test.spliced) == FAKES[4:] and stems(test.authentic) == [stem[12:] for stem in FAKES[4:]]
    assert len(test.skipped) == 1 and "IMG_0000098_IMG_0000099" in test.skipped[0]
    prepared = prepare(NAME, None, data_dir, **given)
    assert prepared.config == "paper" and "neither list names them: 1" in prepared.notes[0]
    assert "paper's split" not in caplog.text

    changed = lists(FAKES[:3], FAKES[3:4])
    with pytest.raises(UsageError, match="not prepared from these list files"):
        prepare(NAME, None, data_dir, **changed)
    assert stems(open_dataset(NAME, "test", source, data_dir, **changed).spliced) == FAKES[3:4]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (FAKES, FAKES[:1], "share 1"),
        (FAKES, [], "names no images"),
        (["x"], FAKES, "train list names no image"),
    ],
)
def test_bad_lists(source, data_dir, lists, train, test, message):
    with pytest.raises(UsageError, match=message):
        prepare(NAME, source, data_dir, **lists(train, test))


def test_class_maps(make, source, data_dir):
    make.array(f"SegmentationFakeClass/{FAKES[0]}.npz", make.mask[None] * 2)
    make.array(f"SegmentationFakeClass/{FAKES[1]}.npz", make.mask * 99)
    make.array(f"SegmentationRealClass/{FAKES[0][12:]}.npz", make.mask)
    assert survey(NAME, make.root).class_names == DEFAULT_CLASSES
    make.path("classes.json").write_text('["cat", "dog"]')
    found = open_dataset(NAME, "train", source, data_dir)
    assert found.class_names == ("cat", "dog")
    assert found.spliced[0].classes.dtype == np.uint8 and np.array_equal(
        found.spliced[0].classes, make.mask * 2
    )
    assert np.array_equal(found.authentic[0].classes, make.mask) and found.spliced[1].classes is None
    assert len(found.skipped) == 1 and "class numbers 0 to 2" in found.skipped[0]


@pytest.mark.parametrize(
    "content",
    [
        ["__background__", "cat", "dog"],
        {"dog": 2, "cat": 1},
        {"0": "background", "1": "cat", "2": "dog"},
        [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    ],
)
def test_forms_of_class_names(tmp_path, content):
    (tmp_path / "classes.json").write_text(json.dumps(content))
    assert read_class_names(tmp_path / "classes.json") == ("cat", "dog")


@pytest.mark.parametrize("text", ["", "[]", "{}", "3", '{"cat": 0, "dog": 1}', '{"cat": [255, 0, 0]}'])
def test_unknown_form_of_class_names(tmp_path, text):
    (tmp_path / "classes.json").write_text(text)
    with pytest.raises(UsageError, match="Write it as a list"):
        read_class_names(tmp_path / "classes.json")


def test_pickled_and_damaged_masks_are_skipped(make, source, data_dir):
    make.array(f"SegmentationFake/{FAKES[0]}.npz", make.mask.astype(object))
    make.path(f"SegmentationFake/{FAKES[1]}.npz").write_bytes(b"")
    skipped = prepare(NAME, source, data_dir).skipped
    assert ["no array of numbers" in sentence for sentence in skipped] == [True, True]


def test_a_split_with_nothing_usable_is_empty_and_says_why(make, source, data_dir):
    for stem in FAKES[4:]:
        make.path(f"ColorRealImages/{stem[12:]}.jpg").write_bytes(b"")
        make.path(f"SegmentationFake/{stem}.npz").unlink()
    found = open_dataset(NAME, "test", source, data_dir)
    assert (len(found.spliced), len(found.authentic), len(found.skipped)) == (0, 0, 2)
    assert len(open_dataset(NAME, "train", source, data_dir).spliced) == 4


def test_no_real_source_photo_leaks(real_names):
    names = [name.removesuffix(".jpg") for name in real_names("fantastic_reality_fakes")]
    shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
    chosen = split_by_source(names, shares)
    assert chosen == split_by_source(reversed(names), shares)
    uses = {(photo, split) for stem, split in chosen.items() for photo in (stem[:11], stem[12:])}
    assert len(uses) == len({photo for photo, _ in uses})
    sizes = Counter(chosen.values())
    assert {split: size / len(names) for split, size in sizes.items()} == pytest.approx(shares, abs=0.01)
