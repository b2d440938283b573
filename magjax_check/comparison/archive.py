"""The user's own files that `--against` names, and their index.

The index is an SQLite file. It holds each file's path, size and times, and the packed SIFT points of its
pictures, but no pixels. Each file is one transaction, so a killed run loses one file's work.
"""

import functools
import hashlib
import json
import os
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from filelock import FileLock, Timeout

from forensics_base.errors import BadFile, UsageError, cause, is_full_disk
from forensics_base.locations import PathLike, cache_folder
from forensics_base.parallel import read_ahead
from forensics_base.progress import progress
from forensics_core.command import ATTACHMENTS
from forensics_core.reports.out_folder import log
from forensics_core.reports.pages import PathShortener
from input_pipeline.media.archives import Input, Unpacker
from input_pipeline.media.files import IS_OTHER, archive_format, find_inputs
from input_pipeline.media.images import is_photo, opened, remaining_orientation, shown_colours
from input_pipeline.media.pixels import at_most, resize, upright
from input_pipeline.media.video import SUFFIXES, Frame, Frames
from magjax_check.comparison.points import STORED, PointIndex, find_points, pack

INDEX_VERSION = 1  # It covers the tables, points and vocabulary. An index of another version is made again.
_SCHEMA = f"""
BEGIN;
CREATE TABLE files (file BLOB PRIMARY KEY, stamp TEXT, faults TEXT);
CREATE TABLE pictures (file BLOB, member TEXT, time REAL, points BLOB);
CREATE INDEX by_file ON pictures (file);
PRAGMA user_version = {INDEX_VERSION};
COMMIT;
"""
_READ_SIDE = 640
_FRAME_RATE = 4  # This many frames a second are looked at.
_LONGEST_GAP, _NEW_VIEW = 4, 14  # A key frame is taken after this many seconds, or this mean change.
_MOST_LOGGED = 20
_UNPACKING = threading.Lock()  # PDFium is not safe in threads.

_Row = tuple[str, float | None, bytes]  # a member, a time and the packed points


class Entry(NamedTuple):
    """One picture of an archive."""

    file: str  # as the user gave it
    member: str  # what follows the name of a ZIP or PDF, such as `/a.jpg`, or nothing
    time: float | None  # of a video's key frame

    @property
    def path(self) -> str:
        return self.file + self.member

    def is_named(self, name: str) -> bool:
        """Returns whether `name` is this file, however it is spelt."""
        with suppress(OSError):
            return name.endswith(self.member) and os.path.samefile(name.removesuffix(self.member), self.file)
        return False


class Archive:
    """Files and folders to search. `shorten` gives the name that a report shows for a path."""

    def __init__(self, paths: Sequence[PathLike], index_file: Path, shorten: Callable[[str], str]) -> None:
        self.paths, self.index_file, self.shorten = paths, index_file, shorten
        self.state = ""  # It changes when any file does.
        self.entries: list[Entry] = []
        self.unread: dict[str, str] = {}  # the reason, by path
        self._unpacked: dict[str, tuple[tempfile.TemporaryDirectory[str], list[Input]]] = {}

    @classmethod
    def in_cache(cls, paths: Sequence[PathLike]) -> list["Archive"]:
        """Returns an archive for each path, with its index in the user's cache. Raises `UsageError`."""
        archives = {}
        for path in paths:
            if not os.path.exists(path):
                raise UsageError(f"--against={path} does not exist.")
            name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:24]
            archives[name] = cls([path], cache_folder() / f"archives/{name}.sqlite", PathShortener(paths))
        return list(archives.values())

    def refresh(self) -> None:
        """Reads the new and changed files, and forgets those that are gone. Raises `UsageError`."""
        found = find_inputs(self.paths, SUFFIXES | {".zip", ".pdf"})
        real_folder = functools.cache(_real_folder)
        files = {}  # by their key in the index
        for file in found.files:
            folder, name = os.path.split(file)
            if real := real_folder(folder):
                files[os.fsencode(os.path.join(real, name))] = file
        stamps = {key: _stamp(file) for key, file in files.items()}
        state = hashlib.sha256(ascii((INDEX_VERSION, files, stamps)).encode()).hexdigest()
        if state == self.state:
            return
        self._unpacked.clear()
        self.unread = {
            path: why
            for path, why in found.passed_over.items()
            if not why.endswith(IS_OTHER) and real_folder(os.path.dirname(path))
        }
        try:
            self.index_file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _locked(self.index_file):
                try:
                    self._update(files, stamps)
                except sqlite3.DatabaseError as error:
                    if isinstance(error, sqlite3.OperationalError):  # The disk is at fault, not the file.
                        raise
                    log.info("The index %s is made again: %s.", self.index_file, error)
                    self.index_file.unlink()
                    self._update(files, stamps)
        except (OSError, sqlite3.Error) as error:
            raise UsageError(
                f"The index {self.index_file} cannot be written: {cause(error)}. Make room there, or set "
                "XDG_CACHE_HOME to a folder that you can write to."
            ) from error
        self.state = state
        for path, why in list(self.unread.items())[:_MOST_LOGGED]:
            log.warning("Not searched: %s: %s", path, why)
        if len(self.unread) > _MOST_LOGGED:
            log.warning("Not searched: %d more, which the report names.", len(self.unread) - _MOST_LOGGED)

    def _update(self, files: dict[bytes, str], stamps: dict[bytes, str]) -> None:
        """Brings the index file up to date, and loads it."""
        self.index_file.touch(0o600)
        with closing(sqlite3.connect(self.index_file)) as index:
            index.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;")
            if not index.execute("SELECT * FROM sqlite_master").fetchall():
                index.executescript(_SCHEMA)
            if index.execute("PRAGMA user_version").fetchone() != (INDEX_VERSION,):
                raise sqlite3.DatabaseError("it is of another release")
            known = dict(index.execute("SELECT file, stamp FROM files"))
            stale = [(key,) for key, stamp in known.items() if stamps.get(key) != stamp]
            with index:
                index.executemany("DELETE FROM files WHERE file = ?", stale)
                index.executemany("DELETE FROM pictures WHERE file = ?", stale)
            if new := [key for key in files if known.get(key) != stamps[key]]:
                self._add(index, {key: files[key] for key in new}, stamps)
            for key, faults in index.execute("SELECT file, faults FROM files WHERE faults != '{}'"):
                self.unread |= {files[key] + member: why for member, why in json.loads(faults).items()}
            rows = index.execute("SELECT * FROM pictures ORDER BY file, rowid").fetchall()
        self.entries = [Entry(files[key], member, time) for key, member, time, _ in rows]
        self.points = PointIndex([row[3] for row in rows])

    def _add(self, index: sqlite3.Connection, files: dict[bytes, str], stamps: dict[bytes, str]) -> None:
        stopped = threading.Event()  # Without it, Ctrl-C would wait for the end of a long video.
        with (
            closing(read_ahead(lambda file: _read_points(file, stopped), files.values())) as futures,
            ExitStack() as stack,
        ):
            stack.callback(stopped.set)
            for key, future in zip(files, progress(futures, len(files), "Indexing"), strict=True):
                rows, faults = future.result()
                # A file that gave nothing but a fault is tried again: the fault may be the disk's.
                stamp = stamps[key] if rows or not faults else "unread"
                with index:
                    index.execute("INSERT INTO files VALUES (?, ?, ?)", (key, stamp, json.dumps(faults)))
                    index.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?)", [(key, *r) for r in rows])

    def readable(self, entry: Entry) -> str:
        """Returns where an entry can be read: its file, or a member's temporary copy."""
        if not entry.member:
            return entry.file
        if entry.file not in self._unpacked:
            folder = tempfile.TemporaryDirectory(prefix="magjax-")
            self._unpacked[entry.file] = folder, _members(entry.file, folder.name)
        return {each.name: each.path for each in self._unpacked[entry.file][1]}[entry.path]


