"""A trained model's settings and weights, from a workdir or an export alike."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, local, location
from forensics_base.registry import Registry
from forensics_core.config import without_folders
from forensics_core.models.export import holds_an_export, read_export, write_export
from forensics_core.training.workdir import Workdir
from forensics_core.upgrades import upgrade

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
        cls,
        model: PathLike | None,
        shipped: Path,
        tasks: Collection[str],
        others: Sequence[str] = (),
        step: int | None = None,
    ) -> "Saved":
        """A name wins over a folder of that name, which `./name` reaches. `others` are untrained methods."""
        name = model_name(model)
        if name in others:
            raise UsageError(f"{name} is not a trained model.")
        if name != SHIPPED and not location(name).is_dir():
            names, more = (
                ", ".join([SHIPPED, *others]),
                " A method of your own needs --plugin=FILE." * bool(others),
            )
            raise UsageError(f"There is no model {name}. Give a workdir, an export or a name: {names}.{more}")
        return cls.read(shipped if name == SHIPPED else name, tasks, step)

    @classmethod
    def read(cls, folder: PathLike, tasks: Collection[str], step: int | None = None) -> "Saved":
        """A model of one of `tasks`, at `step` or else the newest. Raises `UsageError`."""
        workdir = Workdir(folder)
        if holds_an_export(workdir.path):
            record, weights = read_export(workdir.path)
            upgrade(record["config"])
            if step not in (None, record["step"]):
                raise UsageError(f"{folder} is an export of step {record['step']}, and has no step {step}.")
        elif workdir.holds_a_run():
            from forensics_core.training.checkpoints import Checkpoints  # Orbax takes seconds to import

            record = workdir.read()
            record["step"], weights = Checkpoints(workdir.checkpoints).restore_weights(step)
        else:
            raise UsageError(f"{folder} is neither a workdir nor an exported model.")
        if record["config"]["task"] not in tasks:
            raise UsageError(f"{folder} holds a model for another command.")
        return cls(record["config"], record["facts"], record["step"], weights, record.get("calibration", {}))

    def require_known(self, **registries: Registry[Any]) -> None:
        """Refuses a network that is not registered. Each registry is named by its config section."""
        for section in registries.keys() & self.config.keys():
            registries[section].require(self.config[section]["kind"])

    def export(self, folder: PathLike, paths: Collection[str]) -> None:
        """`paths` are the keys under `data` that name files, and lose their folders."""
        description = {key: getattr(self, key) for key in ("step", "facts", "calibration")}
        config = self.config | {"data": without_folders(self.config["data"], paths)}
        write_export(local(folder), description | {"config": config}, self.weights)
