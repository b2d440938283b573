"""The one loop over a user's files. A file's fault costs that file, and a stop costs nothing that is done."""

import dataclasses
import errno
import json
import os
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from forensics_base.errors import BadFile, UsageError, cause, is_full_disk
from forensics_base.locations import PathLike
from forensics_base.progress import progress_bar
from forensics_core.reports.interrupts import Interrupts
from forensics_core.reports.journal import Entry, Journal
from forensics_core.reports.out_folder import OutFolder, digest
from forensics_core.reports.outputs import log, say_passed_over, write_results
from forensics_core.reports.pages import write_page
from forensics_core.reports.per_file import ATTACHMENTS, Command, Job, Outcome, Result
from input_pipeline.media.files import Inputs, find_inputs, listed

_UPCOMING = 15
_CROWD, _ROOM = 100, 25 * 10**6  # inputs, and bytes of attachments in a page; so that it opens at once


def run(command: Command, paths: PathLike | Iterable[PathLike], out: PathLike, resume: bool) -> list[Result]:
    """Returns the results. Whatever stops it is raised again, after what is done has been written."""
    flags = {flag.name: getattr(command, flag.name) for flag in dataclasses.fields(command)}
    settings = json.loads(json.dumps(flags | {"model": command.model_name()}, default=str))
    model = command.fingerprint()
    with Interrupts() as interrupts, OutFolder(out, [*command.files, *command.subfolders()]) as folder:
        journal = Journal(
            folder.hidden / f"{command.name.replace(' ', '_')}.journal", settings, model, resume
        )
        with closing(journal):
            with interrupts.allowed():
                runner = _Runner(command, folder, journal, _inputs(listed(paths), command, folder))
                command.load()
            try:
                try:
                    runner.examine_all(interrupts)
                finally:
                    results = runner.write()
            except BaseException as error:
                runner.say_how_to_go_on(error)
                if isinstance(error, Exception) and is_full_disk(error):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(out)) from error
                raise
    return results


def _inputs(paths: list[PathLike], command: Command, folder: OutFolder) -> Inputs:
    """Our own outputs are inputs only if a path leads into `out`, and not if it is `out` or lies above."""
    found, out = find_inputs(paths, command.suffixes), folder.path.resolve()
    named = [path for path in (Path(each).resolve() for each in paths) if out in path.parents]
    ours = set()
    for file in (*found.files, *found.passed_over):
        real = Path(file).resolve()
        if out in real.parents and folder.is_ours(name := real.relative_to(out).as_posix()):
            if not any(map(real.is_relative_to, named)):
                ours.add(file)
            elif folder.covers(name):
                raise UsageError(f"{file} is where this command writes. Choose another --out.")
    if not (files := [file for file in found.files if file not in ours]):
        raise UsageError(f"There are no images in {', '.join(map(str, paths)) or 'an empty list of paths'}.")
    if left_out := len(found.files) - len(files):
        log.warning("Earlier outputs in %s are left out: %d.", folder.path, left_out)
    return Inputs(command.choose(files), {k: why for k, why in found.passed_over.items() if k not in ours})


