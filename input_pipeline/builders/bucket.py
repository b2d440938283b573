"""Copies prepared sets to and from a bucket. Training reads at random, so it reads a local copy."""

import shutil
from pathlib import Path

from forensics_base.locations import Location

_LAST = "metadata.json"  # uploaded last, so that an interrupted upload does not look finished


def is_finished(remote: Location) -> bool:
    return bool((remote / _LAST).exists())


def finished(home: Location, pattern: str) -> list[Location]:
    """The newest first."""
    marks = sorted(home.glob(f"{pattern}/{_LAST}"), key=lambda mark: mark.stat().mtime, reverse=True)
    return [mark.parent for mark in marks]


def copy(source: Path | Location, target: Path | Location) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for file in sorted(source.iterdir(), key=lambda file: file.name == _LAST):
        with file.open("rb") as reader, (target / file.name).open("wb") as writer:
            shutil.copyfileobj(reader, writer, 8 << 20)
