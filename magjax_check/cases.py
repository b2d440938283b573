"""The cases of `magjax-check --serve`: the files that were dropped, their findings, and how both are stored.

    case.json         the format's version, the case's token and name, and how many files it has had
    files/7.json      the name and the role of the seventh file
    uploads/          the files themselves
    findings/7/STAGE  `found.json`, and the pictures that go with it
    originals.sqlite  the index of the originals
    scratch/          whatever is being received or worked on

The first three are the stored format. The rest is made again if the release, the flags or a model differ.
A file belongs to its case only while its record exists, so the next start can tidy up after a killed server.
"""

import datetime
import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from forensics_base.errors import UsageError, cause
from forensics_base.locations import write_json
from forensics_core.command import Result
from forensics_core.migrations import read_versioned
from forensics_core.reports.out_folder import log

CASE_VERSION = 1
CHECKS, COMPARISON = STAGES = "checks", "comparison"  # After a new original, only the second is redone.
FILE, ORIGINAL, CREDENTIALS, PASSED_OVER = "file", "original", "credentials", "passed over"
_CASE_KEYS = "token", "name", "opened", "added"
_UPLOAD_KEYS = "number", "name", "role", "stored", "fault", "source"
_LONGEST_TITLE = 200


class CaseDeleted(Exception):
    """Something was to be stored in a case that no longer exists."""


@dataclass(eq=False)
class Upload:
    """One file of a case, or one member of a ZIP or a PDF that was dropped."""

    number: int
    name: str  # This is what the user calls it, with its folders.
    role: str
    stored: str  # This is its name in `uploads`.
    fault: str | None = None  # This says why a member was not taken, in which case nothing is stored.
    source: int | None = None  # This is the number of the ZIP or PDF that it came in.

    found: dict[str, Result] = field(default_factory=dict, init=False)  # by stage
    turn: int = field(default=0, init=False)  # It goes up when work in progress is no longer wanted.

    def is_signed_by(self, credentials: "Upload") -> bool:
        """Returns whether that upload is its `x.c2pa` or `x.jpg.c2pa`."""
        stems = self.stored, os.path.splitext(self.stored)[0]
        return self.role == FILE and credentials.stored[: -len(".c2pa")] in stems


