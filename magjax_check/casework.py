"""Checks the files of a case one at a time, and puts their findings together as cards and reports.

Each file's findings are stored apart from all others'. So adding one costs that file only, and removing one
leaves nothing of it behind.
"""

import copy
import dataclasses
import datetime
import hashlib
import importlib.metadata
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from forensics_base.errors import BadFile, cause
from forensics_core.checking import Check, Finding
from forensics_core.command import ATTACHMENTS, Job, Outcome, Result
from forensics_core.reports.media import Media
from forensics_core.reports.out_folder import JOURNAL_VERSION, RESULTS_VERSION
from forensics_core.reports.pages import PathShortener, PictureFile, environment, render
from forensics_core.runner import is_crowd, room_in_page
from input_pipeline.media.archives import Unpacker
from input_pipeline.media.files import archive_format, sidecar_of
from magjax_check.cases import CHECKS, COMPARISON, FILE, ORIGINAL, PASSED_OVER, Case, CaseDeleted, Upload
from magjax_check.checks import CheckAll, is_incomplete
from magjax_check.comparison import ComparisonCheck
from magjax_check.comparison.archive import Archive

_MOST_TRIES = 3  # A file is given up once the process has died this often while checking it.


class _Unwanted(BaseException):
    """The file that is being checked was removed. No check may take this for its own fault."""


class CheckUploads(CheckAll):
    """Does what `magjax-check` does, for one stage of one file."""

    def run_check(self, check: Check, media: Media, job: Job) -> Finding:
        job.on_frame()  # This stops the checks of a photo that was removed, as it does a video's.
        return super().run_check(check, media, job)

    def show(self, media: Media) -> Result:
        """A comparison needs no copy of the file, since the first stage has made one."""
        return {} if COMPARISON in self.active else super().show(media)


