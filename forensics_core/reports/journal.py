"""A run's results and its report's pictures, saved as they come, from which `--resume` goes on."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, location
from forensics_core.reports.out_folder import append_lines, read_lines

VERSION = 2  # of the lines, and of what the commands put in them
Entry = dict[str, Any]


class Journal:
    """Lines that are only ever appended: first the settings, then pictures and one JSON entry for each input.

    A new journal is written beside an earlier one until `replace_earlier`.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any], model: str, resume: bool) -> None:
        """`model` is the model's fingerprint. Raises `UsageError` if what is to be resumed differs."""
        self._final, self._new = path, path.with_suffix(".new")
        head, lines = {"version": VERSION, "settings": settings, "model": model}, read_lines(path)
        self.close()
        if resume and (then := next(lines, None)):
            self.earlier: dict[str, Entry] = {entry["result"]["path"]: entry for entry in lines}
            self._path = path
            if difference := _difference(then, head):
                raise UsageError(
                    f"The run in {path.parents[1]} cannot be resumed: {difference}. "
                    "To start afresh, leave out --resume."
                )
        else:
            self.earlier, self._path = {}, self._new
            append_lines(self._path, [head])

    def add(self, entry: Entry) -> None:
        append_lines(self._path, [entry])

    def add_address(self, address: bytes) -> int:
        """A handle for `source`."""
        with self._path.open("ab") as file:
            start = file.tell() + 1
            file.write(b"\n" + address)
        return start

    def source(self, start: int) -> str:
        with self._path.open("rb") as file:
            file.seek(start)
            return file.readline().decode().strip()

    def replace_earlier(self) -> None:
        if self._path != self._final:
            self._path = self._path.replace(self._final)

    def close(self) -> None:
        self._new.unlink(missing_ok=True)


def fingerprint(model: PathLike) -> str:
    """Of an export or a workdir. It changes when the weights do, and none are read for it."""
    folder = location(model)
    records = [folder / "model.json", folder / "config.json"]
    if (folder / "checkpoints").is_dir():
        steps = (step for step in (folder / "checkpoints").iterdir() if step.name.isdecimal())
        records += [step / "_CHECKPOINT_METADATA" for step in sorted(steps, key=os.fspath)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in records if path.is_file())).hexdigest()


def _difference(then: Entry, now: Entry) -> str | None:
    if then.get("version") != VERSION:
        return "another release of magjax made it"
    for key, value in now["settings"].items():
        if then["settings"].get(key) != value:
            return f"it had {_flag(key, then['settings'].get(key))}, and this one has {_flag(key, value)}"
    changed = then["model"] != now["model"]
    return f"the model {now['settings']['model']} has changed since" if changed else None


def _flag(key: str, value: object) -> str:
    return (
        f"no --{key}" if value is None or value is False else f"--{key}" + f"={value}" * (value is not True)
    )
