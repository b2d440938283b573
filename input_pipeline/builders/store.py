"""Prepared sets on disk: `<data_dir>/<name>/<config>-<fingerprint>/<version>/`.

A finished folder is never rewritten. A changed download gets a new one beside it, so a run that is still
reading the old one is not disturbed.
"""

import contextlib
import json
import logging
import os
import shutil
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from input_pipeline.builders.plan import Plan
from input_pipeline.builders.quiet import quiet
from input_pipeline.errors import UsageError
from input_pipeline.files import PathLike

# Raise the first number only when `reading` could no longer open what an earlier release prepared.
VERSION = "1.0.0"
_STAGING = ".building-"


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
                split: Counts(*(tally.get(kind, 0) for kind in Counts._fields))
                for split, tally in splits.items()
            },
            {split: tuple(tally["skipped"]) for split, tally in splits.items()},
            {split: tuple(tally["names"]) for split, tally in splits.items()},
            metadata["source"],
            tuple(metadata["class_names"]),
            tuple(metadata["notes"]),
        )
    except (OSError, ValueError, KeyError) as error:
        raise damaged(folder) from error


def damaged(folder: Path) -> UsageError:
    return UsageError(f"{folder.parent} is damaged or cannot be read. Delete it and prepare the set again.")


def finished(home: Path, config: str = "") -> list[Path]:
    """The readable sets under `<data_dir>/<name>` whose config starts so, the last asked for first."""
    folders = home.glob(f"{config or '[!.]'}*/{VERSION.split('.')[0]}.*.*/")
    return sorted(folders, key=lambda folder: folder.stat().st_mtime_ns, reverse=True)


def data_folder(data_dir: PathLike | None) -> Path:
    # TFDS's own rule, which it does not export.
    folder = os.fspath(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    if "://" in folder:
        raise UsageError(f"The data directory must be a local or mounted folder, not {folder}.")
    return Path(folder).expanduser().resolve()


def ensure(home: Path, plan: Plan) -> Path:
    """The folder that holds `plan`'s records, built now if there is none."""
    folder = home / f"{plan.config}-{plan.fingerprint()}" / VERSION
    if not folder.is_dir():
        try:
            home.mkdir(parents=True, exist_ok=True)
            with _locked(home):
                if not folder.is_dir():
                    _build(home, plan, folder)
        except OSError as error:
            raise UsageError(f"{home.name} cannot be prepared in {home.parent}: {error}.") from error
    with contextlib.suppress(OSError):  # a shared directory may be read-only
        os.utime(folder, ns=(time.time_ns(),) * 2)
    return folder


def _locked(home: Path) -> contextlib.AbstractContextManager[object]:
    lock = FileLock(home / ".lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger("magjax").warning("Waiting for another process that is preparing %s.", home)
        return lock.acquire()


def _build(home: Path, plan: Plan, folder: Path) -> None:
    with quiet():
        from input_pipeline.builders.datasets import BUILDERS

    for leftover in home.glob(f"{_STAGING}*"):  # of killed builds, since we hold the lock
        shutil.rmtree(leftover, ignore_errors=True)
    staging = home / f"{_STAGING}{uuid.uuid4().hex}"
    try:
        builder = BUILDERS[home.name](plan=plan, config=folder.parent.name, data_dir=staging)
        builder.build()
        folder.parent.mkdir(exist_ok=True)
        os.rename(builder.data_dir, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
