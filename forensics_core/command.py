"""What a command that takes PATH tells the runner, and what it gets for each file and at the end."""

import functools
import hashlib
import json
import os
import posixpath
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, ClassVar
from urllib.parse import quote

import numpy as np

from forensics_core.exchange.hub import model_folder
from forensics_core.exchange.runtime import OnnxModel, holds_onnx
from forensics_core.models import model_name
from forensics_core.reports.out_folder import REPORT_FILES, digest, output_names, write_picture
from forensics_core.reports.pages import PictureFile, address, data_address
from input_pipeline.media import IMAGE_SUFFIXES
from input_pipeline.media.archives import Input
from input_pipeline.media.images import Photo, is_photo, palette_png, read_photo
from input_pipeline.media.video import Frame, write_video

Result = dict[str, Any]
ATTACHMENTS = "report_files"  # the subfolder for what has no room in the page


@dataclass
class Job:
    """One input, and the means to write its outputs and to put its pictures in the report."""

    path: str  # For a member of a ZIP or a PDF, this is a temporary copy.
    place: str  # The input's outputs are named `<subfolder>/<place><ending>`.
    draft: Path  # The outputs are written under this folder.
    pictures: PictureFile
    upcoming: Sequence[str]  # A model that works in batches may read these next inputs early.
    crowded: bool  # There are so many inputs that the page can hold only small pictures.
    room: int  # The page can still hold this many bytes of attachments.
    with_originals: bool  # The report may hold the input's private metadata and full path.
    scores_only: bool = False  # No picture is kept, and no file is written.
    note: str | None = None  # The decoder says here if the file was read in an unusual way.
    handles: list[int] = field(default_factory=list)  # Each stands for one of its pictures in the page.
    member: Input | None = None  # It is set if the input came in a ZIP or a PDF.
    on_frame: Callable[[], None] = lambda: None  # It is called for each frame, and may stop the job.
    _attached: int = 0

    @property
    def name(self) -> str:
        """The input's path as the user knows it. The runner puts it in the place of `path` in a result."""
        return self.member.name if self.member else self.path

    def named(self, found: Any) -> Any:
        """Returns a copy of a JSON value, in whose texts `path` is replaced by `name`."""
        path, name = (json.dumps(each)[1:-1] for each in (self.path, self.name))
        return json.loads(json.dumps(found, allow_nan=False).replace(path, name))

    @functools.cached_property
    def sha256(self) -> str | None:
        """The input's digest, or None for a pipe, which cannot be read again."""
        return digest(self.path) if os.path.isfile(self.path) else None

    def photo(self) -> Photo:
        """Decodes the input as a photo. Raises `BadFile`."""
        photo = read_photo(self.path)
        self.note = photo.note
        return photo

    def keep(self, pixels: np.ndarray, palette: np.ndarray | None = None) -> int:
        """Puts a small picture in the page, and returns its handle for the template's `source` filter.

        With a `palette` of RGBA colours, the pixels are their numbers, and are kept without loss.
        """
        if self.scores_only:
            return 0
        if palette is None:
            picture = address(pixels, quality=70 if self.crowded else 85)
        else:
            picture = data_address(palette_png(pixels, palette), "image/png")
        self.handles.append(handle := self.pictures.add(picture))
        return handle

    def attach(self, file: IO[bytes], media_type: str, as_script: bool = False) -> int | str:
        """Puts a large file in the page if there is room, or else beside it. Returns what `source` takes.

        A page on disk may show a file beside it, but can read its pixels only if a script hands them over.
        """
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if size <= self.room:
            self.room -= size
            self.handles.append(handle := self.pictures.add(data_address(file.read(), media_type)))
            return handle
        folders, name = posixpath.split(self.place)
        if folders:  # They may lie above the user's argument, so the report must not name them.
            name = f"{hashlib.sha256(os.fsencode(folders)).hexdigest()[:10]}-{name}"
        self._attached += 1
        name = f"{ATTACHMENTS}/{name}.{self._attached}.{'js' if as_script else media_type.split('/')[1]}"
        with self.output(name).open("wb") as copy:
            if as_script:
                copy.write(
                    b'document.currentScript.picture = "%s";\n' % data_address(file.read(), media_type)
                )
            else:
                shutil.copyfileobj(file, copy)
        return quote(os.fsencode(name))

    def output(self, name: str) -> Path:
        """Returns where to write the output of that name, and makes its folder."""
        (self.draft / name).parent.mkdir(parents=True, exist_ok=True)
        return self.draft / name

    def write_map(self, ending: str, grey: np.ndarray) -> str | None:
        """Writes a PNG to `maps/` and returns its name, unless only scores are wanted."""
        return None if self.scores_only else write_picture(self.draft, f"maps/{self.place}{ending}", grey)

    def write_copy(self, subfolder: str, frames: Iterator[Frame]) -> str:
        """Writes the frames as a PNG if the input is a photo, and otherwise as an MP4. Returns the name."""
        name = f"{subfolder}/{self.place}"
        if is_photo(self.path):
            return write_picture(self.draft, f"{name}.png", next(frames)[1])
        write_video(self.output(f"{name}.mp4"), frames)
        return f"{name}.mp4"


