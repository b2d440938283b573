"""Reads a manifest: a CSV that lists photos or videos with their labels, masks, splits and groups."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.items import Item, parse_label
from input_pipeline.media.files import below_common_folder, held_out
from input_pipeline.media.tables import FILE_HEADINGS, read_columns

log = logging.getLogger("magjax")

_HEADINGS = {
    "mask": ("mask", "masks", "mask_path", "mask_file"),
    "label": ("label", "labels"),
    "split": ("split",),
    "group": ("group",),
}
_EMPTY_CELLS = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
_SPLIT_ALIASES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


def read_manifest(path: PathLike, media: str) -> list[Item]:
    """Returns an item for each row. `media`, "image" or "video", is the usual heading of the files."""
    file_headings = (media, f"{media}s", f"{media}_path", f"{media}_file", *FILE_HEADINGS)
    table = read_columns(path, {"file": file_headings, **_HEADINGS}, ["file"])
    if not table.rows:
        raise UsageError(f"{path} has no rows under its headings.")
    if not table.rows[0][1].keys() & {"label", "mask"}:
        raise UsageError(f"{path} needs a column named label or mask, to tell what is forged.")
    if table.unread:
        log.warning("Columns of %s that are not read: %s.", path, ", ".join(table.unread))

    folder = Path(path).expanduser().parent
    files = [_locate(folder, cells["file"]) for _, cells in table.rows]
    items = []
    for (line, cells), file, name in zip(table.rows, files, _names(files, folder), strict=True):
        where = f"{path}, line {line}"
        if not cells["file"]:
            raise UsageError(f"{where}, names no {media}.")
        given = {column: cell for column, cell in cells.items() if cell.lower() not in _EMPTY_CELLS}
        mask = _locate(folder, given["mask"]) if "mask" in given else None
        label = cells.get("label", bool(mask))
        if (forged := parse_label(label)) is None:
            raise UsageError(f"{where}: the label {label!r} is unclear. Write real or 0, or else fake or 1.")
        split = _split_name(given.get("split", ""))
        item = Item(file, forged, mask, split, given.get("group", name), name, line=line)
        if not os.path.isfile(file):
            item = replace(item, fault=f"{where}: {file} is not a file.")
        elif mask and not os.path.isfile(mask):
            item = replace(item, fault=f"{where}: the mask of {name}, {mask}, is not a file.")
        items.append(item)
    _compare_rows(items, path)
    return items


def select_split(items: Sequence[Item], split: str, path: PathLike) -> list[Item]:
    """Returns a split's items, each file once. "all", or a manifest without splits, gives every item."""
    splits = sorted({item.split for item in items if item.split})
    if splits and (wanted := _split_name(split)) != "all":
        if wanted not in splits:
            raise UsageError(f"{path} has no split {split!r}. It has {', '.join(splits)}.")
        if lines := [item.line for item in items if not item.split]:
            message = "Rows of %s left out for having no split: %d, such as line %d."
            log.warning(message, path, len(lines), lines[0])
        items = [item for item in items if item.split == wanted]
    return list({item.name: item for item in items}.values())


def training_parts(items: Sequence[Item], share: float, path: PathLike) -> tuple[list[Item], list[Item]]:
    """Returns the training and validation items. If no row is for validation, `share` of the groups are."""
    splits = {item.split for item in items}
    if others := sorted(splits - {"", "train", "validation", "test"}):
        log.warning("Splits of %s that training does not use: %s.", path, ", ".join(map(repr, others)))
    if "train" in splits or "" not in splits:
        pool = select_split(items, "train", path)
    else:
        pool = select_split([item for item in items if not item.split], "all", path)
    if "validation" in splits:
        return pool, select_split([item for item in items if item.split == "validation"], "all", path)

    # Each kind of group is held out separately, so that a small validation set has forgeries too.
    usable = [item for item in pool if not item.fault]
    masked = {item.group for item in usable if item.forged and item.mask}
    forged = {item.group for item in usable if item.forged}
    honest = {item.group for item in usable} - forged
    held = held_out(masked, share) | held_out(forged - masked, share) | held_out(honest, share)
    return [item for item in pool if item.group not in held], [item for item in pool if item.group in held]


def require_a_usable_row(items: Sequence[Item]) -> None:
    """Raises `UsageError` if every one of the items has a fault."""
    if all(item.fault for item in items):
        raise UsageError(f"No row can be used. {items[0].fault} Paths start at the manifest's folder.")


def require_trainable(items: Sequence[Item], media: str, path: PathLike) -> None:
    """Raises `UsageError` if a model could learn nothing from the items. Photos need a masked forgery."""
    if media == "video":
        require_a_usable_row(items)
    elif not any(item.forged and item.mask and not item.fault for item in items):
        faults = [item.fault for item in items if item.fault]
        raise UsageError(" ".join([f"{path} has no forgery with a mask to train on.", *faults[:1]]))


def _compare_rows(items: Sequence[Item], path: PathLike) -> None:
    """Refuses rows that contradict each other, and warns of repeats and of leaks between splits."""
    first: dict[str, Item] = {}
    splits_by_group = defaultdict(set)
    for item in items:
        other = first.setdefault(item.name, item)
        if (other.forged, other.mask) != (item.forged, item.mask):
            lines = f"lines {other.line} and {item.line}"
            raise UsageError(f"{path}, {lines}, give {item.name} different labels or masks.")
        splits_by_group[item.group].add(item.split or "no split")
    if repeats := [item.line for item in items if first[item.name] is not item]:
        message = "Rows of %s that repeat a file, which counts once: %d, such as line %d."
        log.warning(message, path, len(repeats), repeats[0])
    if leaks := [group for group, splits in splits_by_group.items() if len(splits) > 1]:
        message = "Groups of %s in more than one split, which flatters a model: %d, such as %s (%s)."
        log.warning(message, path, len(leaks), leaks[0], ", ".join(sorted(splits_by_group[leaks[0]])))


def _locate(folder: Path, cell: str) -> Path:
    """Returns the file that a cell names. It also tries the name with decomposed accents, as on a Mac."""
    written = os.path.expanduser(cell.replace("\\", "/"))
    decomposed = folder / unicodedata.normalize("NFD", written)
    if not os.path.exists(folder / written) and os.path.exists(decomposed):
        return decomposed
    return folder / written


def _names(files: Sequence[Path], folder: Path) -> list[str]:
    """Returns each file's path from a folder that holds them all, so that no name contains `..`."""
    root = os.path.abspath(folder)
    files = [Path(os.path.abspath(file)) for file in files]
    if all(file.parent.is_relative_to(root) for file in files):
        return [file.relative_to(root).as_posix() for file in files]
    return [place.as_posix() for place in below_common_folder(files)]


def _split_name(name: str) -> str:
    return _SPLIT_ALIASES.get(name.lower(), name.lower())
