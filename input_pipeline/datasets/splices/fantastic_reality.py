"""FantasticReality. Nothing in the download is known to tell Rough from Realistic."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from forensics_base.errors import UsageError
from input_pipeline.builders.arrays import read_array
from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.grouping import Shares, source_photos, split_by_source
from input_pipeline.builders.lists import Lists
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, once
from input_pipeline.datasets._papers import MAG
from input_pipeline.datasets.splices._class_names import DEFAULT_CLASSES, read_class_names
from input_pipeline.entries import Entry, masked
from input_pipeline.media.files import files_under

_GROUPED_SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
_ROUGH_SHARES = {"train": 0.9, "validation": 0.1}


@splice_set(
    "fantastic_reality",
    title="FantasticReality",
    markers=("ColorFakeImages/*",),
    tree="""
        FantasticReality_v1/dataset/ColorFakeImages/IMG_0007962_IMG_0007497.jpg
        FantasticReality_v1/dataset/ColorRealImages/*.jpg
        FantasticReality_v1/dataset/SegmentationFake/IMG_0007962_IMG_0007497.npz
    """,
    origin="The official link is dead; https://github.com/mjkwon2021/CAT-Net points to a mirror.",
    splits=tuple(_GROUPED_SHARES),
    takes_lists=True,
    cautions={
        "grouped": "FantasticReality is split by source photo, which is not the paper's split. "
        "To train on Rough and test on Realistic, give train_list and test_list."
    },
    description="Splices with masks and object classes, and the photos they were made from.",
    **MAG,
)
def plan(root: Path, request: Request) -> Plan:
    if request.lists:
        return _plan_by_lists(root, request.lists)
    fakes, reals = _entries(root)
    chosen = split_by_source((fake.image.stem for fake in fakes), _GROUPED_SHARES)
    chosen |= _follow_fakes(reals, chosen, _GROUPED_SHARES)
    return _plan(root, "grouped", fakes + reals, chosen)


def _plan_by_lists(root: Path, lists: Lists) -> Plan:
    fakes, reals = _entries(root)
    fake_stems, real_stems = ({entry.image.stem for entry in entries} for entries in (fakes, reals))
    for which, stems in (("train", lists.train), ("test", lists.test)):
        if not stems & fake_stems:
            raise UsageError(
                f"The {which} list names no image of {root / 'ColorFakeImages'}; it has {min(stems)}."
            )

    # Rough comes last, so that a photo used on both sides is trained on and never tested as authentic.
    chosen = dict.fromkeys(lists.test & fake_stems, "test")
    chosen |= split_by_source(lists.train & fake_stems, _ROUGH_SHARES)
    for stem, split in _follow_fakes(reals, chosen, _ROUGH_SHARES).items():
        listed_against = stem in lists.train and split == "test"
        chosen[stem] = "test" if stem in lists.test else "train" if listed_against else split

    absent = []
    for stem in sorted((lists.train | lists.test) - fake_stems - real_stems):
        image = root / "ColorFakeImages" / f"{stem}.jpg"
        absent.append(Entry(image, spliced=True, fault=f"{image} is in a list, but not in the download."))
        chosen[stem] = "train" if stem in lists.train else "test"
    return _plan(root, lists.config, fakes + absent + reals, chosen)


def _entries(root: Path) -> tuple[list[Entry], list[Entry]]:
    masks, fake_classes, real_classes = (
        by_stem(root / f"Segmentation{kind}", {".npz"}) for kind in ("Fake", "FakeClass", "RealClass")
    )
    folder = root / "SegmentationFake"
    fakes = [
        masked(image, masks.get(image.stem), folder / f"{image.stem}.npz", fake_classes.get(image.stem))
        for image in once(files_under(root / "ColorFakeImages"))
    ]
    reals = [
        Entry(image, classes=real_classes.get(image.stem))
        for image in once(files_under(root / "ColorRealImages"))
    ]
    return fakes, reals


def _follow_fakes(reals: list[Entry], fakes: Mapping[str, str], shares: Shares) -> dict[str, str]:
    """Each real photo goes where the fakes made from it are. Those in no fake are dealt out by `shares`."""
    used = {photo: split for stem, split in fakes.items() for photo in source_photos(stem)}
    photos = {real.image.stem: source_photos(real.image.stem)[0] for real in reals}
    unused = split_by_source((stem for stem, photo in photos.items() if photo not in used), shares)
    return {stem: used.get(photo) or unused[stem] for stem, photo in photos.items()}


def _plan(root: Path, config: str, entries: list[Entry], chosen: Mapping[str, str]) -> Plan:
    splits = {
        split: [each for each in entries if chosen.get(each.image.stem) == split] for split in _GROUPED_SHARES
    }
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    if any(entry.classes for entry in entries):
        named = [path for path in (root / "classes.json", root.parent / "classes.json") if path.is_file()]
        class_names = read_class_names(named[0]) if named else DEFAULT_CLASSES
    elif any(root.glob("Segmentation*Class/*")):
        notes = ("Class maps left out: none is an .npz file with the name of an image.",)
    unlisted = [entry for entry in entries if entry.image.stem not in chosen]
    left_out = {"Fakes left out because neither list names them: {}.": unlisted}
    return Plan(root, splits, config, _positive_is_spliced, class_names, notes, left_out=left_out)


def _positive_is_spliced(path: Path) -> np.ndarray:
    return read_array(path) > 0
