"""FantasticReality, the MAG paper's data set. It has no known marker of Rough or Realistic."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.datasets import SPLICES
from input_pipeline.datasets.listing import Listing, files_by_stem, masked, without_copies
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.datasets.store import Prepared, warn_once
from input_pipeline.items import Item
from input_pipeline.media.files import files_under
from input_pipeline.media.tables import read_names

# These are the classes of the paper's translation task. We use them if the download names none.
DEFAULT_CLASSES = ("person", "car", "truck", "van", "bus", "building", "cat", "dog", "tram", "boat")
_NO_OBJECT = {"background", "bg", "none", "unlabeled", "unlabelled", "void"}
_GROUPED_SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
_ROUGH_SHARES = {"train": 0.9, "validation": 0.1}
_NOT_THE_PAPERS = (
    "FantasticReality is split by source photo, which is not the paper's split. "
    "To train on Rough and test on Realistic, give train_list and test_list."
)


@SPLICES.register("fantastic_reality")
class FantasticReality(ImageBuilder):
    """Splices with masks and object classes, and the photos they were made from."""

    TITLE = "FantasticReality"
    HOMEPAGE = "https://github.com/vlkniaz/MAGritte"
    CITATION = """@inproceedings{kniaz2019point,
  title = {The Point Where Reality Meets Fantasy: Mixed Adversarial Generators for Image Splice Detection},
  author = {Kniaz, Vladimir V. and Knyaz, Vladimir A. and Remondino, Fabio},
  booktitle = {Advances in Neural Information Processing Systems},
  year = {2019}
}"""
    FOR_RECORDS = ("listing",)
    MARKERS = ("ColorFakeImages/*",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = """The download should look like this:
      FantasticReality_v1/dataset/ColorFakeImages/IMG_0007962_IMG_0007497.jpg
      FantasticReality_v1/dataset/ColorRealImages/*.jpg
      FantasticReality_v1/dataset/SegmentationFake/IMG_0007962_IMG_0007497.npz
    The official link is dead; https://github.com/mjkwon2021/CAT-Net points to a mirror."""
    SPLITS = tuple(_GROUPED_SHARES)

    def __init__(
        self, *, train_list: PathLike | None = None, test_list: PathLike | None = None, **options: Any
    ) -> None:
        """The list files name the Rough and the Realistic images, which give the paper's split."""
        self.rough = self.realistic = frozenset[str]()
        if train_list and test_list:
            self.rough, self.realistic = _read_stems(train_list), _read_stems(test_list)
            if both := self.rough & self.realistic:
                raise UsageError(
                    f"{train_list} and {test_list} share {len(both)} of their images, such as {min(both)}."
                )
            # The lists' content names the config, so that their copy is found without the download.
            digest = hashlib.sha256(ascii((sorted(self.rough), sorted(self.realistic))).encode())
            self.variant_prefix = f"paper-{digest.hexdigest()[:8]}"
            self.variant_words = " from these list files"
        elif train_list or test_list:
            raise UsageError("Give both list files: train_list for Rough and test_list for Realistic.")
        super().__init__(**options)

    def prepare(self, *arguments: Any, **options: Any) -> Prepared:
        """Also warns if the prepared copy does not have the paper's split."""
        prepared = super().prepare(*arguments, **options)
        if prepared.config != "grouped":
            return prepared
        warn_once(_NOT_THE_PAPERS)
        return replace(prepared, cautions=(_NOT_THE_PAPERS,))

    def list_items(self, root: Path) -> Listing:
        fakes, reals = _find_images(root)
        if self.rough:
            split_of, absent = self._split_by_lists(root, fakes, reals)
            items = fakes + absent + reals
        else:
            split_of = split_by_source((fake.path.stem for fake in fakes), _GROUPED_SHARES)
            split_of |= _follow_fakes(reals, split_of, _GROUPED_SHARES)
            items = fakes + reals
        splits = {
            split: [item for item in items if split_of.get(item.path.stem) == split] for split in self.SPLITS
        }
        unlisted = [item for item in items if item.path.stem not in split_of]
        left_out = {"Fakes left out because neither list names them: {}.": unlisted}
        listing = Listing(root, splits, self.variant_prefix or "grouped", left_out=left_out)
        if any(item.classes for item in items):
            named = [path for path in (root / "classes.json", root.parent / "classes.json") if path.is_file()]
            return replace(listing, class_names=read_class_names(named[0]) if named else DEFAULT_CLASSES)
        if any(root.glob("Segmentation*Class/*")):
            note = "Class maps left out: none is an .npz file with the name of an image."
            return replace(listing, notes=(note,))
        return listing

    def _split_by_lists(
        self, root: Path, fakes: list[Item], reals: list[Item]
    ) -> tuple[dict[str, str], list[Item]]:
        """Returns the split of each stem, and an item for each listed image that the download lacks."""
        folder = root / "ColorFakeImages"
        fake_stems = {fake.path.stem for fake in fakes}
        for which, stems in ("train", self.rough), ("test", self.realistic):
            if not stems & fake_stems:
                raise UsageError(f"The {which} list names no image of {folder}; it has {min(stems)}.")

        # Rough comes last, so that a photo used on both sides is trained on and never tested as authentic.
        split_of = dict.fromkeys(self.realistic & fake_stems, "test")
        split_of |= split_by_source(self.rough & fake_stems, _ROUGH_SHARES)
        for stem, split in _follow_fakes(reals, split_of, _ROUGH_SHARES).items():
            if stem in self.realistic:
                split_of[stem] = "test"
            else:
                split_of[stem] = "train" if stem in self.rough and split == "test" else split

        absent = []
        for stem in sorted((self.rough | self.realistic) - split_of.keys()):
            image = folder / f"{stem}.jpg"
            absent.append(Item(image, forged=True, fault=f"{image} is in a list, but not in the download."))
            split_of[stem] = "train" if stem in self.rough else "test"
        return split_of, absent

    def read_mask(self, path: Path) -> np.ndarray:
        """Reads every positive value as the splice."""
        return _read_array(path) > 0

    def read_classes(self, image: Path, path: Path) -> np.ndarray:
        array, count = _read_array(path), len(self.listing.class_names)
        if not np.isin(array, np.arange(count + 1)).all():
            raise BadFile(f"{path} holds values other than the class numbers 0 to {count}.")
        return array.astype(np.uint8)


def _read_stems(list_file: PathLike) -> frozenset[str]:
    return frozenset(Path(name).stem for name in read_names(list_file))


def _find_images(root: Path) -> tuple[list[Item], list[Item]]:
    """Returns the fakes and the real photos."""
    masks, fake_classes, real_classes = (
        files_by_stem(root / f"Segmentation{kind}", {".npz"}) for kind in ("Fake", "FakeClass", "RealClass")
    )
    folder = root / "SegmentationFake"
    fakes = [
        masked(image, masks.get(image.stem), folder / f"{image.stem}.npz", fake_classes.get(image.stem))
        for image in without_copies(files_under(root / "ColorFakeImages"))
    ]
    photos = without_copies(files_under(root / "ColorRealImages"))
    return fakes, [Item(image, classes=real_classes.get(image.stem)) for image in photos]


def _read_array(path: Path) -> np.ndarray:
    """Returns the (H, W) array of an .npz file, without its spare axes. It never unpickles."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            array = np.squeeze(archive["arr_0"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadFile(f"{path} is damaged, or holds no array of numbers under arr_0.") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise BadFile(f"{path} holds {array.dtype} of shape {array.shape}, not one number for each pixel.")
    return array


def split_by_source(stems: Iterable[str], shares: Mapping[str, float]) -> dict[str, str]:
    """Returns the split of each fake. Fakes that a chain of shared photos connects stay together.

    A few such groups hold most of FantasticReality, so drawing groups at random would miss the shares by
    far. Instead each group, the largest first, goes to the split that lacks most.
    """
    groups = _connected(stems)
    total = sum(map(len, groups))
    sizes = dict.fromkeys(shares, 0)
    split_of = {}
    for index, group in enumerate(groups):
        empty = [split for split, size in sizes.items() if not size]
        candidates = empty if len(groups) - index <= len(empty) else list(shares)
        split = max(candidates, key=lambda split: shares[split] * total - sizes[split])
        sizes[split] += len(group)
        split_of.update(dict.fromkeys(group, split))
    return split_of


def _source_photos(stem: str) -> list[str]:
    """Returns `IMG_1` and `IMG_2` for the fake `IMG_1_IMG_2`. A real photo is its own source."""
    return re.findall(r"IMG_\d+", stem) or [stem]


def _connected(stems: Iterable[str]) -> list[list[str]]:
    """Returns the groups of fakes that shared photos connect, the largest first."""
    sources = {stem: _source_photos(stem) for stem in sorted(stems)}
    photos = DisjointSet(photo for used in sources.values() for photo in used)
    for first, *others in sources.values():
        for other in others:
            photos.merge(first, other)
    groups: dict[str, list[str]] = {}
    for stem, used in sources.items():
        groups.setdefault(photos[used[0]], []).append(stem)
    return sorted(groups.values(), key=len, reverse=True)


def _follow_fakes(reals: list[Item], fakes: Mapping[str, str], shares: Mapping[str, float]) -> dict[str, str]:
    """Puts each real photo in the split of its fakes. Photos in no fake are dealt out by `shares`."""
    used = {photo: split for stem, split in fakes.items() for photo in _source_photos(stem)}
    photos = {real.path.stem: _source_photos(real.path.stem)[0] for real in reals}
    unused = split_by_source((stem for stem, photo in photos.items() if photo not in used), shares)
    return {stem: used.get(photo) or unused[stem] for stem, photo in photos.items()}


def read_class_names(path: Path) -> tuple[str, ...]:
    """Returns the names of classes 1, 2 and so on from classes.json, whose form is undocumented."""
    try:
        names = _by_number(json.loads(path.read_bytes()))
        if not (_is_no_object(names.pop(0, "none")) and 0 < min(names) <= max(names) < 256):
            raise ValueError(names)
    except (OSError, ValueError, TypeError, KeyError, IndexError) as error:
        raise UsageError(
            f'{path} cannot be read as class names. Write it as a list such as ["person", "car"], '
            "where the first name is the class maps' value 1 and 0 is no object."
        ) from error
    return tuple(names.get(number, f"class {number}") for number in range(1, max(names) + 1))


def _by_number(content: Any) -> dict[int, str]:
    if isinstance(content, dict):
        if all(key.isdigit() for key in content):
            return {int(number): str(name) for number, name in content.items()}
        return {int(number): name for name, number in content.items()}
    if not isinstance(content, list):
        raise TypeError(content)
    if all(isinstance(name, str) for name in content):
        return dict(enumerate(content, start=0 if _is_no_object(content[0]) else 1))
    return {int(item["id"]): str(item["name"]) for item in content}


def _is_no_object(name: str) -> bool:
    return name.strip("_").lower() in _NO_OBJECT
