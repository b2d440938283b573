"""A command's `--out` folder: replacing its files safely, naming and writing them, and the saved progress."""

import contextlib
import csv
import hashlib
import itertools
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from filelock import FileLock, Timeout

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike, local, write_json
from input_pipeline.media.files import below_common_folder
from input_pipeline.media.images import encode

REPORT_FILES = ("results.json", "report.html")
RESULTS_VERSION = 1
JOURNAL_VERSION = 3  # Raise it when the lines change, or what the commands put in them.
_LONGEST_NAME = 220  # bytes; file systems allow 255
_GROWING = ""  # It stands for the digest of a file that is being added to.
log = logging.getLogger("magjax")
Entry = dict[str, Any]  # what a journal holds of one input


class OutFolder:
    """Locks `out`, and replaces only our own files in it. Enter it before any work, and write to its `draft`:

        with OutFolder(out, [*REPORT_FILES, "metrics.json", "plots"]) as folder:
            write_results(folder.draft, model, work())

    `names` are all the files and subfolders at the top of `out` that the command may write, with any flags.
    Entering raises `UsageError` if `out` cannot be written, is in use, or has someone else's file under one
    of them; `claim` checks the same of files in the subfolders. Leaving without an exception commits the
    draft. The first commit removes our earlier files under `names`, so a run that fails before it costs
    nothing. Other commands' files under other names stay.
    """

    def __init__(self, out: PathLike, names: Collection[str]) -> None:
        self.path = local(out)
        self.hidden = self.path / ".magjax"
        self.draft = self.hidden / "draft"
        self.unpacked = self.hidden.resolve() / "unpacked"  # Copies of inputs lie here until the run ends.
        self.kept: set[str] = set()  # The first commit leaves these earlier files in place.
        self._names = names
        self._list = self.hidden / "files.jsonl"
        # Each name has several digests, since a commit that is killed may leave the old file or the new.
        self._ours: dict[str, set[str]] = {}
        self._committed = False

    def __enter__(self) -> Self:
        if self.path.is_file():
            raise UsageError(f"--out must be a folder, and {self.path} is a file.")
        with contextlib.ExitStack() as stack:
            try:
                self._hold(stack)
            except Timeout:
                raise UsageError(f"Another command is using {self.path}. Choose another --out.") from None
            except OSError as error:
                raise UsageError(f"--out={self.path} cannot be written: {cause(error)}.") from error
            for name, content in read_lines(self._list):
                self._record(name, content)
            self.claim(name for name in self._names if Path(name).suffix or (self.path / name).is_file())
            self._release = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._release:
            if kind is None:
                self.commit()

    def _hold(self, stack: contextlib.ExitStack) -> None:
        for folder in reversed((self.hidden, *self.hidden.parents)):
            if not folder.is_dir():
                folder.mkdir(exist_ok=True)
                stack.callback(_quietly, folder.rmdir)  # This fails unless it is still empty.
        stack.enter_context(FileLock(self.hidden / "lock", blocking=False))  # A killed process frees it.
        stack.callback(_quietly, (self.hidden / "lock").unlink)
        for folder in self.draft, self.unpacked:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        shutil.rmtree(self.unpacked, ignore_errors=True)  # A killed run leaves it behind.
        self.discard()
        for folder in filter(Path.is_dir, (self.path, *(self.path / name for name in self._names))):
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"0")

    def is_ours(self, name: str) -> bool:
        """Returns whether a command wrote the file of that name in `out`, and nobody has changed it since."""
        path = self.path / name
        known = self._ours.get(name, ())
        return bool(known) and path.is_file() and (_GROWING in known or digest(path) in known)

    def _record(self, name: str, content: str) -> None:
        self._ours[name] = self._ours.get(name, set()) - {_GROWING} | {content}

    def covers(self, name: str) -> bool:
        """Returns whether the file lies under one of the command's `names`."""
        return name.split("/")[0] in self._names

    def earlier(self) -> Iterator[str]:
        """Yields our files under the command's `names`."""
        return (name for name in self._ours if self.covers(name) and self.is_ours(name))

    def claim(self, names: Iterable[str]) -> None:
        """Raises `UsageError` if writing one of these files would replace what is not ours."""
        for name in names:
            in_the_way = [self.path / p for p in Path(name).parents if not (self.path / p).is_dir()]
            for path in in_the_way if self.is_ours(name) else [*in_the_way, self.path / name]:
                if os.path.lexists(path):
                    raise UsageError(
                        f"{path} would be overwritten, and magjax has no record of writing it, or it was "
                        "changed since. Move it away, or choose another --out."
                    )

    def commit(self) -> dict[str, str]:
        """Gives the draft's files their final names, and returns those with their digests."""
        files = sorted(path for path in self.draft.rglob("*") if path.is_file())
        new = {path.relative_to(self.draft).as_posix(): digest(path) for path in files}
        self.claim(new)
        if not self._committed:
            self._remove_earlier()
        _append_lines(self._list, new.items())  # This comes first, so that no file of ours is ever unlisted.
        for name, content in new.items():
            self._record(name, content)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.draft / name, self.path / name)
        self.discard()
        return new

    @contextlib.contextmanager
    def appending(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a committed file to add to. If the process is killed, the file is still known as ours."""
        _append_lines(self._list, [(name, _GROWING)])
        with (self.path / name).open("ab") as file:
            try:
                yield file
            finally:
                _append_lines(self._list, [(name, digest(self.path / name))])

    def take_as_draft(self, folder: Path) -> None:
        """Makes a folder on the same disk the draft, which must be empty."""
        self.draft.rmdir()
        folder.rename(self.draft)

    def discard(self) -> None:
        """Empties the draft."""
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir(exist_ok=True)

    def _remove_earlier(self) -> None:
        there = (name for name in self._ours if (self.path / name).exists())
        _append_lines(self.draft / self._list.name, ((n, each) for n in there for each in self._ours[n]))
        os.replace(self.draft / self._list.name, self._list)
        for name in sorted(set(self.earlier()) - self.kept, key=lambda name: "/" in name):  # the report first
            (self.path / name).unlink()
            for parent in Path(name).parents[:-1]:
                _quietly((self.path / parent).rmdir)
        self._committed = True


class Journal:
    """A run's results, saved as they come, from which `--resume` goes on.

    Its first line has the settings, and each further one the entry of an input. A new journal is written
    beside an earlier one until `replace_earlier`.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any], model: str, resume: bool) -> None:
        """`model` is the model's fingerprint. Raises `UsageError` if what is to be resumed differs."""
        self._final = path
        self._new = path.with_suffix(".new")
        self._head = {"version": JOURNAL_VERSION, "settings": settings, "model": model}
        self.earlier: dict[str, Entry] = {}
        lines = read_lines(path)
        head = next(lines, None) if resume else None
        self.resumed = bool(head and head["version"] == JOURNAL_VERSION)
        if head and self.resumed:
            self._require_same_run(head)
            self.earlier = {entry["result"]["path"]: entry for entry in lines}
            self._path = path
        else:
            if head:
                log.warning("Another release of magjax saved this run, so every file is done again.")
            self._start([])

    def _start(self, entries: Iterable[Entry]) -> None:
        self.close()
        self._path = self._new
        _append_lines(self._path, [self._head, *entries])

    def _require_same_run(self, then: Entry) -> None:
        settings: Any = self._head["settings"]
        differences = [
            f"it had {_as_flag(key, then['settings'].get(key))}, and this one has {_as_flag(key, value)}"
            for key, value in settings.items()
            if then["settings"].get(key) != value
        ]
        if then["model"] != self._head["model"]:
            differences.append(f"the model {settings['model']} has changed since")
        if differences:
            raise UsageError(
                f"The run in {self._final.parents[1]} cannot be resumed: {differences[0]}. "
                "To start afresh, leave out --resume."
            )

    def add(self, entry: Entry) -> None:
        """Saves the entry of one input."""
        _append_lines(self._path, [entry])

    def replace_earlier(self) -> None:
        """Makes this journal the one that `--resume` reads."""
        self._path = self._path.replace(self._final)

    def finish(self, entries: Iterable[Entry]) -> None:
        """Keeps only these entries, and deletes other releases' journals, which hold copies of inputs."""
        self._start(entries)
        self.replace_earlier()
        for path in [*self._final.parent.glob("*.journal"), *self._final.parent.glob("*.new")]:
            head = next(read_lines(path), None)
            if not head or head["version"] != JOURNAL_VERSION:
                path.unlink()

    def close(self) -> None:
        """Deletes a new journal that never replaced the earlier one."""
        self._new.unlink(missing_ok=True)


