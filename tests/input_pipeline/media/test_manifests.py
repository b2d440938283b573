import numpy as np
import pytest
from PIL import Image

from forensics_base.errors import BadFile, UsageError
from input_pipeline.faces import manifest as videos
from input_pipeline.splices.manifest import open_manifest, training_parts

MASK = np.eye(8, dtype=bool)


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
    images = [*found.spliced, *found.authentic, *found.unmasked]
    assert [image.name for image in images] == found.names
    assert found.names[:2] + found.names[3:] == ["c.png", "b.png", "a.png"]
    assert (len(found.authentic), [image.mask for image in images[1:]]) == (2, [None] * 3)
    np.testing.assert_array_equal(found.spliced[0].mask, MASK)
    assert found.skipped_names == ["d.png", "z.png"]
    assert "line 5" in found.skipped[0] and "no.png" in found.skipped[0] and "z.png" in found.skipped[1]


def test_without_labels_a_mask_means_forged(write, caplog):
    found = open_manifest(write("Image", "Mask Path;Image;set", ";a.png;x", "m.png;b.png;x"), "test", "dark")
    assert (found.names, len(found.spliced)) == (["b.png", "a.png"], 1)
    np.testing.assert_array_equal(found.spliced[0].mask, ~MASK)
    assert "not read: set" in caplog.text


def test_a_real_photo_with_a_marked_mask_is_a_contradiction(write):
    with pytest.raises(BadFile, match=r"line 2: a\.png is labelled real"):
        open_manifest(write("image,mask,label", "a.png,m.png,0")).authentic[0]


def test_names_never_lead_upwards(write, tmp_path):
    path = write("image,label", "..\\a.png,0", f"{tmp_path}/b.png,1", name="lists/x.csv")
    assert open_manifest(path).names == ["a.png", "b.png"]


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
    assert open_manifest(path, "validation").names == open_manifest(path, "val").names == ["b.png"]
    assert open_manifest(path).names == ["a.png", "b.png", "c.png", "d.png"]
    assert [part.names for part in training_parts(path, 0.5)] == [["a.png"], ["b.png"]]
    for said in "such as 1 (test, train)", "no split: 1, such as line 5", "counts once: 1, such as line 6":
        assert said in caplog.text


@pytest.mark.parametrize("split", ["train", ""])
def test_whole_groups_are_held_out_and_test_rows_never_trained_on(write, split):
    pairs = ["ab", "cd", "ef", "gh"]
    rows = [f"{name}.png,{'m.png' * (name in 'ac')},{pair},{split}" for pair in pairs for name in pair]
    parts = training_parts(write("image,mask,group,split", *rows, "l.png,m.png,l,test"), 0.1)
    assert [(len(part.spliced), len(part.authentic)) for part in parts] == [(1, 3), (1, 3)]
    letters = [{name[0] for name in part.names} for part in parts]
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
    found = videos.open_manifest(path, "train", cache=lambda entry: entry)
    assert [(video.name, video.fake) for video in found.videos] == [("a.png", True)]
    assert found.videos[0].tracks().files == [tmp_path / "a.png", tmp_path / "m.png"]
    assert len(found.skipped) == 1 and "z.mp4" in found.skipped[0]
    parts = videos.training_parts(path, 0.5, cache=lambda entry: entry)
    assert [[video.name for video in part.videos] for part in parts] == [["a.png"], ["b.png"]]
