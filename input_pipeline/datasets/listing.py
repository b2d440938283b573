"""Works out what a download holds from its file names, before any picture is read.

The helpers allow for how archives really unpack: nested, with doubled folders, and with stray files.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from input_pipeline.items import Item, size_and_time
from input_pipeline.media import IMAGE_SUFFIXES, RAW_SUFFIXES
from input_pipeline.media.files import files_under, held_out
from input_pipeline.media.video import SUFFIXES

_DEPTH = 4  # A data set's root may lie this many levels under the folder that the user names.
_COUNTED = SUFFIXES | RAW_SUFFIXES | {".npz"}  # With .npz named, no label file is opened to learn its kind.


@dataclass(frozen=True)
class Listing:
    """The items of each split of a download, and what is left out."""

    root: Path  # A record's name is its path from here.
    splits: Mapping[str, Sequence[Item]]
    config: str = "default"  # The name of the prepared copy's folder starts with this.
    class_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what is left out on purpose, or derived
    # Each key is a sentence that gives the reason, with {} in place of the count.
    left_out: Mapping[str, Sequence[Item]] = field(default_factory=dict)
    beside: Sequence[Path] = ()  # folders of the download that lie outside its root

    def fingerprint(self) -> str:
        """Returns a hash that changes when a file is added, removed, replaced, moved or put in another split.

        Sizes and times stand in for contents, which would take minutes to read at every start. It names the
        prepared copy, so changing its form would make users prepare every set again.
        """
        digest = hashlib.sha256(ascii(self.class_names).encode())
        for split, items in sorted(self.splits.items()):
            for item in items:
                files = [(str(path), size_and_time(path)) for path in item.files]
                digest.update(ascii((split, item.forged, files)).encode())
        return digest.hexdigest()[:12]

    def count_left_out(self, root: Path) -> list[str]:
        """Returns a sentence with a count for each reason why pictures or videos in `root` are not read."""
        items = [item for part in (*self.splits.values(), *self.left_out.values()) for item in part]
        known = {path for item in items for path in item.files}
        found = (path for folder in (root, *self.beside) for path in files_under(folder, _COUNTED))
        strays = [path for path in found if path not in known and path.suffix != ".npz"]
        sentences = [reason.format(len(part)) for reason, part in self.left_out.items() if part]
        if strays:
            sentences.append(
                "Pictures or videos left out as second copies, or for having no place in the set's tree: "
                f"{len(strays)}, such as {strays[0]}."
            )
        return sentences


def find_roots(source: Path, markers: Sequence[str]) -> list[Path]:
    """Returns the highest folders in which a marker matches, or the one that `source` is a part of."""
    heads = {marker.partition("/")[0] for marker in markers}
    while source.name in heads and _is_root(source.parent, markers):
        source = source.parent
    level = [source]
    for _ in range(_DEPTH + 1):
        if roots := [folder for folder in level if _is_root(folder, markers)]:
            return roots
        level = [inner for folder in level for inner in subfolders(folder)]
    return []


def _is_root(folder: Path, markers: Sequence[str]) -> bool:
    try:
        for head, _, rest in (marker.partition("/") for marker in markers):
            for top in folder.glob(head):
                if not rest or any(top.glob(rest)) or any(undoubled(top).glob(rest)):
                    return True
    except PermissionError:
        return False
    return not markers


def subfolders(folder: Path) -> list[Path]:
    """Returns the folders in `folder`, without hidden ones."""
    try:
        return sorted(path for path in folder.glob("[!.]*/") if path.name != "__MACOSX")
    except PermissionError:  # A folder such as lost+found may lie beside the download.
        return []


def undoubled(folder: Path) -> Path:
    """Returns `x/x` for `x`, if an archive was unpacked into a folder of its own name."""
    inner = folder / folder.name
    return undoubled(inner) if subfolders(folder) == [inner] else folder


def without_copies(paths: Iterable[Path]) -> list[Path]:
    """Keeps the least nested of the files with one name, since an archive may have been unpacked twice."""
    deepest_first = sorted(paths, key=lambda path: -len(path.parts))
    return sorted({path.name: path for path in deepest_first}.values())


def files_by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """Returns the files under a folder, which need not exist, by their names without the ending."""
    return {path.stem: path for path in files_under(folder, suffixes)}


def masked(image: Path, mask: Path | None, expected: Path | str, classes: Path | None = None) -> Item:
    """Returns the item of a spliced image. If no mask was found, its fault says where one was expected."""
    fault = "" if mask else f"{image} has no mask: expected {expected}."
    return Item(image, forged=True, mask=mask, classes=classes, fault=fault)


def split_by_group(groups: Mapping[Item, str], *, with_test: bool) -> dict[str, list[Item]]:
    """Gives a tenth of the groups to validation, perhaps another tenth to test, and the rest to training.

    Groups with a fake and those without are divided separately, so that a small split has both kinds too.
    """
    with_fakes = {group for item, group in groups.items() if item.forged and not item.fault}
    split_of: dict[str, str] = {}
    for kind in (with_fakes, set(groups.values()) - with_fakes):
        validation = held_out(kind, 0.1)
        split_of |= dict.fromkeys(validation, "validation")
        if with_test:
            split_of |= dict.fromkeys(held_out(kind - validation, 1 / 9), "test")
    splits: dict[str, list[Item]] = {"train": [], "validation": []}
    if with_test:
        splits["test"] = []
    for item, group in groups.items():
        splits[split_of.get(group, "train")].append(item)
    return splits
