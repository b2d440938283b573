"""The rows of a manifest: a CSV that lists photos or videos with their labels, masks, splits and groups."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.files import held_out
from input_pipeline.media.names import below_common_folder
from input_pipeline.media.tables import FILE_HEADINGS, read_columns

log = logging.getLogger("magjax")

_HEADINGS = {
    "mask": ("mask", "masks", "mask_path", "mask_file"),
    "label": ("label", "labels"),
    "split": ("split",),
    "group": ("group",),
}
_AUTHENTIC = ("0", "real", "authentic", "false", "no", "genuine", "original", "pristine")
_FORGED = ("1", "fake", "spliced", "true", "yes", "forged", "forgery", "tampered", "manipulated", "deepfake")
_NOTHING = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
_SPLITS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


@dataclass(frozen=True)
class Row:
    line: int
    name: str  # the file's place under the manifest's folder, or under the folder that holds all the files
    file: Path
    mask: Path | None
    forged: bool
    split: str
    group: str  # without one, a file is its own

    def fault(self, manifest: PathLike) -> str:
        """The sentence that says why it is left out, if it is."""
        for what, path in (("", self.file), (f"the mask of {self.name}, ", self.mask)):
            if path and not os.path.isfile(path):
                return f"{manifest}, line {self.line}: {what}{path}{',' * bool(what)} is not a file."
        return ""


def read_manifest(path: PathLike, kind: str) -> list[Row]:
    """`kind` is the usual heading of the files' column, image or video. Raises `UsageError`."""
    files = (kind, f"{kind}s", f"{kind}_path", f"{kind}_file", *FILE_HEADINGS)
    table = read_columns(path, {"file": files, **_HEADINGS}, ["file"])
    if not table.rows:
        raise UsageError(f"{path} has no rows under its headings.")
    if not table.rows[0][1].keys() & {"label", "mask"}:
        raise UsageError(f"{path} needs a column named label or mask, to tell what is forged.")
    if table.unread:
        log.warning("Columns of %s that are not read: %s.", path, ", ".join(table.unread))
    folder = Path(path).expanduser().parent
    located = [_locate(folder, cells["file"]) for _, cells in table.rows]
    # Outputs are written under these names, so none may lead upwards.
    whole = [Path(os.path.abspath(file)) for file in located]
    root = os.path.abspath(folder)
    inside = all(file.parent.is_relative_to(root) for file in whole)
    places = [file.relative_to(root) for file in whole] if inside else below_common_folder(whole)
    rows = []
    for (line, cells), file, place in zip(table.rows, located, places, strict=True):
        if not cells["file"]:
            raise UsageError(f"{path}, line {line}, names no {kind}.")
        mask, split, group = (_given(cells.get(column, "")) for column in ("mask", "split", "group"))
        forged = _is_forged(cells["label"], f"{path}, line {line}") if "label" in cells else bool(mask)
        name, mask_file = place.as_posix(), _locate(folder, mask) if mask else None
        rows.append(Row(line, name, file, mask_file, forged, _split(split), group or name))
    _compare(rows, path)
    return rows


def rows_of(rows: Sequence[Row], split: str, path: PathLike) -> list[Row]:
    """Of that split, each file once. All of them for "all", or if the manifest has no splits."""
    splits = sorted({row.split for row in rows if row.split})
    if splits and (wanted := _split(split)) != "all":
        if wanted not in splits:
            raise UsageError(f"{path} has no split {split!r}. It has {', '.join(splits)}.")
        if bare := [row.line for row in rows if not row.split]:
            log.warning(
                "Rows of %s left out for having no split: %d, such as line %d.", path, len(bare), bare[0]
            )
        rows = [row for row in rows if row.split == wanted]
    return list({row.name: row for row in rows}.values())


def training_rows(rows: Sequence[Row], share: float, path: PathLike) -> tuple[list[Row], list[Row]]:
    """To train on and to validate on: the manifest's own splits, or else `share` of the groups held out."""
    splits = {row.split for row in rows}
    if others := sorted(splits - {"", "train", "validation", "test"}):
        log.warning("Splits of %s that training does not use: %s.", path, ", ".join(map(repr, others)))
    if "train" in splits or "" not in splits:
        pool = rows_of(rows, "train", path)
    else:
        pool = rows_of([row for row in rows if not row.split], "all", path)
    if "validation" in splits:
        return pool, rows_of([row for row in rows if row.split == "validation"], "all", path)
    # Groups are dealt out kind by kind, so that a small validation set has forgeries too.
    kinds: defaultdict[str, int] = defaultdict(int)
    for row in pool:
        if not row.fault(path):
            kinds[row.group] = max(kinds[row.group], row.forged * (2 if row.mask else 1))
    held = {g for kind in range(3) for g in held_out((g for g in kinds if kinds[g] == kind), share)}
    return [row for row in pool if row.group not in held], [row for row in pool if row.group in held]


def _compare(rows: Sequence[Row], path: PathLike) -> None:
    """Refuses rows that contradict each other, and warns of repeats and of leaks between splits."""
    first: dict[str, Row] = {}
    splits, repeats = defaultdict(set), []
    for row in rows:
        if (other := first.setdefault(row.name, row)) is not row:
            if (other.forged, other.mask) != (row.forged, row.mask):
                raise UsageError(
                    f"{path}, lines {other.line} and {row.line}, give {row.name} different labels or masks."
                )
            repeats.append(row)
        splits[row.group].add(row.split or "no split")
    if repeats:
        count, line = len(repeats), repeats[0].line
        log.warning(
            "Rows of %s that repeat a file, which counts once: %d, such as line %d.", path, count, line
        )
    if leaks := [
        f"{group} ({', '.join(sorted(sides))})" for group, sides in splits.items() if len(sides) > 1
    ]:
        log.warning(
            "Groups of %s in more than one split, which flatters a model: %d, such as %s.",
            path,
            len(leaks),
            leaks[0],
        )


def _locate(folder: Path, cell: str) -> Path:
    """The table's accents are composed, and those of files from a Mac may not be."""
    written = os.path.expanduser(cell.replace("\\", "/"))
    decomposed = folder / unicodedata.normalize("NFD", written)
    return (
        decomposed
        if not os.path.exists(folder / written) and os.path.exists(decomposed)
        else folder / written
    )


def _given(cell: str) -> str:
    return "" if cell.lower() in _NOTHING else cell


def _split(name: str) -> str:
    return _SPLITS.get(name.lower(), name.lower())


def _is_forged(label: str, where: str) -> bool:
    word = label.lower()
    with suppress(ValueError):  # a column of numbers may be saved as 1.0 or 1,00
        word = f"{float(word.replace(',', '.')):g}"
    if word not in _AUTHENTIC + _FORGED:
        raise UsageError(f"{where}: the label {label!r} is unclear. Write real or 0, or else fake or 1.")
    return word in _FORGED