class _Runner:
    def __init__(self, command: Command, folder: OutFolder, journal: Journal, inputs: Inputs) -> None:
        self._command, self._folder, self._journal = command, folder, journal
        self._places = dict(zip(inputs.files, command.places(inputs.files), strict=True))
        self._passed_over = inputs.passed_over
        for subfolder, endings in command.subfolders().items():
            folder.claim(f"{subfolder}/{place}{end}" for place in self._places.values() for end in endings)
        self._done = {path: entry for path, entry in journal.earlier.items() if self._holds(path, entry)}
        folder.kept = {name for entry in self._done.values() for name in entry["files"]}
        self._written, self._crowded = False, len(self._places) > _CROWD

    def _holds(self, path: str, entry: Entry) -> bool:
        """Whether doing it again would give the same."""
        if path not in self._places or (entry["files"] and entry["place"] != self._places[path]):
            return False
        files = {self._folder.path / name: content for name, content in entry["files"].items()}
        try:
            return entry["sha256"] and all(
                digest(f) == d for f, d in (files | {path: entry["sha256"]}).items()
            )
        except OSError:
            return False

    def examine_all(self, interrupts: Interrupts) -> None:
        say_passed_over(self._passed_over)
        if self._done:
            log.info("Resuming: %d of %d files are done.", len(self._done), len(self._places))
        rest, draft = [path for path in self._places if path not in self._done], self._folder.draft
        room = 0 if self._crowded else _ROOM - sum(entry["taken"] for entry in self._done.values())
        with progress_bar(len(self._places), initial=len(self._done)) as bar:
            for index, path in enumerate(rest, 1):
                place, upcoming = self._places[path], rest[index : index + _UPCOMING]
                job = Job(path, place, draft, self._journal.add_address, upcoming, self._crowded, room)
                with interrupts.allowed():
                    entry = self._examine(job)
                entry["taken"], room = room - job.room, job.room
                entry["files"] = self._folder.commit()
                self._journal.replace_earlier()
                self._journal.add(entry)
                self._done[path] = entry
                for line in filter(None, (entry["result"]["error"], job.note and f"{path}: {job.note}")):
                    log.warning("%s", line)
                bar.update()

    def _examine(self, job: Job) -> Entry:
        """Only an entry with the input's `sha256` is kept by `--resume`."""
        entry: Entry = {"place": job.place, "sha256": None, "card": None}
        try:
            changed = _changed(job.path)
            found, card = json.loads(json.dumps(self._command.examine(job), allow_nan=False))
            if card is not None:  # the digest comes last, so that a file past a limit is refused at once
                entry["card"] = card | {"sha256": job.sha256}
            else:
                self._folder.discard()
            if not self._command.worth_retrying(found) and changed == _changed(job.path):
                entry["sha256"] = job.sha256
        except Exception as error:
            if is_full_disk(error) or isinstance(error, UsageError):
                raise
            self._folder.discard()
            sentence = str(error) if isinstance(error, BadFile) else f"{job.path} failed: {cause(error)}."
            found = self._command.blank() | {"error": sentence}
        note = " ".join(filter(None, (found.get("note"), job.note))) or None
        return entry | {"note": job.note, "result": {"path": job.path, "error": None, **found, "note": note}}

    def write(self) -> list[Result]:
        command, folder, model = self._command, self._folder, self._command.model_name()
        folder.discard()
        if not self._done and (any(folder.earlier()) or not command.template):
            return []
        entries = {path: self._done[path] for path in self._places if path in self._done}
        outcome = Outcome(
            results=[entry["result"] for entry in entries.values()],
            cards=[each["result"] | each["card"] for each in entries.values() if each["card"] is not None],
            errors=[entry["result"]["error"] for entry in entries.values() if entry["card"] is None],
            reading_notes={path: entry["note"] for path, entry in entries.items() if entry["note"]},
            passed_over=self._passed_over,
            pending=[path for path in self._places if path not in entries],
            crowded=self._crowded,
            attached=any(name.startswith(f"{ATTACHMENTS}/") for e in entries.values() for name in e["files"]),
        )
        self._journal.replace_earlier()
        values = {"model": model, **vars(outcome), **command.finish(outcome, folder.draft)}
        if command.template:
            about = {key: values[key] for key in ("pending", "passed_over")}
            write_results(folder.draft, model, outcome.results, complete=not outcome.pending, **about)
            folder.commit()  # a disk with no room for the report may have room for this
            page = folder.draft / "report.html"
            package = command.name.split()[0].replace("-", "_")
            write_page(page, package, command.template, self._journal.source, **values)
        folder.commit()
        self._written = bool(command.template)
        return outcome.results

    def say_how_to_go_on(self, error: BaseException) -> None:
        out, count = self._folder.path, f"{len(self._done)} of {len(self._places)} files"
        if self._written:
            state = f"Stopped after {count}. The results and the report in {out} are marked as incomplete."
        elif self._done and not isinstance(error, UsageError):
            state = f"Stopped after {count}, which are saved in {out}."
        else:
            if not self._done:
                log.warning("Stopped before the first result. Nothing in %s was changed.", out)
            return
        log.warning("%s To go on, give the same command with --resume.", state)


def _changed(path: str) -> int | None:
    with suppress(OSError):  # the reader says what is wrong
        return os.stat(path).st_mtime_ns
    return None
