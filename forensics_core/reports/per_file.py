"""What a command that takes PATH gives the runner, and what it gets from it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from forensics_core.models.saved import model_name
from forensics_core.reports.out_folder import REPORT_FILES
from forensics_core.reports.outputs import write_picture
from input_pipeline.media.files import IMAGE_SUFFIXES
from input_pipeline.media.images import Photo, read_photo
from input_pipeline.media.video import Frame, is_photo, write_video

Result = dict[str, Any]


@dataclass
class Job:
    """One input."""

    path: str
    place: str  # its outputs are named `<subfolder>/<place><ending>`,
    draft: Path  # and written under this folder
    keep: Callable[..., int]  # from pixels, and a format, to a handle for the template's `source` filter
    upcoming: Sequence[str]  # the next inputs, for a model that works in batches
    note: str | None = None  # the reader's, of how the file was read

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
    cards: list[Result]  # of the inputs that `examine` got through: the result, and what is for the report
    errors: list[str]  # of the others
    reading_notes: dict[str, str]
    passed_over: dict[str, str]
    pending: list[str]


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

    def examine(self, job: Job) -> tuple[Result, Result]:
        """The result's fields, and what only the report needs; both must fit in JSON."""
        raise NotImplementedError

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """The template's values, beside `model` and the outcome's fields. It may write further `files`."""
        raise NotImplementedError
