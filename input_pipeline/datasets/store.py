"""Keeps prepared sets on disk or in a bucket, in `<data_dir>/<name>/<config>-<fingerprint>/<version>/`.

A finished folder is never rewritten. A changed download gets a new one beside it, so a run that is still
reading the old one is not disturbed. Training reads at random, so a bucket's set is read from a local copy.
"""

import contextlib
import functools
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from forensics_base.errors import UsageError
from forensics_base.locations import Location, PathLike, cache_folder, is_remote, location

# Raise the first number only when `reading.py` could no longer open what an earlier release prepared.
VERSION = "1.0.0"
UNDECIDED = 127  # the level of a stored mask's pixels that are neither spliced nor untouched
PLUGIN_SPLITS = ("train", "validation", "test")  # the splits that a user's own data set may name
_METADATA = "metadata.json"  # It is uploaded last, so that an interrupted upload does not look finished.
_INCOMPLETE = "incomplete."  # TFDS's prefix for a folder that is being written
# A copy with copy-moves, or at another frame rate, is found only by a caller who asks for it.
_VARIANT = re.compile(r"^(?:copy_moves_|rate[0-9]+_)")


class NotPrepared(UsageError):
    """A data set was named without its download, and has no prepared copy."""


class Home(NamedTuple):
    """The folder `<data_dir>/<name>`. For a bucket, `local` is the folder of its local copies."""

    local: Path
    remote: Location | None

    def __str__(self) -> str:
        return str(self.remote or self.local)


def home_of(data_dir: PathLike | None, name: str) -> Home:
    """Returns where the data set or cache `name` is kept. The default `data_dir` is that of TFDS."""
    folder = location(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    if is_remote(folder):
        return Home(cache_folder() / "buckets" / str(folder).removeprefix("gs://") / name, folder / name)
    return Home(folder.resolve() / name, None)


class Counts(NamedTuple):
    """The numbers of forged and of authentic records in a split, which holds them in that order."""

    spliced: int
    authentic: int


@dataclass(frozen=True)
class Prepared:
    """A prepared copy of a data set, as its metadata describes it."""

    folder: Path
    counts: Mapping[str, Counts]  # by split
    skipped_by_split: Mapping[str, tuple[str, ...]]
    names_by_split: Mapping[str, tuple[str, ...]] = field(repr=False)  # in the order of the records
    source: str  # the download that it was built from
    class_names: tuple[str, ...]
    notes: tuple[str, ...]  # what was left out on purpose, or derived
    cautions: tuple[str, ...] = ()  # what a reader of figures on this set must be told

    @property
    def name(self) -> str:
        """The name of its data set."""
        return self.folder.parts[-3]

    @property
    def config(self) -> str:
        """The name of its TFDS config, without the fingerprint."""
        return self.folder.parent.name.split("-")[0]

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each file that could not be used, with its name and the reason."""
        return tuple(sentence for sentences in self.skipped_by_split.values() for sentence in sentences)


def describe(folder: Path) -> Prepared:
    """Reads the metadata of a finished folder."""
    try:
        metadata = json.loads((folder / _METADATA).read_bytes())
        splits = metadata["splits"].items()
        return Prepared(
            folder,
            {split: Counts(each.get("spliced", 0), each.get("authentic", 0)) for split, each in splits},
            {split: tuple(each["skipped"]) for split, each in splits},
            {split: tuple(each["names"]) for split, each in splits},
            metadata["source"],
            tuple(metadata["class_names"]),
            tuple(metadata["notes"]),
        )
    except (OSError, ValueError, KeyError) as error:
        raise damaged(folder) from error


def damaged(folder: Path) -> UsageError:
    """Returns the error for a prepared copy that has lost a file."""
    return UsageError(f"{folder.parent} is damaged or cannot be read. Delete it and prepare the set again.")


def latest(home: Home, prefix: str = "") -> Prepared | None:
    """Returns the copy last asked for, or a bucket's newest, among those whose config has this prefix."""
    pattern = f"{prefix or '[!.]'}*/[0-9]*.*.*"
    if home.remote:
        marks = sorted(home.remote.glob(f"{pattern}/{_METADATA}"), key=lambda mark: -mark.stat().mtime)
        found = [mark.parent for mark in marks]
    else:
        found = sorted(home.local.glob(f"{pattern}/"), key=lambda folder: -folder.stat().st_mtime_ns)
    found = [folder for folder in found if _VARIANT.findall(folder.parent.name) == _VARIANT.findall(prefix)]
    if not found:
        return None
    readable = [folder for folder in found if folder.name.split(".")[0] == VERSION.split(".")[0]]
    if not readable:
        raise UsageError(f"{found[0]} has a newer format than this release reads, {VERSION}. Upgrade magjax.")
    prepared = describe(_obtain(home, Path(*readable[0].parts[-2:]), None) if home.remote else readable[0])
    if len(readable) > 1:
        warn_once(
            f"{home} holds {len(readable)} prepared copies. Using the latest, {prepared.folder.parent.name}, "
            f"made from {prepared.source}; name the download to choose another."
        )
    return prepared


def ensure(home: Home, config: str, write: Callable[[], None]) -> Prepared:
    """Returns the copy of this config, and marks it as the latest. If there is none, `write` makes it."""
    folder = _obtain(home, Path(config, VERSION), write)
    with contextlib.suppress(OSError):  # A shared directory may be read-only.
        os.utime(folder, ns=(time.time_ns(),) * 2)
    return describe(folder)


def _obtain(home: Home, place: Path, write: Callable[[], None] | None) -> Path:
    folder = home.local / place
    remote = home.remote / place if home.remote else None
    try:
        uploaded = remote and (remote / _METADATA).exists()
        if not folder.is_dir():
            with _locked(home.local):
                if folder.is_dir():
                    pass  # Another process made it while this one waited.
                elif write and not uploaded:
                    write()
                else:
                    partial = folder.with_name(_INCOMPLETE + folder.name)
                    _copy(remote, partial)
                    partial.rename(folder)
        if remote and not uploaded:
            _copy(folder, remote)
    except OSError as error:
        raise UsageError(f"{home} cannot be prepared: {error}.") from error
    return folder


@contextlib.contextmanager
def _locked(home: Path) -> Iterator[None]:
    """Lets one process at a time write in `home`, and removes what killed ones left there."""
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger("magjax").warning("Waiting for another process that is preparing %s.", home)
        held = lock.acquire()
    with held:
        for leftover in list(home.glob(f"*/{_INCOMPLETE}*")):
            shutil.rmtree(leftover, ignore_errors=True)
        yield


def _copy(source: Location, target: Location) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for file in sorted(source.iterdir(), key=lambda file: file.name == _METADATA):
        with file.open("rb") as reader, (target / file.name).open("wb") as writer:
            shutil.copyfileobj(reader, writer, 8 << 20)


@functools.cache
def warn_once(message: str) -> None:
    """Logs a warning, unless this process has logged it before."""
    logging.getLogger("magjax").warning(message)