class Case:
    """Holds the files of one case. Whoever reads or changes them takes `lock`.

    Nothing is written until it has a file or a name. With `has_archive`, each file is compared even if no
    original was dropped.
    """

    def __init__(self, folder: Path, has_archive: bool) -> None:
        self.folder, self._has_archive = folder, has_archive
        self.token, self.name = secrets.token_urlsafe(16), ""
        self.opened = datetime.datetime.now().isoformat(timespec="seconds")
        self.uploads: dict[int, Upload] = {}
        self.lock = threading.RLock()
        self.edition = time.time_ns() // 1000  # It goes up with each change, also over a restart.
        self.checking: Upload | None = None
        self.indexed: dict[int, str | None] = {}  # It has each indexed original's fault, or None.
        self.newest_original = 0
        self.deleted = False
        self._added = 0
        self._taken: set[str] = set()

    @classmethod
    def open(cls, folder: Path, has_archive: bool, settings: Mapping[str, str]) -> Self:
        """Reads a stored case, with its findings that were made under these `settings` of each stage."""
        case, record = cls(folder, has_archive), read_versioned(folder / "case.json", CASE_VERSION)
        case.token, case.name, case.opened, case._added = map(record.__getitem__, _CASE_KEYS)
        stored = [Upload(**json.loads(path.read_bytes())) for path in folder.glob("files/[0-9]*.json")]
        numbers = {upload.number for upload in stored}
        for upload in sorted(stored, key=lambda upload: upload.number):
            if upload.source not in numbers:  # A ZIP that is still there is unpacked again.
                case._enter(upload)
        for upload, stage in itertools.product(case.uploads.values(), STAGES):
            with suppress(OSError, ValueError):
                found = json.loads((case.findings(upload, stage) / "found.json").read_bytes())
                if found.get("settings") == settings[stage]:
                    upload.found[stage] = found
        case._tidy()
        case.indexed = {0: None}  # No original has this number, so the index will be brought up to date.
        return case

    def _tidy(self) -> None:
        """Deletes what belongs to no file, such as the rest of one that was being removed or received."""
        wanted = set()
        for upload in self.uploads.values():
            findings = [self.findings(upload, stage) for stage in upload.found]
            wanted |= {self._record(upload), self.path(upload), *findings}
        for pattern in "files/*", "uploads/*", "findings/*/*", "scratch":
            for path in set(self.folder.glob(pattern)) - wanted:
                _delete(path)

    def path(self, upload: Upload) -> Path:
        """Returns where the file itself is."""
        return self.folder / "uploads" / upload.stored

    def findings(self, upload: Upload, stage: str) -> Path:
        """Returns the folder of what a stage found in a file."""
        return self.folder / f"findings/{upload.number}/{stage}"

    def outputs(self, *uploads: Upload) -> dict[str, Path]:
        """Returns these files' maps and attachments, by their names in a download."""
        folders = [self.findings(upload, stage) for upload in uploads for stage in upload.found]
        return {path.relative_to(each).as_posix(): path for each in folders for path in each.glob("*/*")}

    def _record(self, upload: Upload) -> Path:
        return self.folder / f"files/{upload.number}.json"

    def scratch(self) -> Path:
        """Returns a new path on the case's own disk, which the caller deletes."""
        with self.lock:
            self._save()
            return self.folder / "scratch" / secrets.token_hex(8)

    def _save(self) -> None:
        if self.deleted:
            raise CaseDeleted
        self.folder.mkdir(0o700, exist_ok=True)
        values = dict(zip(_CASE_KEYS, (self.token, self.name, self.opened, self._added), strict=True))
        write_json(self.folder / "case.json", {"version": CASE_VERSION, **values})
        for name in "files", "uploads", "scratch":
            (self.folder / name).mkdir(exist_ok=True)

    def with_role(self, role: str) -> list[Upload]:
        """Returns the uploads of one role, the oldest first."""
        return [upload for upload in self.uploads.values() if upload.role == role]

    def originals(self) -> list[Upload]:
        """Returns the originals that are stored."""
        return [upload for upload in self.with_role(ORIGINAL) if not upload.fault]

    def add(self, name: str, role: str, received: Path | None, **member: Any) -> Upload:
        """Moves a file in, under a name of its own. A `member` has a `source`, and may have a `fault`."""
        with self.lock:
            names = _names(name, role if received else PASSED_OVER)
            name, stored = next(each for each in names if each[1].casefold() not in self._taken)
            if received and role == FILE and stored.lower().endswith(".c2pa"):
                role = CREDENTIALS
            self._added += 1
            self._save()
            upload = Upload(self._added, name, role, stored, **member)
            if received:
                received.replace(self.path(upload))
            try:
                write_json(self._record(upload), {key: getattr(upload, key) for key in _UPLOAD_KEYS})
            except OSError:
                _delete(self.path(upload))
                raise
            self._enter(upload)
            self._recheck_signed(upload)
            return upload

    def _enter(self, upload: Upload) -> None:
        self.uploads[upload.number] = upload
        self._taken.add(upload.stored.casefold())
        if upload.role == ORIGINAL and not upload.fault:
            self.newest_original = upload.number
        self.edition += 1

    def remove(self, number: int) -> None:
        """Deletes a file and all that was made from it. If it is being checked, that work is dropped."""
        with self.lock:
            if not (upload := self.uploads.get(number)):
                return
            self._record(upload).unlink(missing_ok=True)
            del self.uploads[number]
            if upload is not self.checking:  # Otherwise the check could read a new file of that name.
                self._taken.discard(upload.stored.casefold())
            upload.turn += 1
            _delete(self.path(upload))
            _delete(self.findings(upload, CHECKS).parent)
            self._recheck_signed(upload)
            if upload.role == ORIGINAL:
                self.newest_original = max((each.number for each in self.originals()), default=0)
                for each in self.with_role(FILE):
                    shows_it = number in each.found.get(COMPARISON, {}).get("shows", ())
                    if shows_it or not self.compares:
                        self._forget(each, COMPARISON)
            self.edition += 1

    def let_go(self, upload: Upload) -> None:
        """Ends the work on a file. If it was removed meanwhile, Windows can delete it only now."""
        with self.lock:
            if upload.number not in self.uploads:
                self._taken.discard(upload.stored.casefold())
                _delete(self.path(upload))
            self.checking = None
            self.edition += 1

    def _recheck_signed(self, credentials: Upload) -> None:
        for upload in self.uploads.values() if credentials.role == CREDENTIALS else ():
            if upload.is_signed_by(credentials):
                upload.turn += 1
                self._forget(upload, CHECKS)

    def _forget(self, upload: Upload, stage: str) -> None:
        upload.found.pop(stage, None)
        _delete(self.findings(upload, stage))

    def keep(self, upload: Upload, stage: str, found: Result, draft: Path | None) -> None:
        """Stores what a stage found, with its `draft` of pictures. With no draft it stays in memory only."""
        with self.lock:
            self._forget(upload, stage)
            if draft:
                write_json(draft / "found.json", found)
                self.findings(upload, stage).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.findings(upload, stage))
            upload.found[stage] = found

    def rename(self, name: str) -> None:
        """Gives the case a name."""
        with self.lock:
            self.name = " ".join(name.split())[:_LONGEST_TITLE]
            self._save()
            self.edition += 1

    def delete(self) -> None:
        """Deletes the case and all its files."""
        with self.lock:
            self.deleted = True
            for upload in self.uploads.values():
                upload.turn += 1
            self.uploads.clear()
            _delete(self.folder)

    @property
    def title(self) -> str:
        """Its name or, until it has one, that of its first file or folder."""
        return self.name or next((upload.name.split("/")[0] for upload in self.uploads.values()), "")

    @property
    def compares(self) -> bool:
        """Whether there is anything to compare its files with."""
        return self._has_archive or bool(self.newest_original)

    def next_stage(self, upload: Upload) -> str | None:
        """Returns the stage that a file still needs, if any."""
        if upload.role != FILE or upload.fault:
            return None
        if CHECKS not in upload.found:
            return CHECKS
        compared_up_to = upload.found.get(COMPARISON, {}).get("newest_original", -1)
        is_due = self.compares and upload.found[CHECKS]["card"] and compared_up_to < self.newest_original
        return COMPARISON if is_due else None

    def status(self) -> Result:
        """Returns what the page shows of the case and of each file."""
        with self.lock:
            files = [self._state(upload) for upload in self.uploads.values()]
            return {"edition": self.edition, "name": self.name, "title": self.title, "files": files}

    def _state(self, upload: Upload) -> Result:
        """Describes a file, whose state is `waiting`, `checking`, `done`, `failed` or `passed over`."""
        stages = [upload.found[stage] for stage in STAGES if stage in upload.found]
        error = next(filter(None, [upload.fault, *(found["result"]["error"] for found in stages)]), None)
        waiting = bool(self.next_stage(upload))
        if upload.role == ORIGINAL and not upload.fault:
            waiting, error = upload.number not in self.indexed, self.indexed.get(upload.number)
        if upload.role == CREDENTIALS and not any(each.is_signed_by(upload) for each in self.with_role(FILE)):
            error = f"{upload.name} holds Content Credentials. Drop the picture of the same name too."
        state = "failed" if error else "done"
        if waiting:
            state = "checking" if upload is self.checking else "waiting"
        has_card = bool(upload.found.get(CHECKS, {}).get("card"))
        return {
            "number": upload.number,
            "name": upload.name,
            "role": upload.role,
            "state": PASSED_OVER if upload.role == PASSED_OVER else state,
            "error": error,
            "card": "-".join(found["digest"] for found in stages) if has_card else None,
        }


