"""Downloads as they really unpack. Only names are read, so the files are empty."""

import json

import pytest

from forensics_base.errors import UsageError
from tests.input_pipeline.datasets.splits import survey

SPLICE, COPY = "Sp_D_CND_A_pla0005_pla0023_0281", "Sp_S_CNN_A_pla0060_pla0060_0192"
V2 = "Tp_D_CRN_M_N_pla00035_pla00033_10997"
# An authentic file, a forged one and its mask.
TREES = {
    "casia1": ("Au/Au_pla_0005.jpg", f"Sp/{SPLICE}.jpg", f"masks/{SPLICE}_gt.png"),
    "casia2": ("Au/Au_pla_00035.jpg", f"Tp/{V2}.tif", f"CASIA 2 Groundtruth/{V2}_gt.png"),
    "columbia": (
        "4cam_auth/a_sub_01.tif",
        "4cam_splc/a_b_sub_01.tif",
        "4cam_splc/edgemask/a_b_sub_01_edgemask.jpg",
    ),
    "carvalho": ("DSO-1/normal-01.png", "DSO-1/splicing-01.png", "DSO-1-Fake-Images-Masks/splicing-01.png"),
    "realistic_tampering": ("D90/pristine/X.TIF", "D90/tampered-realistic/X.TIF", "D90/ground-truth/X.PNG"),
    "fantastic_reality": (
        "ColorRealImages/IMG_2.jpg",
        "ColorFakeImages/IMG_1_IMG_2.jpg",
        "SegmentationFake/IMG_1_IMG_2.npz",
    ),
    "coverage": ("image/12.tif", "image/12t.tif", "mask/12forged.tif"),
    "imd2020": ("1a4dqp/1a4dqp_orig.jpg", "1a4dqp/c8umnyd_0.jpg", "1a4dqp/c8umnyd_0_mask.png"),
    "ffiw": ("source/val/val_0.mp4", "target/val/val_0.mp4", "target_mask/val/val_0_mask.mp4"),
    "faceforensics": (
        "original_sequences/youtube/c23/videos/004.mp4",
        "manipulated_sequences/Deepfakes/c23/videos/004_982.mp4",
        "manipulated_sequences/Deepfakes/masks/videos/004_982.mp4",
    ),
    "celebdf": ("Celeb-real/id0_0000.mp4", "Celeb-synthesis/id0_id16_0000.mp4"),
}


def read(listing, root):
    """The files of each item that can be used, the authentic ones first."""
    items = sorted(
        (e for part in listing.splits.values() for e in part if not e.fault), key=lambda e: e.forged
    )
    return [path.relative_to(root).as_posix() for item in items for path in item.files]


def splits(listing):
    return {split: sorted(item.path.stem for item in items) for split, items in listing.splits.items()}


@pytest.mark.parametrize("above", ["", "x/x/y/"])
@pytest.mark.parametrize("doubled", [False, True])
@pytest.mark.parametrize("name", TREES)
def test_every_file_is_read_or_counted(make, name, doubled, above):
    files = [above + (file.split("/")[0] + "/") * doubled + file for file in TREES[name]]
    make.empty([*files, f"{above}Thumbs.db", f"{above}__MACOSX/{TREES[name][1]}"])
    listing = survey(name, make.root)
    assert read(listing, make.root) == files and not any("left out" in note for note in listing.notes)
    assert [item.forged for part in listing.splits.values() for item in part].count(True) == 1

    make.empty([f"{above}cover.jpg", f"{above}trailer.mp4"])
    listing = survey(name, make.root)
    assert read(listing, make.root) == files and listing.notes[-1].endswith(
        f": 2, such as {make.root / above}/cover.jpg."
    )


@pytest.mark.parametrize("named", ["4cam_splc", "4cam_splc/4cam_splc"])
def test_naming_a_part_reads_the_whole(make, named):
    make.empty(files := [f"{file.split('/')[0]}/{file}" for file in TREES["columbia"]])
    assert read(survey("columbia", make.root / named), make.root) == files


def test_an_archive_unpacked_twice_counts_once(make):
    make.empty([*TREES["casia2"], f"Tp/Tp/{V2}.tif", "Au/Au/Au_pla_00035.jpg"])
    listing = survey("casia2", make.root)
    assert read(listing, make.root) == list(TREES["casia2"]) and "second copies" in listing.notes[0]


def test_a_set_without_authentic_photos_says_so(make):
    make.empty(TREES["columbia"][1:])
    assert "has nothing authentic" in survey("columbia", make.root).notes[0]


@pytest.mark.parametrize("top", ["", "Tp/", "Modified Tp/Tp/"])
@pytest.mark.parametrize("masks", ["set/Gt", "casia1groundtruth-master/CASIA 1.0 groundtruth"])
def test_casia1s_trees(make, top, masks):
    photo, splice, copy = "set/Au/Au/Au_pla_0005.jpg", f"set/{top}Sp/{SPLICE}.jpg", f"set/{top}CM/{COPY}.jpg"
    drawn = f"{masks}/Sp/{SPLICE}_gt.png", f"{masks}/CM/{COPY}.png"
    make.empty([photo, splice, copy, *drawn, f"set/Original Tp/Tp/Sp/{SPLICE}x.jpg"])
    listing = survey("casia1", make.root)
    assert read(listing, make.root) == [photo, splice, drawn[0]]
    assert listing.notes == (
        "Copy-moves left out: 1. --copy_moves counts them.",
        "Pictures of Original Tp left out in favour of their renamed copies: 1.",
    )
    assert read(survey("casia1", make.root, config="copy_moves"), make.root) == [
        photo,
        copy,
        drawn[1],
        splice,
        drawn[0],
    ]


