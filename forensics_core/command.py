"""What a command that takes PATH tells the runner, and what it gets back at the end."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from forensics_core.exchange.hub import model_folder
from forensics_core.exchange.runtime import OnnxModel, holds_onnx
from forensics_core.models import model_name
from forensics_core.reports.out_folder import (
    REPORT_FILES,
    output_names,
)
from forensics_core.reports.pages import (
    PictureFile,
)
from input_pipeline.media import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from forensics_core.runner import Job

Result = dict[str, Any]


@dataclass
class Outcome:
    """What has been done so far, in the order of the inputs."""

    results: list[Result]
    cards: list[Result]  # of the inputs that `examine` got through: the result, `sha256`, and what it showed
    errors: list[str]  # of the others
    reading_notes: dict[str, str]
    passed_over: dict[str, str]
    pending: list[str]
    pictures: PictureFile  # on resuming a finished run, it lacks those that the report did not show
    crowded: bool  # see `Job`
    attached: bool  # the page needs files beside it
    with_originals: bool


@dataclass
class Command:
    """A command that takes PATH. A subclass's fields are its flags, which `--resume` requires unchanged."""

    name: ClassVar[str]  # as it is typed: the package, and the command
    template: ClassVar[str | None]  # without one there is neither a report nor results.json
    files: ClassVar[Collection[str]] = REPORT_FILES  # what it writes at the top of --out
    suffixes: ClassVar[Collection[str]] = IMAGE_SUFFIXES
    unpacks: ClassVar[bool] = False  # it also takes such files from ZIPs and PDFs
    shipped: ClassVar[Mapping[str, Path]] = {}  # the folder of each model that has a name

    model: Any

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
        """Returns the endings that an input's file may get in each subfolder: none, if it is turned off."""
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
