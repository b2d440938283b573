"""Prepared sets on disk: `<data_dir>/<name>/<config>-<fingerprint>/<version>/`.

A finished folder is never rewritten. A changed download gets a new one beside it, so a run that is still
reading the old one is not disturbed.
"""

import contextlib
import json
import logging
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from forensics_base.errors import UsageError
from forensics_base.locations import Location
from input_pipeline.builders import bucket
from input_pipeline.homes import Home

# Raise the first number only when `reading` could no longer open what an earlier release prepared.
VERSION = "1.0.0"
COPY_MOVES = "copy_moves_"  # starts the config of a set that was prepared with them
AT_RATE = "rate{}_"  # likewise, for tracks at another frame rate than the usual one
_STAGING = ".building-"

Write = Callable[[Path, Path], Path]  # given a staging folder and the final one, returns where it wrote


class Counts(NamedTuple):
    spliced: int
    authentic: int


@dataclass(frozen=True)
class Prepared:
    folder: Path
    counts: Mapping[str, Counts]  # by split
    skipped_by_split: Mapping[str, tuple[str, ...]]
    names_by_split: Mapping[str, tuple[str, ...]] = field(repr=False)  # in the order of the records
    source: str  # the download that it was built from
    class_names: tuple[str, ...]
    notes: tuple[str, ...]  # what was left out on purpose, or derived

    @property
    def config(self) -> str:
        return self.folder.parent.name.split("-")[0]

    @property
    def skipped(self) -> tuple[str, ...]:
        """A sentence for each image that could not be used, naming the files and the reason."""
        return tuple(sentence for sentences in self.skipped_by_split.values() for sentence in sentences)


def describe(folder: Path) -> Prepared:
    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
        splits = metadata["splits"]
        return Prepared(
            folder,
            {
                split: Counts(*(each.get(kind, 0) for kind in Counts._fields))
                for split, each in splits.items()
            },
            {split: tuple(each["skipped"]) for split, each in splits.items()},
            {split: tuple(each["names"]) for split, each in splits.items()},
            metadata["source"],
            tuple(metadata["class_names"]),
            tuple(metadata["notes"]),
        )
    except (OSError, ValueError, KeyError) as error:
        raise damaged(folder) from error


def damaged(folder: Path) -> UsageError:
    return UsageError(f"{folder.parent} is damaged or cannot be read. Delete it and prepare the set again.")


def finished(home: Home, config: str = "") -> list[Path]:
    """The readable sets whose config starts so, the last asked for first. Of a bucket's, the newest."""
    pattern = f"{config or '[!.]'}*/[0-9]*.*.*"
    if home.remote:
        found = bucket.finished(home.remote, pattern)
    else:
        found = sorted(
            home.local.glob(f"{pattern}/"), key=lambda folder: folder.stat().st_mtime_ns, reverse=True
        )
    found = [f for f in found if _variant(f.parent.name) == _variant(config)]
    readable = [folder for folder in found if folder.name.split(".")[0] == VERSION.split(".")[0]]
    if found and not readable:
        raise UsageError(f"{found[0]} has a newer format than this release reads, {VERSION}. Upgrade magjax.")
    return [_obtain(home, Path(*f.parts[-2:]), None) for f in readable[:1]] if home.remote else readable


def _variant(config: str) -> list[str]:
    """A copy with copy-moves, or at another frame rate, is found only by who asks for it."""
    return re.findall(rf"^(?:{COPY_MOVES}|{AT_RATE.format('[0-9]+')})", config)


def ensure(home: Home, config: str, write: Write) -> Path:
    """The folder that holds the records of `config`, written now if there is none."""
    folder = _obtain(home, Path(config, VERSION), write)
    with contextlib.suppress(OSError):  # a shared directory may be read-only
        os.utime(folder, ns=(time.time_ns(),) * 2)
    return folder


def _obtain(home: Home, place: Path, write: Write | None) -> Path:
    folder, remote = home.local / place, home.remote and home.remote / place
    try:
        uploaded = remote and bucket.is_finished(remote)
        if not folder.is_dir():
            home.local.mkdir(parents=True, exist_ok=True)
            with _locked(home.local):
                if not folder.is_dir():
                    _fill(home.local, folder, remote if uploaded else write)
        if remote and not uploaded:
            bucket.copy(folder, remote)
    except OSError as error:
        raise UsageError(f"{home} cannot be prepared: {error}.") from error
    return folder


def _locked(home: Path) -> contextlib.AbstractContextManager[object]:
    lock = FileLock(home / ".lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger("magjax").warning("Waiting for another process that is preparing %s.", home)
        return lock.acquire()


def _fill(home: Path, folder: Path, source: Write | Location) -> None:
    """By building, or from a bucket."""
    for leftover in home.glob(f"{_STAGING}*"):  # of killed builds, since we hold the lock
        shutil.rmtree(leftover, ignore_errors=True)
    made = staging = home / f"{_STAGING}{uuid.uuid4().hex}"
    try:
        if callable(source):
            made = source(staging, folder)
        else:
            bucket.copy(source, staging)
        folder.parent.mkdir(exist_ok=True)
        os.rename(made, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
