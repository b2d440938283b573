import numpy as np
import pytest
from PIL import Image

from forensics_base.errors import BadFile, UsageError
from input_pipeline.sources import Source, open_for_training, open_source

MASK = np.eye(8, dtype=bool)


def open_manifest(path, split="all", mask_rule=""):
    return open_source(Source("manifest", path, mask_rule=mask_rule), split)


def training_parts(path, share):
    return open_for_training(Source("manifest", path), share)


def names(found):
    return [item.name for item in found.usable]


@pytest.fixture
def write(tmp_path):
    """Writes a manifest beside the photos a.png to l.png, the mask m.png and the empty mask blank.png."""
    for name in [*"abcdefghijkl", "e\u0301", "blank"]:
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.png")
    Image.fromarray(MASK).save(tmp_path / "m.png")

    def write(*lines, name="x.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
        return tmp_path / name

    return write


def test_every_row_is_read_or_skipped_with_its_reason(write):
    rows = (
        "a.png,,fake",
        "b.png,None,real",
        "c.png,m.png,1",
        "d.png,no.png,1",
        "z.png,,0",
        "é.png,blank.png,0",
    )
    found = open_manifest(write("image,mask,label", *rows))
    images = list(map(found.load, found.usable))
    assert [image.name for image in images] == names(found)
    assert names(found)[:2] + names(found)[3:] == ["c.png", "b.png", "a.png"]
    assert [item.forged for item in found.usable] == [True, False, False, True]
    assert [image.mask for image in images[1:]] == [None] * 3
    np.testing.assert_array_equal(images[0].mask, MASK)
    no_mask, no_image = found.skipped
    assert (no_mask.name, no_image.name) == ("d.png", "z.png")
    assert "line 5" in no_mask.fault and "no.png" in no_mask.fault and "z.png" in no_image.fault
    with pytest.raises(BadFile, match="line 5"):
        found.load(no_mask)


def test_without_labels_a_mask_means_forged(write, caplog):
    found = open_manifest(write("Image", "Mask Path;Image;set", ";a.png;x", "m.png;b.png;x"), "test", "dark")
    assert [(item.name, item.forged) for item in found.items] == [("b.png", True), ("a.png", False)]
    np.testing.assert_array_equal(found.load(found.items[0]).mask, ~MASK)
    assert "not read: set" in caplog.text


def test_a_real_photo_with_a_marked_mask_is_a_contradiction(write):
    found = open_manifest(write("image,mask,label", "a.png,m.png,0"))
    with pytest.raises(BadFile, match=r"line 2: a\.png is labelled real"):
        found.load(found.items[0])


def test_names_never_lead_upwards(write, tmp_path):
    path = write("image,label", "..\\a.png,0", f"{tmp_path}/b.png,1", name="lists/x.csv")
    assert names(open_manifest(path)) == ["a.png", "b.png"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["image,label", "a.png,1", "b.png,2"], "line 3: the label '2'"),
        (["image,mask,label", "a.png,m.png,"], "line 2: the label ''"),
        (["image,class", "a.png,1"], "a column named label or mask"),
        (["photo,label", "a.png,1"], "names the column image"),
        (["image,label,label", "a.png,1,0"], "each once"),
        (["image,label", ",1"], "line 2, names no image"),
        (["image,label", "a.png,1", "./a.png,0"], "lines 2 and 3"),
        (["image,label", "z.png,1"], "start at the manifest's folder"),
        (["image,label,split", "a.png,1,val", "b.png,0,train"], "no split 'test'. It has train, validation"),
    ],
)
def test_an_unclear_manifest_is_refused(write, lines, cause):
    with pytest.raises(UsageError, match=cause):
        open_manifest(write(*lines), "test")


def test_splits_are_picked_and_a_leak_is_told(write, caplog):
    rows = "a.png,m.png,train,1", "b.png,m.png,Val,2", "c.png,m.png,test,1", "d.png,m.png,,3"
    path = write("image,mask,split,group", *rows, rows[0])
    assert names(open_manifest(path, "validation")) == names(open_manifest(path, "val")) == ["b.png"]
    assert names(open_manifest(path)) == ["a.png", "b.png", "c.png", "d.png"]
    assert [names(part) for part in training_parts(path, 0.5)] == [["a.png"], ["b.png"]]
    for said in "such as 1 (test, train)", "no split: 1, such as line 5", "counts once: 1, such as line 6":
        assert said in caplog.text


@pytest.mark.parametrize("split", ["train", ""])
def test_whole_groups_are_held_out_and_test_rows_never_trained_on(write, split):
    pairs = ["ab", "cd", "ef", "gh"]
    rows = [f"{name}.png,{'m.png' * (name in 'ac')},{pair},{split}" for pair in pairs for name in pair]
    parts = training_parts(write("image,mask,group,split", *rows, "l.png,m.png,l,test"), 0.1)
    assert [sorted(item.forged for item in part.items) for part in parts] == [[False] * 3 + [True]] * 2
    letters = [{name[0] for name in names(part)} for part in parts]
    assert set.union(*letters) == set("abcdefgh")
    assert all(any(set(pair) <= side for side in letters) for pair in pairs)


@pytest.mark.parametrize(
    ("row", "cause"), [("m.png,1,test", "no split 'train'"), (",1,train", "with a mask")]
)
def test_a_manifest_with_nothing_to_train_on_is_refused(write, row, cause):
    with pytest.raises(UsageError, match=cause):
        training_parts(write("image,mask,label,split", f"a.png,{row}"), 0.1)


@pytest.mark.parametrize("column", ["video", "Image", "path"])
def test_videos_share_the_reader(write, tmp_path, column):
    rows = "a.png,FAKE,m.png,train", "b.png,REAL,,val", "z.mp4,REAL,,train", "c.png,REAL,,test"
    path = write(f"{column},label,mask,split", *rows)
    source = Source("manifest", path, "video", cropped=True)
    found = open_source(source, "train")
    assert [(item.name, item.forged) for item in found.usable] == [("a.png", True)]
    assert found.usable[0].files == [tmp_path / "a.png", tmp_path / "m.png"]
    assert len(found.skipped) == 1 and "z.mp4" in found.skipped[0].fault
    assert list(map(names, open_for_training(source, 0.5))) == [["a.png"], ["b.png"]]