def test_masks_outside_the_named_folder_are_pointed_out(make):
    make.empty([f"set/{file}" for file in TREES["casia2"][:2]] + [TREES["casia2"][2]])
    listing = survey("casia2", make.root / "set")
    assert listing.config == "subtracted_masks" and f"name {make.root} as the download" in listing.notes[1]


def test_real_casia2_names_are_all_counted(make, real_names):
    make.empty(f"Tp/{name}" for name in real_names("casia2_tampered"))
    listing = survey("casia2", make.root)
    assert len(listing.splits["test"]) == 1828 and "Copy-moves left out: 3295." in listing.notes[1]
    assert len(survey("casia2", make.root, config="copy_moves").splits["test"]) == 5123


@pytest.mark.parametrize("main", ["{0}/", "{0}/{0}/"])
@pytest.mark.parametrize(
    "test", ["{0}-test/{1}/", "{0}-test/{0}-test/{1}/test/", "{0}/{0}-test/{1}/videos/test/"]
)
def test_ffiws_test_folder(make, main, test):
    release = "FFIW10K-v1-release"
    make.empty(main.format(release) + file for file in TREES["ffiw"])
    make.empty(test.format(release, kind) + "test_0.mp4" for kind in ("source", "target", "target_mask"))
    listing = survey("ffiw", make.root)
    assert (
        splits(listing) == {"train": [], "validation": ["val_0"] * 2, "test": ["test_0"] * 2}
        and not listing.notes
    )
    assert (
        len({item.path.relative_to(listing.root) for items in listing.splits.values() for item in items}) == 4
    )


def test_faceforensics_counts_its_other_levels_and_sets(make):
    make.empty([*TREES["faceforensics"], TREES["faceforensics"][1].replace("c23", "c40")])
    make.empty(f"original_sequences/actors/c23/videos/0{number}__walk.mp4" for number in range(2))
    _, levels, actors = survey("faceforensics", make.root).notes
    assert levels.endswith("than c23: 1.") and actors.endswith("another set: 2.")


def test_celebdfs_list_has_1_for_real(make):
    make.empty(f"Celeb-real/id{n}_0000.mp4" for n in range(11))
    make.empty(f"Celeb-synthesis/id{n}_id{face}_0000.mp4" for n in range(11) for face in (20, 21))
    assert sorted(map(len, survey("celebdf", make.root).splits.values())) == [3, 3, 27]
    test_list = make.path("List_of_testing_videos.txt")
    lines = [
        "1 Celeb-real/id0_0000",
        "0 Celeb-synthesis\\id0_id20_0000",
        "1 Celeb-synthesis/id0_id21_0000",
        "1 YouTube-real/00001",
    ]
    test_list.write_text("".join(f"{line}.mp4\r\n" for line in lines) + "\n", "utf-8-sig")
    listing = survey("celebdf", make.root)
    real, fake, contrary, absent = listing.splits["test"]
    assert (real.forged, fake.forged, real.fault, fake.fault) == (False, True, "", "")
    assert "other label" in contrary.fault and "not in the download" in absent.fault
    train, validation = (
        {stem.split("_")[0] for stem in splits(listing)[each]} for each in ("train", "validation")
    )
    assert (len(train), len(validation), train & validation) == (9, 1, set())
    test_list.write_text("Celeb-real/id0_0000.mp4")
    with pytest.raises(UsageError, match="line 1"):
        survey("celebdf", make.root)


@pytest.mark.parametrize("folder", ["dfdc_train_part_{0}", "dfdc_train_part_0{0}/dfdc_train_part_{0}"])
def test_dfdc_is_split_by_original(make, folder):
    rows = [
        {f"{n}r.mp4": {"label": "REAL", "original": None} for n in range(10)},
        {f"{n}f.mp4": {"label": "FAKE", "original": f"{n}r.mp4"} for n in range(10)},
    ]
    for part, table in enumerate(rows):
        make.empty(f"{folder.format(part)}/{name}" for name in [*table, f"unlabelled{part}.mp4"])
        make.path(f"{folder.format(part)}/metadata.json").write_text(json.dumps(table))
    make.path(f"{folder.format(0)}/3r.mp4").unlink()
    listing = survey("dfdc", make.root)
    assert [len({stem[0] for stem in stems}) for stems in splits(listing).values()] == [8, 1, 1]
    items = [item for part in listing.splits.values() for item in part]
    assert len(items) == 20 and all(item.forged == item.path.stem.endswith("f") for item in items)
    assert [item.path.name for item in items if item.fault] == ["3r.mp4"]
    assert listing.notes[1].endswith("labels them: 2.")
    make.path(f"{folder.format(0)}/metadata.json").write_text("[1]")
    with pytest.raises(UsageError, match="is not like DFDC's"):
        survey("dfdc", make.root)