def _names(name: str, role: str) -> Iterator[tuple[str, str]]:
    """Yields a name to show and one to store under, and then both with a number, as in `a (2).jpg`.

    The stored name is no path. It starts with a hash of the folder, so `x.c2pa` stays beside its `x.jpg`.
    """
    parts = [part for part in re.split(r"[/\\]", name) if part.strip(". ")]
    *folders, last = [
        re.sub(r"[\x00-\x1f\u202a-\u202e\u2066-\u2069]", "_", part) for part in parts or ["file"]
    ]
    stem, suffix = os.path.splitext(last.rstrip(". "))
    folder = hashlib.sha256(ascii([role, folders]).encode()).hexdigest()[:10]
    short = stem.encode(errors="replace")[:150].decode(errors="ignore")
    for number in itertools.chain([""], (f" ({number})" for number in itertools.count(2))):
        stored = re.sub(r'[<>:"|?*]', "_", f"{folder}-{short}{number}{suffix[:12]}")
        yield "/".join([*folders, f"{stem}{number}{suffix}"]), stored


def _delete(path: Path) -> None:
    """Deletes a file or a folder, as far as it can be deleted."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


class Cases:
    """The cases in a folder. `changed` is set whenever one of them may need work."""

    def __init__(self, folder: Path, has_archive: bool, settings: Mapping[str, str]) -> None:
        """Opens the stored cases. One that cannot be read is left as it is, and named in `unread`."""
        self._folder, self._has_archive = folder, has_archive
        self.by_token: dict[str, Case] = {}
        self.unread: list[str] = []
        self.changed = threading.Event()
        for record in sorted(folder.glob("*/case.json")):
            try:
                case = Case.open(record.parent, has_archive, settings)
                if case.token in self.by_token:  # The user has copied a case's folder.
                    case.token = secrets.token_urlsafe(16)
                self.by_token[case.token] = case
                if not case.title:  # All its files were removed.
                    self.delete(case)
            except (UsageError, OSError, ValueError, KeyError, TypeError) as error:
                why = str(error) if isinstance(error, UsageError) else f"It is damaged: {cause(error)}."
                self.unread.append(f"The case in {record.parent} was not opened. {why}")
                log.warning("%s", self.unread[-1])

    def new(self) -> Case:
        """Returns an empty case. Its folder is not named by its token, which other accounts must not see."""
        case = Case(self._folder / f"{datetime.date.today()}-{secrets.token_hex(6)}", self._has_archive)
        self.by_token[case.token] = case
        return case

    def delete(self, case: Case) -> None:
        """Deletes a case for good."""
        self.by_token.pop(case.token, None)
        case.delete()

    def listed(self) -> list[Result]:
        """Returns what the first page says of each case that has a file or a name, the newest first."""
        rows = []
        for case in list(self.by_token.values()):
            with case.lock:
                row = {"token": case.token, "title": case.title, "opened": case.opened}
                rows += [row | {"count": len(case.uploads)}] if case.title else []
        return sorted(rows, key=lambda row: row["opened"], reverse=True)
