"""`--scores_only`: a run that writes one JSON line for each file, in memory that does not grow with them."""

import itertools
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from forensics_base.errors import UsageError
from forensics_base.interrupts import Interrupts
from forensics_base.progress import progress, progress_bar
from forensics_core.command import Command, Result
from forensics_core.examining import Examiner, Style, say_faults, side_digests, stamp
from forensics_core.reports.out_folder import RESULTS_VERSION, Journal, OutFolder, log, read_lines
from forensics_core.reports.pages import PictureFile
from input_pipeline.media.archives import Input

FILES = RESULTS, PASSED_OVER = "results.jsonl", "passed_over.jsonl"


class PassedOver(NamedTuple):
    """A file that is not examined. These are the fields of its line in `passed_over.jsonl`."""

    path: str
    reason: str


class StoredResults(Sequence[Result]):
    """The results in a `results.jsonl`, which is read again at each use."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self._count = path, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Result]:
        return read_lines(self._path)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return next(itertools.islice(self, range(self._count)[index], None))


class _Backlog:
    """The inputs that are not done, in order and each once. SQLite keeps them in a temporary file."""

    def __init__(self) -> None:
        self._table = sqlite3.connect("")
        self._table.execute("CREATE TABLE inputs (name BLOB UNIQUE, input TEXT)")

    def add(self, each: Input) -> None:
        self._table.execute(
            "INSERT OR IGNORE INTO inputs VALUES (?, ?)", (os.fsencode(each.name), json.dumps(each))
        )

    def get(self, name: str) -> Input | None:
        row = self._table.execute("SELECT input FROM inputs WHERE name = ?", [os.fsencode(name)]).fetchone()
        return row and Input(*json.loads(row[0]))

    def remove(self, name: str) -> None:
        self._table.execute("DELETE FROM inputs WHERE name = ?", [os.fsencode(name)])

    def count(self) -> int:
        return int(self._table.execute("SELECT count(*) FROM inputs").fetchone()[0])

    def __iter__(self) -> Iterator[Input]:
        for (text,) in self._table.execute("SELECT input FROM inputs ORDER BY rowid"):
            yield Input(*json.loads(text))

    def close(self) -> None:
        self._table.close()


def stream_results(
    command: Command,
    inputs: Iterable[Input | PassedOver],
    folder: OutFolder,
    journal: Journal,
    interrupts: Interrupts,
    start: Callable[[Style, int], Examiner],
) -> StoredResults:
    """Examines the inputs that an earlier run has left, and adds each result to the file as it comes."""
    with closing(_Backlog()) as backlog, ExitStack() as stack:
        with interrupts.allowed():
            _list_inputs(inputs, backlog, folder)
            examiner = start(Style(scores_only=True), backlog.count())
            done = _keep_earlier(command, backlog, folder, journal.resumed)
            total = done + backlog.count()
        tasks, pictures = ((each, "") for each in backlog), PictureFile(folder.hidden / "pictures")
        entries = stack.enter_context(closing(examiner.entries(tasks, total - done, pictures)))
        bar = stack.enter_context(progress_bar(total, initial=done))
        with interrupts.allowed():
            entry = next(entries, None)  # Until there is one, an earlier run's file stays as it is.
        folder.kept.add(RESULTS)
        folder.commit()
        journal.replace_earlier()
        file = stack.enter_context(folder.appending(RESULTS))
        try:
            while entry:
                file.write(_line(entry["result"] | {"stamp": entry["stamp"]}))
                file.flush()
                done += 1
                say_faults(entry)
                bar.update()
                with interrupts.allowed():
                    entry = next(entries, None)
        except BaseException:
            again = "To go on, give the same command with --resume."
            log.warning("Stopped after %d of %d files, which are in %s. %s", done, total, file.name, again)
            raise
    return StoredResults(folder.path / RESULTS, total)


def _line(content: Result) -> bytes:
    return json.dumps(content | {"version": RESULTS_VERSION}).encode() + b"\n"


def _list_inputs(inputs: Iterable[Input | PassedOver], backlog: _Backlog, folder: OutFolder) -> None:
    """Fills the backlog, and drafts the list of the files that are passed over."""
    count, last = 0, None
    with (folder.draft / PASSED_OVER).open("wb") as file:
        for each in progress(inputs, None, "Listing"):
            if isinstance(each, Input):
                backlog.add(each)
            else:
                file.write(_line(each._asdict()))
                count, last = count + 1, each
    if not backlog.count():
        raise UsageError(f"There are no files to examine.{f' {last.path}: {last.reason}' if last else ''}")
    if count:
        log.warning("Passed over: %d, which %s lists with the reasons.", count, folder.path / PASSED_OVER)
    else:
        (folder.draft / PASSED_OVER).unlink()


def _keep_earlier(command: Command, backlog: _Backlog, folder: OutFolder, resumed: bool) -> int:
    """Copies a resumed run's results to the draft, except failed and changed ones. Returns their number."""
    count = 0
    with (folder.draft / RESULTS).open("wb") as file:
        for result in read_lines(folder.path / RESULTS) if resumed else ():
            each = backlog.get(result["path"])
            if not each or result["stamp"] == stamp(each, side_digests(command, each.path)):
                backlog.remove(result["path"])
                file.write(_line(result))
                count += 1
    if count:
        log.info("Resuming: %d of %d files are done.", count, count + backlog.count())
    return count