@dataclass
class Outcome:
    """What has been done so far, in the order of the inputs."""

    results: list[Result]
    cards: list[Result]  # Each examined input has one, with its result, its `sha256` and what it shows.
    errors: list[str]  # Each input without a card has one.
    reading_notes: dict[str, str]
    passed_over: dict[str, str]
    pending: list[str]
    pictures: PictureFile  # After a finished run is resumed, it has only those that the report showed.
    crowded: bool  # See `Job`.
    attached: bool  # The page needs files beside it.
    with_originals: bool


@dataclass
class Command:
    """A command that takes PATH. A subclass's fields are its flags, which `--resume` requires unchanged."""

    name: ClassVar[str]  # It is the command as it is typed, such as "magjax detect".
    template: ClassVar[str | None]  # Without one, there is neither a report nor results.json.
    files: ClassVar[Collection[str]] = REPORT_FILES  # It writes these at the top of --out.
    suffixes: ClassVar[Collection[str]] = IMAGE_SUFFIXES
    unpacks: ClassVar[bool] = False  # It also takes files with those suffixes from ZIPs and PDFs.
    gives_scores: ClassVar[bool] = True
    writing_flags: ClassVar[Collection[str]] = ()  # These flags ask for more than scores.
    shipped: ClassVar[Mapping[str, Path]] = {}  # the folder of each model that has a name

    model: Any

    def flags(self) -> dict[str, Any]:
        """Returns the arguments that make this command again, without its loaded models."""
        return {flag.name: getattr(self, flag.name) for flag in fields(self)}

    def model_name(self) -> str:
        """Returns the model's name for results.json and the report."""
        return model_name(self.model)

    def fingerprint(self) -> str:
        """Returns a text that changes when the model does."""
        return fingerprint(self.model_name(), self.shipped)

    def places(self, inputs: list[str]) -> list[str]:
        """Returns the name of each input's outputs."""
        return output_names(inputs)

    def subfolders(self) -> Mapping[str, Collection[str]]:
        """Returns the endings of an input's outputs in each subfolder. An unused subfolder has none."""
        return {}

    def choose(self, inputs: list[str]) -> list[str]:
        """Returns the inputs that are to be examined."""
        return inputs

    def side_files(self, path: str) -> list[Path]:
        """Returns the other files that an input's result depends on."""
        return []

    def side_state(self) -> list[str]:
        """Returns digests of whatever else every result depends on. It is called after `load`."""
        return []

    def blank(self) -> Result:
        """Returns the fields of a result that failed."""
        raise NotImplementedError

    def load(self) -> None:
        """Loads the model, once the inputs and --out have been checked."""
        raise NotImplementedError

    def load_the_rest(self) -> None:
        """Loads the models that `load` leaves until a file needs them."""

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        """Returns the result's fields, and the report's card or None to leave it out. Both fit in JSON."""
        raise NotImplementedError

    def worth_retrying(self, found: Result) -> bool:
        """Returns whether `--resume` does a file with this result again."""
        return bool(found.get("error"))

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """Returns the template's values, beside `model` and the outcome's. It may write further `files`."""
        raise NotImplementedError


def fingerprint(model: str, shipped: Mapping[str, Path]) -> str:
    """Hashes the records of an export, a workdir or a checkpoint. They change when the weights do."""
    folder = model_folder(shipped.get(model, model))
    records = [folder / "model.json", folder / "config.json", folder / "_CHECKPOINT_METADATA"]
    if (folder / "checkpoints").is_dir():
        steps = (step for step in (folder / "checkpoints").iterdir() if step.name.isdecimal())
        records += [step / "_CHECKPOINT_METADATA" for step in sorted(steps, key=os.fspath)]
    content = b"".join(path.read_bytes() for path in records if path.is_file())
    content += OnnxModel(folder).sha256.encode() if holds_onnx(folder) else b""
    return hashlib.sha256(content).hexdigest() if content else ""