def _as_flag(key: str, value: object) -> str:
    if value is None or value is False:
        return f"no --{key}"
    return f"--{key}" if value is True else f"--{key}={value}"


def output_names(inputs: Sequence[str]) -> list[str]:
    """Returns `a/x.jpg` for `photos/a/x.jpg`. No two names are alike, even on a disk that ignores case."""
    taken: dict[str, str] = {}
    for path in below_common_folder([Path(os.path.abspath(path)) for path in inputs]):
        stem = path.parent / os.fsencode(path.stem)[:_LONGEST_NAME].decode(errors="ignore")
        numbered = (f"{stem}-{number}{path.suffix}" for number in itertools.count(2))
        names = itertools.chain([f"{stem}{path.suffix}"], numbered)
        name = next(name for name in names if name.casefold() not in taken)
        taken[name.casefold()] = name
    return list(taken.values())


def write_picture(folder: Path, name: str, pixels: np.ndarray) -> str:
    """Writes a PNG, and returns its name."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(encode(pixels, "PNG", compress_level=1))
    return name


def write_results(folder: Path, model: object, results: Sequence[Mapping[str, Any]], **about: Any) -> None:
    """Writes `results.json`, with `about` as further fields at its top."""
    content = {"version": RESULTS_VERSION, "model": model, **about, "results": results}
    write_json(folder / "results.json", content)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes a CSV file in which a spreadsheet takes no text for a formula."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows({key: cell(value) for key, value in row.items()} for row in rows)


def say_passed_over(reasons: Mapping[str, str]) -> None:
    """Logs the files that are not read, each with its reason."""
    if reasons:
        lines = "".join(f"\n  {path}: {reason}" for path, reason in reasons.items())
        log.warning("Passed over: %d.%s", len(reasons), lines)


def digest(path: PathLike) -> str:
    """Returns the SHA-256 of a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _append_lines(path: Path, values: Iterable[object]) -> None:
    """Appends JSON lines. Each begins with a line break, so a line that was cut off spoils no other."""
    with path.open("ab") as file:
        file.writelines(b"\n" + json.dumps(value).encode() for value in values)


def read_lines(path: Path) -> Iterator[Any]:
    """Yields the JSON value of each line that is whole."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                yield json.loads(line)


def _quietly(remove: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):
        remove()
