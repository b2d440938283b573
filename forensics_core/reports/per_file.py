"""What a command that takes PATH gives the runner, and what it gets from it."""

import functools
import itertools
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, ClassVar
from urllib.parse import quote

import numpy as np

from forensics_core.models.saved import SHIPPED, model_name
from forensics_core.reports.journal import fingerprint
from forensics_core.reports.out_folder import REPORT_FILES, digest
from forensics_core.reports.outputs import places, write_picture
from forensics_core.reports.pages import address, data_address
from input_pipeline.media.images import Photo, read_photo
from input_pipeline.media.names import IMAGE_SUFFIXES
from input_pipeline.media.video import Frame, is_photo, write_video

Result = dict[str, Any]
ATTACHMENTS = "report_files"  # the subfolder for what has no room in the page


@dataclass
class Job:
    """One input."""

    path: str
    place: str  # its outputs are named `<subfolder>/<place><ending>`,
    draft: Path  # and written under this folder
    store: Callable[[bytes], int]  # from a `data:` address to a handle for the template's `source` filter
    upcoming: Sequence[str]  # the next inputs, for a model that works in batches
    crowded: bool  # there are so many inputs that the page can hold only small pictures
    room: int  # bytes of attachments that the page can still hold
    note: str | None = None  # the reader's, of how the file was read
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    @functools.cached_property
    def sha256(self) -> str | None:
        return digest(self.path) if os.path.isfile(self.path) else None  # a pipe cannot be read again

    def keep(self, pixels: np.ndarray, format: str = "JPEG") -> int:
        """A small picture, in the page."""
        return self.store(address(pixels, format, 70 if self.crowded else 85))

    def attach(self, file: IO[bytes], kind: str, as_script: bool = False) -> int | str:
        """For the `source` filter: something large, in the page while there is room and then beside it.

        A page on disk may show a file beside it, but can read its pixels only if a script hands them over.
        """
        size, _ = file.seek(0, os.SEEK_END), file.seek(0)
        if size <= self.room:
            self.room -= size
            return self.store(data_address(file.read(), kind))
        name = f"{ATTACHMENTS}/{self.place}.{next(self._numbers)}.{'js' if as_script else kind.split('/')[1]}"
        (self.draft / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.draft / name).open("wb") as copy:
            if as_script:
                copy.write(b'document.currentScript.picture = "%s";\n' % data_address(file.read(), kind))
            else:
                shutil.copyfileobj(file, copy)
        return quote(os.fsencode(name))

    def photo(self) -> Photo:
        photo = read_photo(self.path)
        self.note = photo.note
        return photo

    def write_copy(self, subfolder: str, frames: Iterator[Frame]) -> str:
        """A PNG of a photo, and an MP4 of a video. Returns its name."""
        name = f"{subfolder}/{self.place}"
        if is_photo(self.path):
            return write_picture(self.draft, f"{name}.png", next(frames)[1])
        (self.draft / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(self.draft / f"{name}.mp4", frames)
        return f"{name}.mp4"


@dataclass
class Outcome:
    """What has been done so far, in the order of the inputs."""

    results: list[Result]
    cards: list[Result]  # of the inputs that `examine` got through: the result, `sha256`, and what it showed
    errors: list[str]  # of the others
    reading_notes: dict[str, str]
    passed_over: dict[str, str]
    pending: list[str]
    crowded: bool  # see `Job`
    attached: bool  # the page needs files beside it


@dataclass
class Command:
    """A subclass's fields are its flags. `--resume` refuses to go on with other values."""

    name: ClassVar[str]  # as it is typed: the package, and the command
    template: ClassVar[str | None]  # without one there is neither a report nor results.json
    files: ClassVar[Collection[str]] = REPORT_FILES  # what it writes at the top of --out
    suffixes: ClassVar[Collection[str]] = IMAGE_SUFFIXES
    shipped: ClassVar[Path | None] = None  # the folder of its default model

    model: Any

    def model_name(self) -> str:
        return model_name(self.model)

    def fingerprint(self) -> str:
        """It changes when the model does."""
        name = self.model_name()
        return fingerprint(self.shipped if name == SHIPPED and self.shipped else name)

    def places(self, inputs: list[str]) -> list[str]:
        return places(inputs)

    def subfolders(self) -> Mapping[str, Collection[str]]:
        """Each with the endings that an input's file there may get: none, if a flag turns it off."""
        return {}

    def choose(self, inputs: list[str]) -> list[str]:
        return inputs

    def blank(self) -> Result:
        """The fields of a result that failed."""
        raise NotImplementedError

    def load(self) -> None:
        """Loads the model, once the inputs and --out have been checked."""
        raise NotImplementedError

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        """The result's fields, and what only the report needs, or None to leave it out. Both fit in JSON."""
        raise NotImplementedError

    def worth_retrying(self, found: Result) -> bool:
        """Whether `--resume` does a file with this result again."""
        return bool(found.get("error"))

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """The template's values, beside `model` and the outcome's fields. It may write further `files`."""
        raise NotImplementedError
