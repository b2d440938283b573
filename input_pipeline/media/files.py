"""Finding the user's files."""

import logging
import os
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UsageError

PathLike = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def files_under(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files of a folder and its subfolders, sorted, without the hidden ones that archives bring along."""
    found, trees = [], [Path(folder).resolve()]

    def is_new(path: Path) -> bool:
        """A link is followed unless it leads into or above a tree that is read anyway."""
        if not path.is_symlink():
            return True
        target = path.resolve()
        if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
            return False
        trees.append(target)
        return True

    def warn(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            logging.getLogger("magjax").warning("%s is left out: %s.", error.filename, error.strerror)

    for parent, folders, names in os.walk(folder, onerror=warn, followlinks=True):
        shown = (name for name in sorted(folders) if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in shown if is_new(Path(parent, name))]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


def images_in(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The images of a folder that must exist and hold some."""
    if not Path(folder).is_dir():
        raise UsageError(f"{folder} is not a folder.")
    found = files_under(folder, suffixes)
    if not found:
        kind = "CSV files" if ".csv" in suffixes else "images" + " or videos" * (".mp4" in suffixes)
        raise UsageError(f"{folder} holds no {kind}.")
    return found


def expand(paths: Iterable[PathLike], suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[str]:
    """Each file as typed, and each folder as typed joined with its images' places in it; none twice."""
    found = []
    for path in (os.fspath(each) for each in paths):
        if os.path.isdir(path):
            found += [os.path.join(path, image.relative_to(path)) for image in images_in(path, suffixes)]
        elif os.path.exists(path):
            found.append(path)
        else:
            raise UsageError(f"{path} does not exist.")
    return list(dict.fromkeys(found))


class Inputs(NamedTuple):
    files: list[str]
    passed_over: dict[str, str]  # a folder's other files, each with the reason


def find_inputs(paths: Iterable[PathLike], suffixes: Collection[str] = IMAGE_SUFFIXES) -> Inputs:
    return Inputs(expand(paths, suffixes), {})


def held_out(names: Iterable[str], share: float) -> set[str]:
    """A fixed `share` of the names, chosen by hash so that order and machine do not matter.

    With two names or more and a share over 0, neither side is empty.
    """
    ranked = sorted(set(names), key=lambda name: (zlib.crc32(os.fsencode(name)), name))
    count = min(max(round(share * len(ranked)), 1), len(ranked) - 1) if share > 0 else 0
    return set(ranked[:count])
