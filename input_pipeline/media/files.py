"""Finds the user's files in folders, and says why any is passed over."""

import errno
import logging
import os
import posixpath
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media import IMAGE_SUFFIXES, IS_RAW, IS_VIDEO, RAW_SUFFIXES, VIDEO_SUFFIXES

MEDIA_SUFFIXES = (
    IMAGE_SUFFIXES | VIDEO_SUFFIXES | RAW_SUFFIXES | {".exr", ".hdr", ".jxl", ".jxr", ".psd", ".raw"}
)
_IS_PHOTO = "is a photo, and this command takes videos."
_IS_HIDDEN = "is hidden, or in a hidden folder. Rename it, or give its own path."
_IS_UNDECODED = "is damaged, or in a format for which there is no decoder. Save it as PNG."
IS_OTHER = "is not a photo or video."
ARCHIVE_SUFFIXES = {".zip": "ZIP", ".pdf": "PDF"}
_SIGNATURES = {b"PK\3\4": "ZIP", b"PK\5\6": "ZIP", b"PK\7\x08": "ZIP", b"%PDF": "PDF"}
_IS_NO_CSV = "is not named as a CSV file."
# A colon starts the name of an NTFS stream, as in `Thumbs.db:encryptable`.
_LITTER = re.compile(r"\._|(\.ds_store|__macosx|(eh)?thumbs\.db|desktop\.ini)(:|$)", re.IGNORECASE)
_MOST_NAMED = 5  # The log names this many of a folder's unread files.


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """Returns one path, or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def sidecar_of(path: PathLike) -> Path | None:
    """Returns the file beside `x.jpg` that holds its Content Credentials: `x.jpg.c2pa` or `x.c2pa`."""
    stems = os.fspath(path), os.path.splitext(path)[0]
    names = [stem + suffix for stem in stems for suffix in (".c2pa", ".C2PA")]
    return next((Path(name) for name in names if os.path.isfile(name)), None)


def is_litter(name: str) -> bool:
    """Returns whether a file or folder of this name is one that a system leaves beside the user's."""
    return bool(_LITTER.match(name))


def archive_format(path: PathLike) -> str | None:
    """Returns `ZIP`, `PDF` or None, by a file's header, or by its ending if no decoder knows it."""
    from input_pipeline.media.images import kind_of  # `--help` must not wait for the decoders

    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # Reading it will report the fault.
        return None
    with open(path, "rb") as file:
        signed = _SIGNATURES.get(file.read(4))
    named = ARCHIVE_SUFFIXES.get(Path(path).suffix.lower())
    return signed or (named if named and kind_of(path) not in ("photo", "animation", "video") else None)


def _walk(folder: PathLike) -> Iterator[tuple[Path, str | None]]:
    """Yields every file except litter, in sorted order, and each unreadable folder with the reason."""
    trees = [Path(folder).resolve()]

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

    def below(parent: Path) -> Iterator[tuple[Path, str | None]]:
        errors = list[OSError]()
        _, folders, files = next(os.walk(parent, onerror=errors.append), (parent, [], []))
        yield from ((parent, f"cannot be opened: {e.strerror}.") for e in errors if e.errno != errno.ENOENT)
        kept = {name for name in sorted(folders) if not is_litter(name) and is_new(parent / name)}
        for name in sorted([*kept, *files], key=os.path.normcase):
            if name in kept:
                yield from below(parent / name)
            elif not is_litter(name):
                yield parent / name, None

    return below(Path(folder))


def _is_hidden(path: Path, folder: PathLike) -> bool:
    return any(part.startswith(".") for part in path.parts[len(Path(folder).parts) :])


def _select_files(folder: PathLike, suffixes: Collection[str]) -> Iterator[tuple[Path, str | None]]:
    """Yields each file with the reason for passing it over, or None. Unknown endings go by the header."""
    for_media = ".jpg" in suffixes or ".mp4" in suffixes
    for path, reason in _walk(folder):
        suffix = path.suffix.lower()
        if reason:
            yield path, reason
        elif _is_hidden(path, folder):
            if suffix in suffixes or (for_media and suffix in MEDIA_SUFFIXES):
                yield path, _IS_HIDDEN
        elif suffix in suffixes or (".zip" in suffixes and archive_format(path)):
            yield path, None
        elif for_media:
            yield path, why_not_read(path, suffixes)
        elif ".csv" in suffixes:
            yield path, _IS_NO_CSV


def why_not_read(path: Path, suffixes: Collection[str]) -> str | None:
    """Returns why a command that takes these endings passes over a file, or None if it reads it."""
    from input_pipeline.media.images import kind_of

    photos, videos = ".jpg" in suffixes, ".mp4" in suffixes
    if path.suffix.lower() in suffixes:
        return None
    if path.suffix.lower() == ".c2pa":  # FFmpeg might take the thumbnail inside it for a video
        return IS_OTHER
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
    return _IS_UNDECODED if path.suffix.lower() in MEDIA_SUFFIXES else IS_OTHER


