"""A download as archives really unpack: nested, with doubled folders, and with files that have no use."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from input_pipeline.builders.plan import Plan
from input_pipeline.media.files import files_under
from input_pipeline.media.names import IMAGE_SUFFIXES, RAW_SUFFIXES
from input_pipeline.media.video import SUFFIXES

_DEPTH = 4  # of a root under the folder that the user names
_COUNTED = SUFFIXES | RAW_SUFFIXES | {".npz"}  # naming the label archives spares opening each for its kind


def find_roots(source: Path, markers: Sequence[str]) -> list[Path]:
    """The highest folders in which a marker matches. If `source` is a part of one, that one."""
    heads = {marker.partition("/")[0] for marker in markers}
    while source.name in heads and _is_root(source.parent, markers):
        source = source.parent
    level = [source]
    for _ in range(_DEPTH + 1):
        if roots := [folder for folder in level if _is_root(folder, markers)]:
            return roots
        level = [inner for folder in level for inner in subfolders(folder)]
    return []


def subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.glob("[!.]*/") if path.name != "__MACOSX")
    except PermissionError:  # a neighbour such as lost+found
        return []


def undoubled(folder: Path) -> Path:
    """`x/x` for `x`, if an archive was unpacked into a folder of its own name."""
    return undoubled(inner) if subfolders(folder) == [inner := folder / folder.name] else folder


def once(paths: Iterable[Path]) -> list[Path]:
    """Of files with one name, the highest: an archive may have been unpacked twice."""
    return sorted({path.name: path for path in sorted(paths, key=lambda path: -len(path.parts))}.values())


def by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """A folder's files by their names without the ending; none if there is no such folder."""
    return {path.stem: path for path in files_under(folder, suffixes)}


def account(plan: Plan, root: Path) -> tuple[str, ...]:
    """The plan's notes, and a count with its reason for every picture or video that it does not read."""
    entries = [entry for part in (*plan.splits.values(), *plan.left_out.values()) for entry in part]
    known = {path for entry in entries for path in entry.files}
    found = (path for folder in (root, *plan.beside) for path in files_under(folder, _COUNTED))
    strays = [path for path in found if path not in known and path.suffix != ".npz"]
    notes = [*plan.notes, *(reason.format(len(part)) for reason, part in plan.left_out.items() if part)]
    if strays:
        notes.append(
            "Pictures or videos left out as second copies, or for having no place in the set's tree: "
            f"{len(strays)}, such as {strays[0]}."
        )
    return tuple(notes)


def _is_root(folder: Path, markers: Sequence[str]) -> bool:
    try:
        for head, _, rest in (marker.partition("/") for marker in markers):
            for top in folder.glob(head):
                if not rest or any(any(each.glob(rest)) for each in (top, undoubled(top))):
                    return True
    except PermissionError:
        return False
    return not markers