class Casework:
    """Does the work of `command` on cases. Only one thread may call `step`."""

    def __init__(self, command: CheckUploads, with_originals: bool) -> None:
        """Loads the models, and indexes `--against`. Raises `UsageError`."""
        self._command, self.with_originals = command, with_originals
        self._comparisons: WeakKeyDictionary[Case, tuple[Archive, ComparisonCheck]] = WeakKeyDictionary()
        command.load()
        self._for_checks = self._with({k: check for k, check in command.active.items() if k != COMPARISON})
        self._for_originals = self._with(command.active | {COMPARISON: ComparisonCheck(command.archives)})
        for name in self._for_originals.active:
            self._for_originals.prepare(name)
        self._shorten = str if with_originals else PathShortener(p for a in command.archives for p in a.paths)
        flags = {key: value for key, value in dataclasses.asdict(command).items() if key != "against"}
        common = importlib.metadata.version("magjax"), JOURNAL_VERSION, with_originals
        self.settings = {
            CHECKS: _digest([common, flags, self._for_checks.fingerprint()]),
            COMPARISON: _digest([common, [archive.state for archive in command.archives]]),
        }

    def _with(self, checks: dict[str, Check]) -> CheckUploads:
        """Returns the command with other checks. No model is loaded again."""
        command = copy.copy(self._command)
        command.active = checks
        return command

    def step(self, case: Case) -> bool:
        """Does the next piece of a case's work. Returns whether there was any."""
        with case.lock:
            originals = case.originals()
            due = [(each, stage) for each in case.uploads.values() if (stage := case.next_stage(each))]
            new = (each for each in originals if each.number not in case.indexed and not each.found)
            packed = next((each for each in new if archive_format(case.path(each))), None)
        if case.deleted:
            return False
        with suppress(CaseDeleted, _Unwanted):
            if packed:
                self._work_on(case, [], packed, CHECKS)
            elif case.indexed.keys() != {each.number for each in originals}:
                self._index(case, originals)
            elif due:  # A file with no findings goes before one that is only redone for a new original.
                self._work_on(case, originals, *min(due, key=lambda each: each[1] in each[0].found))
            else:
                return False
        if case.deleted:  # The work may have made its folder again.
            case.delete()
        return True

    def _comparison(self, case: Case) -> tuple[Archive, ComparisonCheck]:
        if case not in self._comparisons:
            archive = Archive([], case.folder / "originals.sqlite", str)
            self._comparisons[case] = archive, ComparisonCheck(self._command.archives)
        return self._comparisons[case]

    def _index(self, case: Case, originals: list[Upload]) -> None:
        """Reads the new originals, and wipes the removed ones from the index."""
        archive, _ = self._comparison(case)
        archive.paths = paths = [os.fspath(case.path(upload)) for upload in originals]
        try:
            if originals:
                archive.refresh()
            else:
                archive.index_file.unlink(missing_ok=True)
                archive.state = ""
            faults, archives = archive.unread, [archive] * bool(originals)
        except Exception as error:  # The page must outlive any fault, such as a full disk.
            if any(upload.number not in case.uploads for upload in originals):
                return
            faults, archives = dict.fromkeys(paths, f"It could not be indexed: {cause(error)}."), []
        self._comparisons[case] = archive, ComparisonCheck([*self._command.archives, *archives])
        with case.lock:
            case.indexed = {
                each.number: faults.get(path) for each, path in zip(originals, paths, strict=True)
            }
            case.edition += 1

    def _work_on(self, case: Case, originals: list[Upload], upload: Upload, stage: str) -> None:
        """Unpacks or checks one file, while the index holds these `originals`. A fault costs that file."""
        with case.lock:
            if upload.number not in case.uploads:
                return
            turn = upload.turn
            case.checking = upload
            case.edition += 1

        def stop_if_unwanted() -> None:
            if upload.turn != turn or upload.number not in case.uploads:
                raise _Unwanted

        try:
            with _drafting(case, upload) as draft:
                if archive_format(case.path(upload)):
                    return self._unpack(case, upload, draft, stop_if_unwanted)
                found = self._examine(case, upload, stage, draft, stop_if_unwanted)
                found = self._named(case, upload, originals, found)
                with case.lock:
                    stop_if_unwanted()
                    if all(number in case.uploads for number in found["shows"]):
                        case.keep(upload, stage, found, draft)
        except CaseDeleted:
            raise
        except Exception as error:  # The page must outlive any fault, such as a full disk.
            why = str(error) if isinstance(error, BadFile) else f"It could not be checked: {cause(error)}."
            result = self._command.blank() | {"path": upload.name, "error": f"{upload.name}: {why}"}
            found = {"result": result | {"note": None}, "card": None, "note": None, "taken": 0}
            with case.lock:
                stop_if_unwanted()
                case.keep(upload, stage, self._named(case, upload, originals, found), None)
        finally:
            case.let_go(upload)

    def _unpack(self, case: Case, upload: Upload, draft: Path, stop_if_unwanted: Callable[[], None]) -> None:
        """Replaces a ZIP or a PDF by its members, so that each has its own state and can be removed."""
        path = os.fspath(case.path(upload))
        members, passed_over = Unpacker(draft, self._command.suffixes).unpack(path)
        with case.lock:
            stop_if_unwanted()
            for member in members:
                name = upload.name + member.name.removeprefix(path)
                if member.fault:
                    fault = member.fault.replace(path, upload.name)
                    case.add(name, upload.role, None, fault=fault, source=upload.number)
                    continue
                sidecar = sidecar_of(member.path) if upload.role == FILE else None
                name = case.add(name, upload.role, Path(member.path), source=upload.number).name
                if sidecar:  # It is named after its picture, which may have been given a number.
                    stem = name if sidecar.stem == Path(member.path).name else os.path.splitext(name)[0]
                    case.add(f"{stem}.c2pa", FILE, sidecar, source=upload.number)
            for name, why in passed_over.items():
                name = upload.name + name.removeprefix(path)
                case.add(name, PASSED_OVER, None, fault=why, source=upload.number)
            case.remove(upload.number)

    def _examine(
        self, case: Case, upload: Upload, stage: str, draft: Path, stop_if_unwanted: Callable[[], None]
    ) -> Result:
        """Runs a stage's checks on a file, and returns its `result` and its `card`."""
        with case.lock:
            files = case.with_role(FILE)
            taken = sum(found["taken"] for each in files for found in each.found.values())
        room = room_in_page(len(files), taken)
        job = Job(
            os.fspath(case.path(upload)),
            f"{upload.number}-{upload.stored.partition('-')[2]}{'.compared' * (stage == COMPARISON)}",
            draft,
            PictureFile(draft / "pictures"),
            upcoming=(),
            crowded=is_crowd(len(files)),
            room=room,
            with_originals=self.with_originals,
            on_frame=stop_if_unwanted,
        )
        command = self._for_checks if stage == CHECKS else self._with({COMPARISON: self._comparison(case)[1]})
        result, card = command.examine(job)
        for leftover in draft.glob("*.mp4"):  # No card has taken this copy of a video.
            leftover.unlink()
        result = {"path": job.path, "error": None, **result, "note": job.note}
        if card and stage == CHECKS:
            card |= {"original": None, "checked_on": str(datetime.date.today())}
        # What failed is tried again at the next start, when a missing model may be there.
        settings = None if is_incomplete(result) else self.settings[stage]
        used = room - job.room
        return {"result": result, "card": card, "note": job.note, "taken": used, "settings": settings}

    def _named(self, case: Case, upload: Upload, originals: list[Upload], found: Result) -> Result:
        """Replaces stored paths by the user's names, and notes which originals were compared and shown."""
        text, shows = json.dumps(found, allow_nan=False), []
        for each in sorted([upload, *originals], key=lambda each: -len(each.stored)):
            path, name = (json.dumps(os.fspath(said))[1:-1] for said in (case.path(each), each.name))
            if path in text:
                text = text.replace(path, name)
                shows += [each.number] * (each is not upload)
        found = json.loads(text)
        # Unlike the command's, these results are part of a download, so they must not have local paths.
        found["result"] = json.loads(json.dumps(found["result"]), object_hook=self._shortened)
        found["newest_original"] = max((each.number for each in originals), default=0)
        return found | {"shows": shows, "digest": _digest([found["result"], found["card"]])}

    def _shortened(self, fields: Result) -> Result:
        return {key: self._shorten(text) if isinstance(text, str) else text for key, text in fields.items()}

    def about(self) -> Result:
        """Returns the values for what the page says of the checks, which is the same for every case."""
        parts = {name: {"flagged": None, "score": None} for name in self._for_originals.active}
        outcome = self._outcome([], [{"parts": parts}])
        checks = self._for_originals.finish(outcome, Path())["checks"]  # Originals may come at any time.
        return self._command.finish(outcome, Path()) | {"checks": checks}

    def _outcome(self, results: list[Result], cards: list[Result], **more: Any) -> Outcome:
        nothing: Result = dict(errors=[], reading_notes={}, passed_over={}, pending=[], attached=False)
        crowded, pictures = is_crowd(len(results)), PictureFile(Path())
        values: Result = nothing | more | {"with_originals": self.with_originals}
        return Outcome(results, cards, pictures=pictures, crowded=crowded, **values)

    def card(self, case: Case, upload: Upload) -> Iterator[str]:
        """Yields the HTML of a file's card, if it has one. The caller holds the case's lock."""
        if card := _merged(upload)[1]:
            values = self._for_originals.finish(self._outcome([], [card]), Path())
            yield from self._render("card.html", case, [upload], number=upload.number, **values)

    def results(self, case: Case) -> Result:
        """Returns a case's results.json. The caller holds the case's lock."""
        outcome = self._outcome_of(case)
        head = {"version": RESULTS_VERSION, "model": self._command.model_name()}
        state = {"complete": not outcome.pending, "pending": outcome.pending}
        return head | state | {"passed_over": outcome.passed_over, "results": outcome.results}

    def report(self, case: Case) -> Iterator[str]:
        """Yields the HTML of a case's report. The caller holds the case's lock."""
        outcome, command = self._outcome_of(case), self._for_originals if case.compares else self._command
        values = vars(outcome) | command.finish(outcome, Path()) | {"served": True}
        return self._render("findings.html", case, case.with_role(FILE), **values)

    def _outcome_of(self, case: Case) -> Outcome:
        files = case.with_role(FILE)
        checked = [each for each in files if each.fault or CHECKS in each.found]
        failed = {"note": None, **self._command.blank()}
        pairs = [
            ({"path": each.name, "error": each.fault, **failed}, None) if each.fault else _merged(each)
            for each in checked
        ]
        unread = [each for each in case.with_role(ORIGINAL) if each.fault or case.indexed.get(each.number)]
        return self._outcome(
            [result for result, _ in pairs],
            [card for _, card in pairs if card],
            errors=[result["error"] for result, card in pairs if not card],
            reading_notes={result["path"]: result["note"] for result, _ in pairs if result["note"]},
            passed_over={each.name: each.fault for each in case.with_role(PASSED_OVER)}
            | {f"{each.name} (an original)": each.fault or case.indexed[each.number] for each in unread},
            pending=[each.name for each in files if case.next_stage(each)],
            attached=any(name.startswith(ATTACHMENTS) for name in case.outputs(*files)),
        )

    def _render(self, template: str, case: Case, uploads: list[Upload], /, **values: Any) -> Iterator[str]:
        folders = (case.findings(each, stage) for each in uploads for stage in each.found)
        files = [PictureFile(folder / "pictures") for folder in folders]
        holders = {handle: file for file in files for handle in file.reopen()}
        pages = environment("magjax_check", self._shorten)
        return render(pages, template, lambda handle: holders[handle].source(handle), **values)


def _merged(upload: Upload) -> tuple[Result, Result | None]:
    """Returns a file's result and its card, with the findings of both stages."""
    if CHECKS not in upload.found:
        return {}, None
    result, card = upload.found[CHECKS]["result"], upload.found[CHECKS]["card"]
    if card and (compared := upload.found.get(COMPARISON)):
        findings = result["findings"] | compared["result"]["findings"]
        result = result | {"findings": findings, "error": result["error"] or compared["result"]["error"]}
        card = card | {"parts": card["parts"] | (compared["card"] or {}).get("parts", {})}
    return result, card and result | card


@contextmanager
def _drafting(case: Case, upload: Upload) -> Iterator[Path]:
    """Yields a folder to work in, and counts the tries during which the process died.

    A file that takes all memory or crashes a decoder would otherwise stop the server at every start.
    """
    draft, tries = case.scratch(), case.folder / f"tries-{upload.number}"
    try:
        with tries.open("ab") as file:
            if file.tell() >= _MOST_TRIES:
                raise BadFile(f"The program died {_MOST_TRIES} times while it checked this file.")
            file.write(b".")
        draft.mkdir()
        yield draft
    finally:
        tries.unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