def files_under(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Returns the files of a folder and its subfolders, sorted, and logs pictures that are left out.

    If `suffixes` are those of photos or videos, such files are found under any other ending too.
    """
    return _logging_unread(folder, _select_files(folder, suffixes))


def _logging_unread(folder: PathLike, selected: Iterable[tuple[Path, str | None]]) -> list[Path]:
    reasons = dict(selected)
    lines = [f"{path} {reason}" for path, reason in reasons.items() if reason not in (None, IS_OTHER)]
    if len(lines) > _MOST_NAMED + 1:
        lines[_MOST_NAMED:] = [f"{len(lines) - _MOST_NAMED} more photos or videos in {folder}."]
    for line in lines:
        logging.getLogger("magjax").warning("Left out: %s", line)
    return [path for path, reason in reasons.items() if not reason]


def images_in(folder: PathLike, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Returns `files_under` a folder. Raises `UsageError` if the folder is missing or has none."""
    return _logging_unread(folder, _select_some(folder, suffixes))


def _select_some(folder: PathLike, suffixes: Collection[str]) -> Iterator[tuple[Path, str | None]]:
    if not Path(folder).is_dir():
        raise UsageError(f"{folder} is not a folder.")
    examples: dict[str | None, Path] = {}
    for path, reason in _select_files(folder, suffixes):
        examples.setdefault(reason, path)
        yield path, reason
    if None not in examples:
        kind = "images or videos" if ".mp4" in suffixes else "images"
        if ".csv" in suffixes:
            kind = "CSV files"
        causes = "".join(f" {path} {reason}" for reason, path in examples.items() if reason != IS_OTHER)
        raise UsageError(f"{folder} holds no {kind}.{causes}")


class Inputs(NamedTuple):
    """The files that a command was given, with its folders expanded."""

    files: list[str]
    passed_over: dict[str, str]  # a folder's other files, each with the reason

    def notes(self) -> tuple[str, ...]:
        """Returns a sentence on the files that were passed over, preferring a picture as its example."""
        if not self.passed_over:
            return ()
        path, why = min(self.passed_over.items(), key=lambda each: each[1].endswith(IS_OTHER))
        return (f"Files passed over: {len(self.passed_over)}, such as {path}. {why}",)


def each_file(
    paths: Iterable[PathLike], suffixes: Collection[str], from_file: Iterable[str] = ()
) -> Iterator[tuple[str, str | None]]:
    """Expands folders, and yields each file as it was typed, with a sentence if it is passed over.

    The paths in `from_file` come from a list. One that is missing or an empty folder does not stop the rest.
    """
    for typed, given in (True, paths), (False, from_file):
        for path in (os.fspath(each) for each in given):
            if os.path.isdir(path):
                for file, reason in (_select_some if typed else _select_files)(path, suffixes):
                    yield os.path.join(path, file.relative_to(path)), reason and f"It {reason}"
            elif typed and not os.path.exists(path):
                raise UsageError(f"{path} does not exist.")
            else:
                yield path, None


def find_inputs(
    paths: Iterable[PathLike], suffixes: Collection[str] = IMAGE_SUFFIXES, from_file: Iterable[str] = ()
) -> Inputs:
    """Returns what `each_file` yields, with no file twice.

    ZIPs and PDFs are among a folder's files if `suffixes` has their endings.
    """
    files: dict[str, None] = {}  # an ordered set
    reasons: dict[str, str] = {}
    for file, reason in each_file(paths, suffixes, from_file):
        if reason:
            reasons[file] = reason
        else:
            files[file] = None
    named = [path for path in (*files, *reasons) if path.lower().endswith(".c2pa")]
    if named:  # credentials beside a file are read with it
        sidecars = {sidecar_of(path) for path in files.keys() - named}
        for path in (path for path in named if Path(path) in sidecars):
            files.pop(path, None)
            reasons.pop(path, None)
    return Inputs(list(files), {path: why for path, why in reasons.items() if path not in files})


def below_common_folder(files: Sequence[PurePath]) -> list[PurePosixPath]:
    """Returns absolute paths relative to their common folder, or to their drives if they share none."""
    paths = [PurePosixPath(re.sub(r"\W+", "_", file.drive).strip("_"), *file.parts[1:]) for file in files]
    common = posixpath.commonpath([path.parent for path in paths])
    return [path.relative_to(common) for path in paths]


def held_out(names: Iterable[str], share: float) -> set[str]:
    """Returns a fixed `share` of the names, chosen by hash so that order and machine do not matter.

    With two names or more and a share over 0, neither side is empty.
    """
    ranked = sorted(set(names), key=lambda name: (zlib.crc32(os.fsencode(name)), name))
    count = min(max(round(share * len(ranked)), 1), len(ranked) - 1) if share > 0 else 0
    return set(ranked[:count])
