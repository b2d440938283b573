"""Finds a user's files and loops over them. A bad file stops no other, and a stopped run keeps its results.

A command that takes PATH is a subclass of `Command`. `run` hands it a `Job` for each input, and at the end
the `Outcome` of them all.
"""

import errno
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from forensics_base.errors import UsageError, is_full_disk
from forensics_base.interrupts import Interrupts
from forensics_base.locations import PathLike
from forensics_base.parallel import cluster_at
from forensics_base.progress import progress_bar
from forensics_core.command import ATTACHMENTS, Command, Outcome, Result
from forensics_core.examining import Examiner, Style, say_faults, side_digests
from forensics_core.reports.out_folder import (
    Entry,
    Journal,
    OutFolder,
    digest,
    log,
    say_passed_over,
    write_results,
)
from forensics_core.reports.pages import PathShortener, PictureFile, environment, write_page
from forensics_core.scores_only import FILES, PassedOver, stream_results
from input_pipeline.media.archives import Input, Unpacker
from input_pipeline.media.files import ARCHIVE_SUFFIXES, archive_format, each_file, find_inputs, listed
from input_pipeline.media.tables import read_paths

_CROWD, _ROOM = 100, 25 * 10**6  # These limits on a page's inputs and attached bytes let it open at once.


def is_crowd(inputs: int) -> bool:
    """Returns whether a page with so many inputs can hold only small pictures."""
    return inputs > _CROWD


def room_in_page(inputs: int, taken: int) -> int:
    """Returns how many more bytes of attachments a page can hold."""
    return 0 if is_crowd(inputs) else _ROOM - taken


