"""A trained model's settings and weights, from a workdir or an export alike."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from forensics_core.config import flatten, without_folders
from forensics_core.models.export import holds_an_export, read_export, write_export
from forensics_core.training.workdir import Workdir
from input_pipeline.errors import UsageError
from input_pipeline.locations import local, location
from input_pipeline.media.files import PathLike

SHIPPED = "shipped"


def model_name(model: PathLike | None) -> str:
    return SHIPPED if model is None else os.fspath(model)


@dataclass(frozen=True)
class Saved:
    config: dict[str, Any]
    facts: dict[str, Any]  # what the model's shape took from the data
    step: int
    weights: dict[str, Any]  # by network
    calibration: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(
        cls, model: PathLike | None, shipped: Path, section: str, others: Sequence[str] = ()
    ) -> "Saved":
        """A name wins over a folder of that name, which `./name` reaches. `others` are untrained methods."""
        name = model_name(model)
        if name in others:
            raise UsageError(f"{name} is not a trained model.")
        if name != SHIPPED and not location(name).is_dir():
            names = ", ".join([SHIPPED, *others])
            raise UsageError(f"There is no model {name}. Give a workdir, an export or a name: {names}.")
        return cls.read(shipped if name == SHIPPED else name, section)

    @classmethod
    def read(cls, folder: PathLike, section: str) -> "Saved":
        """`section` is a config key or section that models of the wanted kind have. Raises `UsageError`."""
        workdir = Workdir(folder)
        if holds_an_export(workdir.path):
            record, weights = read_export(workdir.path)
        elif workdir.holds_a_run():
            from forensics_core.training.checkpoints import Checkpoints  # Orbax takes seconds to import

            record = workdir.read()
            record["step"], weights = Checkpoints(workdir.checkpoints).restore_weights()
        else:
            raise UsageError(f"{folder} is neither a workdir nor an exported model.")
        if not any(f"{key}.".startswith(f"{section}.") for key, _ in flatten(record["config"])):
            raise UsageError(f"{folder} holds a model for another command.")
        return cls(record["config"], record["facts"], record["step"], weights, record.get("calibration", {}))

    def export(self, folder: PathLike, paths: Collection[str]) -> None:
        """`paths` are the keys under `data` that name files, and lose their folders."""
        description = {key: getattr(self, key) for key in ("step", "facts", "calibration")}
        config = self.config | {"data": without_folders(self.config["data"], paths)}
        write_export(local(folder), description | {"config": config}, self.weights)
