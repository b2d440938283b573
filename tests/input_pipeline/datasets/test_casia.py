import csv
from pathlib import Path

import numpy as np
import pytest

from benchmarks import subtraction
from forensics_base.errors import UsageError
from input_pipeline.datasets import prepare
from input_pipeline.datasets.casia import is_splice, join_masks, to_subtract
from input_pipeline.media.masks import read_mask
from tests.input_pipeline.datasets.splits import open_dataset, survey


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_v2_subtracts_until_masks_are_added(make, data_dir):
    make.photo("Au/Au_pla_00001.jpg")
    make.photo("Au/Au_ani_00002.bmp", level=230)
    make.photo("Tp/Tp_D_CRN_M_N_pla00001_ani00002_00001.tif", forged=True)
    make.photo("Tp/Tp_D_CRN_M_N_ani00002_pla00001_00002.jpg", forged=True)  # ids swapped
    make.photo("Tp/Tp_D_CRN_M_N_ani00002_nat00009_00003.jpg", forged=True)  # background absent
    make.photo("Tp/Tp_S_CRN_M_N_pla00001_pla00001_00004.jpg", forged=True)
    found = open_dataset("casia2", "test", make.root, data_dir)
    assert [iou(each.mask, make.mask) > 0.95 for each in found.spliced] == [True, True]
    (sentence,) = found.skipped
    assert "00003.jpg" in sentence and "Au_ani_00002.bmp" in sentence
    assert "Copy-moves left out: 1. --copy_moves counts them." in prepare("casia2", None, data_dir).notes

    drawn = np.roll(make.mask, 9, axis=0)
    rgba = np.dstack([drawn, drawn, drawn, np.ones_like(drawn)]) * np.uint8(255)
    make.picture("../CASIA 2 Groundtruth/Tp_S_CRN_M_N_art00007_art00007_00001_gt.png", rgba)
    found = open_dataset("casia2", "test", make.root.parent, data_dir)
    assert len(found.spliced) == 1 and np.array_equal(found.spliced[0].mask, drawn)
    assert [" has no mask" in sentence for sentence in found.skipped] == [True, True]


def test_v1_tells_apart_masks_with_one_number(make, data_dir):
    for image in (
        "D_NRN_A_ani0001_arc0002_0007",
        "S_NRN_A_cha0003_sec0004.0007",
        "D_NRN_A_art0005_art0006_0007",
    ):
        make.photo(f"Sp/Sp_{image}.jpg", forged=True)
    make.white_mask("masks/Sp_D_NRN_A_arc0002_ani0001_0007_gt.png")
    make.picture("masks/Sp_D_NRN_A_cha0003_sec0004_0007_gt.png", ~make.mask)
    found = open_dataset("casia1", "test", make.root, data_dir)
    assert [bool(each.mask[0, 0]) for each in found.spliced] == [False, True]
    assert len(found.skipped) == 1 and "art0005_art0006" in found.skipped[0]


def test_real_v1_joins_every_mask_by_name(real_data):
    root = real_data / "casia1"
    with (root / "pairs.csv").open() as file:
        answer = {root / row["image"]: root / row["mask"] for row in csv.DictReader(file)}
    items = survey("casia1", root).splits["test"]
    assert {item.path: item.mask for item in items if item.forged} == answer


def test_real_v1_builds(real_data, data_dir):
    prepared = prepare("casia1", real_data / "casia1", data_dir)
    assert prepared.counts == {"test": (227, 180)} and not prepared.skipped


def test_real_v2_builds(real_data, data_dir):
    root = real_data / "casia2"
    found = open_dataset("casia2", "test", root, data_dir)
    assert (len(found.spliced), len(found.authentic), found.skipped) == (5, 6, ())
    for each in found.spliced:
        assert np.array_equal(each.mask, read_mask(root / "Gt" / f"{Path(each.name).stem}_gt.png"))


@pytest.mark.parametrize("misnamed", ["images", "masks"])
def test_real_v2_names(real_data, real_names, misnamed):
    with (real_data / "names" / "casia2_renames.csv").open() as file:
        original = {row["corrected"]: row["original"] for row in csv.DictReader(file)}
    right = real_names("casia2_tampered")
    wrong = [original.get(name, name) for name in right]
    images = [Path(name) for name in (wrong if misnamed == "images" else right)]
    masks = [Path(f"{name[:-4]}_gt.png") for name in (wrong if misnamed == "masks" else right)]
    assert join_masks(images, masks, unique_numbers=True) == dict(zip(images, masks, strict=True))
    assert list(map(is_splice, images, masks)) == [name.startswith("Tp_D") for name in right]


def test_every_real_v2_splice_names_its_background(real_names):
    splices = [Path(name) for name in real_names("casia2_tampered") if is_splice(Path(name), None)]
    items = to_subtract(splices, [Path(name) for name in real_names("casia2_authentic")])
    assert len(items) == 1828
    for item in items:
        assert item.backgrounds[0].stem[3:].replace("_", "") == item.path.name.split("_")[5]


@pytest.mark.parametrize("name", ["casia1", "casia2"])
def test_subtraction_agrees_with_third_party_masks(real_data, name):
    assert subtraction.scores(real_data / name).mean() > 0.9


def test_a_set_with_copy_moves_is_never_taken_for_one_without(make, data_dir):
    for name in "D_CRN_M_N_pla00001_ani00002_00001", "S_CRN_M_N_pla00001_pla00001_00002":
        make.photo(f"Tp/Tp_{name}.jpg", forged=True)
        make.white_mask(f"Gt/Tp_{name}_gt.png")
    assert prepare("casia2", make.root, data_dir, copy_moves=True).counts == {"test": (2, 0)}
    with pytest.raises(UsageError, match="not prepared"):
        prepare("casia2", None, data_dir)
    assert "Copy-moves left out: 1." in open_dataset("casia2", "test", make.root, data_dir).notes[0]
    for copy_moves in True, False:
        found = open_dataset("casia2", "test", None, data_dir, copy_moves=copy_moves)
        assert len(found.spliced) == 1 + copy_moves
