"""Carvalho, Columbia and Realistic Tampering."""

import numpy as np
import pytest

from input_pipeline.media.images import read_photo
from input_pipeline.media.masks import read_mask
from tests.input_pipeline.datasets.splits import open_dataset, survey


@pytest.mark.parametrize("named", [".", "..", "DSO-1"])
def test_carvalho_has_black_for_spliced(make, data_dir, named):
    make.carvalho()
    make.empty(["DSO-1/Thumbs.db", "DSO-1/._normal-01.png"])
    found = open_dataset("carvalho", "test", make.root / named, data_dir)
    assert [each.name for each in found.spliced] == ["DSO-1/splicing-01.png", "DSO-1/splicing-02.png"]
    assert [each.mask for each in found.authentic] == [None, None]
    assert np.array_equal(found.spliced[0].mask, make.mask)
    assert found.spliced[0].classes is None and not found.skipped


def test_columbia_has_green_for_spliced(make, data_dir):
    colours = np.full((40, 56, 3), (200, 0, 0), np.uint8)
    colours[4:28, 12:44] = 255, 0, 0
    colours[make.mask] = 0, 255, 0
    colours[12:20, 20:36] = 0, 200, 0
    make.photo("4cam_splc/a_b_sub_01.tif", forged=True)
    make.picture("4cam_splc/edgemask/a_b_sub_01_edgemask.jpg", colours)
    make.photo("4cam_splc/edgemask/a_b_sub_01_edgemask_3.jpg")
    make.photo("4cam_auth/a_sub_01.tif")
    make.photo("4cam_auth/edgemask/a_sub_01_edgemask.jpg")
    found = open_dataset("columbia", "test", make.root, data_dir)
    assert (len(found.spliced), len(found.authentic), found.skipped) == (1, 1, ())
    assert np.array_equal(found.spliced[0].mask, make.mask)


def test_real_columbia_with_binarised_masks(real_data, data_dir):
    root = real_data / "columbia"
    found = open_dataset("columbia", "test", root, data_dir)
    assert len(found.spliced) == 4
    for each in found.spliced:
        assert np.array_equal(each.pixels, read_photo(root / each.name).pixels)
        assert np.array_equal(each.mask, read_mask(root / "masks" / f"{(root / each.name).stem}.jpg"))
        assert 0.2 < each.mask.mean() < 0.4


def test_realistic_tampering_counts_grey(make, data_dir):
    levels = make.mask * np.uint8(255)
    levels[8:12, 16:40] = 127
    for camera in ("Canon_60D", "Nikon_D90"):
        make.photo(f"data-images/{camera}/pristine/X.TIF")
        make.photo(f"data-images/{camera}/tampered-realistic/X.TIF", forged=True)
        make.picture(f"data-images/{camera}/ground-truth/X.PNG", levels)
    found = open_dataset("realistic_tampering", "test", make.root.parent, data_dir)
    assert len({each.name for each in [*found.spliced, *found.authentic]}) == 4
    assert np.array_equal(found.spliced[1].mask, make.mask)


@pytest.mark.parametrize(("name", "listing"), [("columbia", "columbia"), ("carvalho", "dso1")])
def test_real_names_pair_up(make, real_names, name, listing):
    pairs = dict(line.split(",") for line in real_names(listing))
    make.empty([*pairs, *pairs.values()])
    items = survey(name, make.root).splits["test"]
    assert {item.path: item.mask for item in items} == {
        make.root / a: make.root / b for a, b in pairs.items()
    }
