"""A command's `--out` folder, in which only our own files are ever replaced, and only by whole ones."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike, local
from forensics_core.reports.unlisted import unlisted_outputs

REPORT_FILES = ("results.json", "report.html")


class OutFolder:
    """Checks and holds `out`. Enter it before any work, and write to its `draft` as to any folder:

        with OutFolder(out, [*REPORT_FILES, "metrics.json", "plots"]) as folder:
            write_results(folder.draft, model, work())

    `names` are all the files and subfolders at the top of `out` that the command may write, with any flags.
    Entering raises `UsageError` if `out` cannot be written, is in use, or has someone else's file under one
    of them; `claim` checks the same of files in the subfolders. Leaving without an exception commits the
    draft. The first commit removes our earlier files under `names`, so a run that fails before it costs
    nothing. Other commands' files under other names stay.
    """

    def __init__(self, out: PathLike, names: Collection[str]) -> None:
        self.path, self._names = local(out), names
        self.hidden = self.path / ".magjax"
        self.draft, self._list = self.hidden / "draft", self.hidden / "files.jsonl"
        self.kept: set[str] = set()  # earlier files that the first commit leaves
        self._ours: dict[str, set[str]] = {}  # digests: a killed commit leaves the old file or the new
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
                self._ours.setdefault(name, set()).add(content)
            if "results.json" not in self._ours:
                self._ours |= {name: {digest(self.path / name)} for name in unlisted_outputs(self.path)}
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
                stack.callback(_quietly, folder.rmdir)  # if it is still empty
        stack.enter_context(FileLock(self.hidden / "lock", blocking=False))  # a killed process drops it
        stack.callback(_quietly, (self.hidden / "lock").unlink)
        stack.callback(shutil.rmtree, self.draft, ignore_errors=True)
        self.discard()
        for folder in filter(Path.is_dir, (self.path, *(self.path / name for name in self._names))):
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"0")

    def is_ours(self, name: str) -> bool:
        """Whether a command wrote the file of that name in `out`, and nobody has changed it since."""
        path = self.path / name
        return name in self._ours and path.is_file() and digest(path) in self._ours[name]

    def covers(self, name: str) -> bool:
        return name.split("/")[0] in self._names

    def earlier(self) -> Iterator[str]:
        """Our files under `names`."""
        return (name for name in self._ours if self.covers(name) and self.is_ours(name))

    def claim(self, names: Iterable[str]) -> None:
        """Raises `UsageError` if writing one of them would replace what is not ours."""
        for name in names:
            in_the_way = [self.path / p for p in Path(name).parents if not (self.path / p).is_dir()]
            for path in in_the_way if self.is_ours(name) else [*in_the_way, self.path / name]:
                if os.path.lexists(path):
                    raise UsageError(
                        f"{path} would be overwritten, and magjax did not write it, or it was changed since. "
                        "Move it away, or choose another --out."
                    )

    def commit(self) -> dict[str, str]:
        """Gives the draft's files their final names, and returns those with their digests."""
        files = sorted(path for path in self.draft.rglob("*") if path.is_file())
        new = {path.relative_to(self.draft).as_posix(): digest(path) for path in files}
        self.claim(new)
        if not self._committed:
            self._remove_earlier()
        append_lines(self._list, new.items())  # first, so that no file of ours is ever unlisted
        for name, content in new.items():
            self._ours.setdefault(name, set()).add(content)
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.draft / name, self.path / name)
        self.discard()
        return new

    def discard(self) -> None:
        """Empties the draft."""
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir(exist_ok=True)

    def _remove_earlier(self) -> None:
        there = (name for name in self._ours if (self.path / name).exists())
        append_lines(self.draft / self._list.name, ((n, each) for n in there for each in self._ours[n]))
        os.replace(self.draft / self._list.name, self._list)
        for name in sorted(set(self.earlier()) - self.kept, key=lambda name: "/" in name):  # the report first
            (self.path / name).unlink()
            for parent in Path(name).parents[:-1]:
                _quietly((self.path / parent).rmdir)
        self._committed = True


def digest(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def append_lines(path: Path, values: Iterable[object]) -> None:
    """Each begins with a line break, so that one that was cut off spoils no other."""
    with path.open("ab") as file:
        file.writelines(b"\n" + json.dumps(value).encode() for value in values)


def read_lines(path: Path) -> Iterator[Any]:
    """The whole ones."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                yield json.loads(line)


def _quietly(remove: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):
        remove()