def _real_folder(folder: str) -> str | None:
    """Resolves a folder's links. Returns None if it holds the maps or other files of one of our reports."""
    real = Path(folder).resolve()
    ours = (each for each in (real, *real.parents) if each.name in ("maps", ATTACHMENTS, ".magjax"))
    return None if any((each.parent / ".magjax").is_dir() for each in ours) else str(real)


def _stamp(file: str) -> str:
    with suppress(OSError):  # The reader will say what is wrong.
        status = os.stat(file)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def _locked(index_file: Path) -> FileLock:
    """Returns the index's lock, and says so if another run has it."""
    lock = FileLock(f"{index_file}.lock")
    try:
        with lock.acquire(timeout=5):
            pass
    except Timeout:
        log.info("Waiting for another run, which is indexing the same archive.")
    return lock


def _members(file: str, folder: str) -> list[Input]:
    if not archive_format(file):
        return [Input(file, file, file)]
    with _UNPACKING:
        members, passed_over = Unpacker(Path(folder), SUFFIXES).unpack(file, asked_for=False)
    unread = {name: why for name, why in passed_over.items() if name != file and not why.endswith(IS_OTHER)}
    return members + [Input(name, file, file, why) for name, why in unread.items()]


def _read_points(file: str, stopped: threading.Event) -> tuple[list[_Row], dict[str, str]]:
    """Returns the points of each picture in a file, and why any member could not be read whole."""
    rows: list[_Row] = []
    faults = {}
    with tempfile.TemporaryDirectory(prefix="magjax-") as folder:
        for name, path, _, fault in _members(file, folder):
            member = name.removeprefix(file)
            try:
                if fault:
                    raise BadFile(fault)
                pictures = [(None, read_small(path, _READ_SIDE))] if is_photo(path) else _key_frames(path)
                for time, pixels in pictures:
                    if stopped.is_set():
                        return [], {}
                    rows.append((member, time, pack(find_points(pixels, *STORED))))
            except Exception as error:
                if is_full_disk(error):
                    raise
                why = str(error) if isinstance(error, BadFile) else f"{path} failed: {cause(error)}."
                faults[member] = why.replace(name if fault else path, "It")
    return rows, faults


def _key_frames(path: str) -> Iterator[Frame]:
    """Yields a frame whenever the view has changed. Raises `BadFile` at the end of a damaged video."""
    frames, last_time, last_view = Frames(path, _FRAME_RATE), -np.inf, np.zeros((24, 24, 3), np.uint8)
    for time, pixels in frames:
        view = resize(pixels, 24, 24)
        if time - last_time >= _LONGEST_GAP or cv2.absdiff(view, last_view).mean() > _NEW_VIEW:
            last_time, last_view = time, view
            yield time, pixels
    if frames.fault:
        raise BadFile(frames.fault)


def read_small(path: str, side: int) -> np.ndarray:
    """Returns a photo upright, at `side` pixels or more if it has them. A JPEG then decodes far faster."""
    with opened(path) as image:
        scale = side / max(image.size)
        image.draft(None, (max(int(image.width * scale), 1), max(int(image.height * scale), 1)))
        orientation = remaining_orientation(image)
        return upright(at_most(shown_colours(image)[0], 4 * side), orientation)
