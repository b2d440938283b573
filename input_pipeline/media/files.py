"""Finding the user's files."""

import logging
import os
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.names import IMAGE_SUFFIXES, RAW_SUFFIXES, VIDEO_SUFFIXES

_MEDIA_SUFFIXES = (
    IMAGE_SUFFIXES | VIDEO_SUFFIXES | RAW_SUFFIXES | {".exr", ".hdr", ".jxl", ".jxr", ".psd", ".raw"}
)
# Why a file is not read; each follows its name.
IS_RAW = "is a camera's raw file, which is not read. Export it as TIFF, PNG or JPEG."
IS_VIDEO = (
    "is a video, and this command takes photos. `qnetjax detect` takes videos, and `magjax-check` both."
)
_IS_PHOTO = "is a photo, and this command takes videos."
_IS_HIDDEN = "is hidden, or in a hidden folder. Rename it, or give its own path."
_IS_UNDECODED = "is damaged, or in a format for which there is no decoder. Save it as PNG."
_IS_OTHER = "is no photo or video that a decoder knows."
_IS_NO_CSV = "is not named as a CSV file."
_LITTER = ("._", ".ds_store", "__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini")
_MOST_NAMED = 5  # in the log, of one folder's files that are left out


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _walk(folder: PathLike) -> tuple[list[Path], dict[Path, str]]:
    """Every file but the litter of archives, sorted; and the folders that cannot be read, with the reason."""
    found, unread, trees = [], {}, [Path(folder).resolve()]

    def is_new(path: Path) -> bool:
        """A link is followed unless it is hidden, or leads into or above a tree that is read anyway."""
        if not path.is_symlink():
            return True
        target = path.resolve()
        if _is_hidden(path, folder) or any(
            target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees
        ):
            return False
        trees.append(target)
        return True

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            unread[Path(error.filename)] = f"cannot be opened: {error.strerror}."

    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        kept = (name for name in sorted(folders) if not name.lower().startswith(_LITTER))
        folders[:] = [name for name in kept if is_new(Path(parent, name))]
        found += [Path(parent, name) for name in names if not name.lower().startswith(_LITTER)]
    return sorted(found), unread


def _is_hidden(path: Path, folder: PathLike) -> bool:
    return any(part.startswith(".") for part in path.parts[len(Path(folder).parts) :])


def _sort_out(folder: PathLike, suffixes: Collection[str]) -> tuple[list[Path], dict[Path, str]]:
    """The files to read, and the others with the reason. Under another ending, the header decides."""
    paths, passed_over = _walk(folder)
    found, photos, videos = [], ".jpg" in suffixes, ".mp4" in suffixes
    for path in paths:
        suffix = path.suffix.lower()
        if _is_hidden(path, folder):
            if suffix in suffixes or ((photos or videos) and suffix in _MEDIA_SUFFIXES):
                passed_over[path] = _IS_HIDDEN
        elif suffix in suffixes:
            found.append(path)
        elif photos or videos:
            if reason := _why_not_read(path, photos, videos):
                passed_over[path] = reason
            else:
                found.append(path)
        elif ".csv" in suffixes:
            passed_over[path] = _IS_NO_CSV
    return found, passed_over


def _why_not_read(path: Path, photos: bool, videos: bool) -> str | None:
    from input_pipeline.media.kinds import kind_of  # here, so that `--help` needs no decoder

    if not photos and path.suffix.lower() in IMAGE_SUFFIXES:  # a video set may hold its frames by the million
        return _IS_PHOTO
    match kind_of(path):
        case "raw":
            return IS_RAW
        case "video":
            return None if videos else IS_VIDEO
        case "photo":
            return None if photos else _IS_PHOTO
        case "animation":
            return None
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return IS_VIDEO
    return _IS_UNDECODED if path.suffix.lower() in _MEDIA_SUFFIXES else _IS_OTHER


def files_under(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Files of a folder and its subfolders, sorted. Photos and videos that are left out are logged.

    Where `suffixes` are those of photos or videos, such files are found under any other ending too.
    """
    found, passed_over = _sort_out(folder, suffixes)
    _log_pictures(folder, passed_over)
    return found


def _log_pictures(folder: PathLike, passed_over: dict[Path, str]) -> None:
    lines = [f"{path} {reason}" for path, reason in passed_over.items() if reason != _IS_OTHER]
    if len(lines) > _MOST_NAMED + 1:
        lines[_MOST_NAMED:] = [f"{len(lines) - _MOST_NAMED} more photos or videos in {folder}."]
    for line in lines:
        logging.getLogger("magjax").warning("Left out: %s", line)


def images_in(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The images of a folder that must exist and hold some."""
    found, passed_over = _some_in(folder, suffixes)
    _log_pictures(folder, passed_over)
    return found


def _some_in(folder: PathLike, suffixes: Collection[str]) -> tuple[list[Path], dict[Path, str]]:
    if not Path(folder).is_dir():
        raise UsageError(f"{folder} is not a folder.")
    found, passed_over = _sort_out(folder, suffixes)
    if not found:
        kind = "CSV files" if ".csv" in suffixes else "images" + " or videos" * (".mp4" in suffixes)
        examples = {reason: path for path, reason in reversed(passed_over.items()) if reason != _IS_OTHER}
        causes = "".join(f" {path} {reason}" for reason, path in examples.items())
        raise UsageError(f"{folder} holds no {kind}.{causes}")
    return found, passed_over


class Inputs(NamedTuple):
    files: list[str]
    passed_over: dict[str, str]  # a folder's other files, each with the reason

    def notes(self) -> tuple[str, ...]:
        """For a table of figures, which travels without the log. The example is a picture if it can be."""
        if not self.passed_over:
            return ()
        path, why = min(self.passed_over.items(), key=lambda each: each[1].endswith(_IS_OTHER))
        return (f"Files passed over: {len(self.passed_over)}, such as {path}. {why}",)


def find_inputs(paths: Iterable[PathLike], suffixes: Collection[str] = IMAGE_SUFFIXES) -> Inputs:
    """Each file as typed, and each folder as typed joined with its files' places in it; none twice."""
    files, reasons = dict[str, None](), dict[str, str]()
    for path in (os.fspath(each) for each in paths):
        if os.path.isdir(path):
            found, passed_over = _some_in(path, suffixes)
            files |= {os.path.join(path, file.relative_to(path)): None for file in found}
            reasons |= {os.path.join(path, file.relative_to(path)): why for file, why in passed_over.items()}
        elif os.path.exists(path):
            files[path] = None
        else:
            raise UsageError(f"{path} does not exist.")
    return Inputs(list(files), {path: f"It {why}" for path, why in reasons.items() if path not in files})


def held_out(names: Iterable[str], share: float) -> set[str]:
    """A fixed `share` of the names, chosen by hash so that order and machine do not matter.

    With two names or more and a share over 0, neither side is empty.
    """
    ranked = sorted(set(names), key=lambda name: (zlib.crc32(os.fsencode(name)), name))
    count = min(max(round(share * len(ranked)), 1), len(ranked) - 1) if share > 0 else 0
    return set(ranked[:count])