def run(
    command: Command,
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[Result]:
    """Runs a command on each file, and returns the results. If it is stopped, it saves them first."""
    flags = command.flags() | {"model": command.model_name(), "with_originals": with_originals}
    settings = json.loads(json.dumps(flags, default=str))
    if scores_only:
        _require_only_scores(command, settings)
    paths, from_file = listed(paths), read_paths(from_list) if from_list else ()
    names = FILES if scores_only else [*command.files, *command.subfolders()]
    journal_name = f"{command.name.replace(' ', '_')}{'_scores' * scores_only}.journal"
    with (
        Interrupts() as interrupts,
        OutFolder(out, names) as folder,
        closing(Journal(folder.hidden / journal_name, settings, command.fingerprint(), resume)) as journal,
        _naming_a_full_disk(out),
        cluster_at(cluster) as workers,
    ):
        start = functools.partial(Examiner, command, folder, workers)
        if scores_only:
            inputs = _unpacked(command, _streamed_files(command, paths, from_file, folder), paths, folder)
            return stream_results(command, inputs, folder, journal, interrupts, start)
        with interrupts.allowed():
            runner = _Runner(command, paths, list(from_file), folder, journal, settings)
            runner.load(start)
        try:
            try:
                runner.examine_all(interrupts)
            finally:
                results = runner.write()
        except BaseException as error:
            runner.say_how_to_go_on(error)
            raise
    return results


def _require_only_scores(command: Command, settings: Result) -> None:
    if not command.gives_scores:
        raise UsageError(f"{command.name} gives pictures and no scores, so leave --scores_only out.")
    if given := [flag for flag in (*command.writing_flags, "with_originals") if settings[flag]]:
        raise UsageError(f"--scores_only writes no pictures, copies or report, so leave --{given[0]} out.")


@contextmanager
def _naming_a_full_disk(out: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_full_disk(error) and not isinstance(error, UsageError):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(out)) from error
        raise


def _suffixes(command: Command) -> set[str]:
    return {*command.suffixes, *(ARCHIVE_SUFFIXES if command.unpacks else ())}


def _all_inputs(
    command: Command, paths: list[PathLike], from_file: list[str], folder: OutFolder
) -> tuple[list[Input], dict[str, str]]:
    """Returns the inputs under the command line's paths and a list's, and why other files are passed over."""
    found = find_inputs(paths, _suffixes(command), from_file)
    ours = set(filter(_output_test(paths, folder), (*found.files, *found.passed_over)))
    if not (files := [file for file in found.files if file not in ours]):
        raise _nothing_in([*paths, *from_file[:1]])
    _say_left_out(len(found.files) - len(files), folder)
    files = command.choose(files)
    inputs, passed_over = [], {path: why for path, why in found.passed_over.items() if path not in ours}
    for each in _unpacked(command, files, paths, folder):
        if isinstance(each, Input):
            inputs.append(each)
        else:
            passed_over[each.path] = each.reason
    if not inputs:
        raise _nothing_in([*paths, *from_file[:1]], f" {files[0]}: {passed_over[files[0]]}")
    return inputs, passed_over


def _streamed_files(
    command: Command, paths: list[PathLike], from_file: Iterable[str], folder: OutFolder
) -> Iterator[str | PassedOver]:
    """Yields the files one at a time, for `--scores_only`. It remembers none, so a file may come twice."""
    is_output, left_out = _output_test(paths, folder), 0
    for file, reason in each_file(paths, _suffixes(command), from_file):
        if is_output(file):
            left_out += not reason
        elif file.lower().endswith(".c2pa"):
            yield PassedOver(file, "It holds Content Credentials, which are read with their photo or video.")
        else:
            yield PassedOver(file, reason) if reason else file
    _say_left_out(left_out, folder)


def _unpacked(
    command: Command, files: Iterable[str | PassedOver], paths: list[PathLike], folder: OutFolder
) -> Iterator[Input | PassedOver]:
    """Yields each file as an input, or a ZIP's or PDF's members, whose copies last until `folder` is left."""
    unpacker = Unpacker(folder.unpacked, command.suffixes)
    typed, archives = {os.fspath(path) for path in paths}, set[str]()
    for file in files:
        if isinstance(file, PassedOver):
            yield file
        elif not (command.unpacks and archive_format(file)):
            yield Input(file, file, file)
        elif file not in archives:
            archives.add(file)
            members, others = unpacker.unpack(file, file in typed)
            yield from members
            yield from map(PassedOver._make, others.items())


def _output_test(paths: Sequence[PathLike], folder: OutFolder) -> Callable[[str], bool]:
    """Returns a test for our earlier outputs, which are left out unless a path inside --out names them."""
    out = folder.path.resolve()
    named = [path for path in (Path(each).resolve() for each in paths) if out in path.parents]

    def is_output(file: str) -> bool:
        real = Path(os.path.realpath(file))
        if not (out in real.parents and folder.is_ours(name := real.relative_to(out).as_posix())):
            return False
        if (asked_for := any(map(real.is_relative_to, named))) and folder.covers(name):
            raise UsageError(f"{file} is where this command writes. Choose another --out.")
        return not asked_for

    return is_output


def _say_left_out(count: int, folder: OutFolder) -> None:
    if count:
        log.warning("Earlier outputs in %s are left out: %d.", folder.path, count)


def _nothing_in(paths: list[PathLike], why: str = "") -> UsageError:
    return UsageError(
        f"There are no images in {', '.join(map(str, paths)) or 'an empty list of paths'}.{why}"
    )


def _places_of(inputs: list[Input], places: Callable[[list[str]], list[str]]) -> dict[str, str]:
    """Returns the name of each input's outputs. A member is named by its number, as in `case.zip.0001`."""
    paths, number = [], 0
    for before, each in zip([None, *inputs], inputs, strict=False):
        number = number + 1 if before and before.source == each.source else 1
        paths.append(each.source if each.name == each.source else f"{each.source}.{number:04}")
    return dict(zip((each.name for each in inputs), places(paths), strict=True))


class _Runner:
    """The state of one run that ends in a report."""

    def __init__(
        self,
        command: Command,
        paths: list[PathLike],
        from_file: list[str],
        folder: OutFolder,
        journal: Journal,
        settings: Result,
    ) -> None:
        self._command, self._folder, self._journal = command, folder, journal
        inputs, self._passed_over = _all_inputs(command, paths, from_file, folder)
        self._inputs = {each.name: each for each in inputs}
        self._places = _places_of(inputs, command.places)
        for subfolder, endings in command.subfolders().items():
            folder.claim(f"{subfolder}/{place}{end}" for place in self._places.values() for end in endings)
        texts = (each for each in settings.values() if isinstance(each, str))
        self._arguments = [*paths, *from_file, folder.path, *texts]
        self._with_originals = settings["with_originals"]
        self._crowded = is_crowd(len(self._places))
        self._pictures = PictureFile(folder.hidden / "pictures")
        self._done: dict[str, Entry] = {}
        self._written = False

    def load(self, start: Callable[[Style, int], Examiner]) -> None:
        """Loads the models, and counts as done each input of a resumed run that would give the same again."""
        self._examiner = start(Style(self._crowded, self._with_originals), len(self._inputs))
        same = {path: entry for path, entry in self._journal.earlier.items() if self._unchanged(path, entry)}
        if handles := {handle for entry in same.values() for handle in entry["pictures"]}:
            self._pictures.recover(handles, self._folder.path / "report.html")
        for path, entry in same.items():
            if all(handle in self._pictures for handle in entry["pictures"]):
                self._done[path] = entry
                self._folder.kept.update(entry["files"])

    def _unchanged(self, path: str, entry: Entry) -> bool:
        if path not in self._places or (entry["files"] and entry["place"] != self._places[path]):
            return False
        digests = {self._folder.path / name: content for name, content in entry["files"].items()}
        path = self._inputs[path].path
        digests[Path(path)] = entry["sha256"]
        try:
            same = entry["sha256"] and all(digest(file) == content for file, content in digests.items())
            return same and entry["side_files"] == side_digests(self._command, path)
        except OSError:
            return False

    def examine_all(self, interrupts: Interrupts) -> None:
        """Examines the inputs that are not done, and saves each result as it comes."""
        say_passed_over(self._passed_over)
        if self._done:
            log.info("Resuming: %d of %d files are done.", len(self._done), len(self._places))
        rest = [(each, self._places[name]) for name, each in self._inputs.items() if name not in self._done]
        room = room_in_page(len(self._places), sum(entry["taken"] for entry in self._done.values()))
        with (
            progress_bar(len(self._places), initial=len(self._done)) as bar,
            closing(self._examiner.entries(rest, len(rest), self._pictures, room)) as entries,
        ):
            for each, _ in rest:
                with interrupts.allowed():
                    entry = next(entries)
                entry["files"] = self._folder.commit()
                self._journal.replace_earlier()
                self._journal.add(entry)
                self._done[each.name] = entry
                say_faults(entry)
                bar.update()

    def write(self) -> list[Result]:
        """Writes results.json and the report of what is done, and returns the results."""
        command, folder = self._command, self._folder
        folder.discard()
        if not self._done and (any(folder.earlier()) or not command.template):
            return []
        outcome = self._outcome()
        self._journal.replace_earlier()
        values = {"model": command.model_name(), **vars(outcome), **command.finish(outcome, folder.draft)}
        if command.template:
            about = {"complete": not outcome.pending} | {k: values[k] for k in ("pending", "passed_over")}
            write_results(folder.draft, values["model"], outcome.results, **about)
            folder.commit()  # A disk that has no room for the report may have room for the results.
            package = command.name.split()[0].replace("-", "_")
            pages = environment(package, str if self._with_originals else PathShortener(self._arguments))
            write_page(folder.draft / "report.html", pages, command.template, self._pictures.source, **values)
        folder.commit()
        self._written = bool(command.template)
        if not outcome.pending:  # From now on, the report holds the only copies of the inputs.
            self._pictures.path.unlink(missing_ok=True)
            for entry in self._done.values():
                entry["pictures"] = sorted(self._pictures.printed.intersection(entry["pictures"]))
            self._journal.finish(self._done.values())
        return outcome.results

    def _outcome(self) -> Outcome:
        entries = {path: self._done[path] for path in self._places if path in self._done}
        return Outcome(
            results=[entry["result"] for entry in entries.values()],
            cards=[each["result"] | each["card"] for each in entries.values() if each["card"] is not None],
            errors=[entry["result"]["error"] for entry in entries.values() if entry["card"] is None],
            reading_notes={path: entry["note"] for path, entry in entries.items() if entry["note"]},
            passed_over=self._passed_over,
            pending=[path for path in self._places if path not in entries],
            pictures=self._pictures,
            crowded=self._crowded,
            attached=any(name.startswith(f"{ATTACHMENTS}/") for e in entries.values() for name in e["files"]),
            with_originals=self._with_originals,
        )

    def say_how_to_go_on(self, error: BaseException) -> None:
        """Logs what a stopped run has left."""
        out, count = self._folder.path, f"{len(self._done)} of {len(self._places)} files"
        again = "To go on, give the same command with --resume."
        if self._written:
            marked = f"The results and the report in {out} are marked as incomplete."
            log.warning("Stopped after %s. %s %s", count, marked, again)
        elif not self._done:
            log.warning("Stopped before the first result. Nothing in %s was changed.", out)
        elif not isinstance(error, UsageError):
            log.warning("Stopped after %s, which are saved in %s. %s", count, out, again)
