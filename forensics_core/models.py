"""Trained models: reading one from a name, a workdir, a checkpoint or an export, and writing an export.

An export is a folder with `model.json` and `weights.safetensors`, and perhaps `trained_on.json`. A model may
also be a folder with an ONNX network, and either kind may be on the hub: see `forensics_core.exchange`.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from forensics_base.errors import UsageError
from forensics_base.locations import Location, PathLike, absolute, local, write_atomically, write_json
from forensics_base.registry import Registry
from forensics_core.config import without_folders
from forensics_core.defaults import PROGRAMS
from forensics_core.exchange.hub import model_folder
from forensics_core.exchange.runtime import OnnxModel, holds_onnx
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree
from forensics_core.migrations import MODEL_MIGRATIONS, MODEL_VERSION, Record, read_migrated
from forensics_core.workdir import find_checkpoint
from input_pipeline.media.images import Picture

SHIPPED, SHIPPED_BASE = "shipped", "shipped_base"  # The second is a larger and slower detector.
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"
Result = TypeVar("Result")


def model_name(model: PathLike | None) -> str:
    """Returns a `--model` as text."""
    return SHIPPED if model is None else os.fspath(model)


def or_default(model: Any) -> Any:
    """Returns the model or, for None, the name of the shipped detector that suits JAX's device.

    Call it before work goes to other processes, which may see other devices.
    """
    return (SHIPPED if on_cpu() else SHIPPED_BASE) if model is None else model


@dataclass(frozen=True)
class SavedModel:
    """A trained model's settings and weights."""

    config: dict[str, Any]
    facts: dict[str, Any]  # what the model's shape took from the data, such as class names
    step: int
    weights: dict[str, Any]  # by network
    calibration: dict[str, Any] = field(default_factory=dict)
    folder: str | None = None  # where it was read from, as an absolute path
    onnx: OnnxModel | None = None  # With this, there are no `weights`, and the config has only a few keys.

    @classmethod
    def named(
        cls,
        model: PathLike | None,
        shipped: Mapping[str, Path],
        tasks: Collection[str],
        others: Sequence[str] = (),
        step: int | None = None,
    ) -> "SavedModel":
        """Reads a model by one of the names in `shipped`, or else from a folder.

        A name wins over a folder of that name, which `./name` reaches. `others` are the names of methods that
        have no weights.
        """
        name = model_name(model)
        if name in others:
            raise UsageError(f"{name} is not a trained model.")
        if name.endswith(".onnx") and os.path.isfile(name):
            raise UsageError(f"Give the folder of {name}, with a {_DESCRIPTION} that describes the network.")
        if name not in shipped and not model_folder(name).is_dir():
            names = ", ".join([*shipped, *others])
            hint = " A method of your own needs --plugin=FILE." if others else ""
            raise UsageError(f"There is no model {name}. Give a workdir, an export or a name: {names}.{hint}")
        return cls.read(shipped.get(name, name), tasks, step)

    @classmethod
    def read(cls, folder: PathLike, tasks: Collection[str], step: int | None = None) -> "SavedModel":
        """Reads a folder's model of one of `tasks`, at `step` or else the newest. Raises `UsageError`."""
        place = model_folder(folder)
        if holds_an_export(place):
            saved = _read_export(place)
        else:
            saved = _read_onnx(place) if holds_onnx(place) else _read_run(place, step)
        if step not in (None, saved.step):
            raise UsageError(f"{folder} holds step {saved.step}, and has no step {step}.")
        if (task := saved.config["task"]) not in tasks:
            if saved.onnx:
                saved.onnx.refuse("task", f"is {task}, which is for another command")
            raise UsageError(
                f"{folder} holds a model for another command: {PROGRAMS.get(task, 'a plug-in')} trained it "
                f"for the task {task}."
            )
        return replace(saved, folder=absolute(place))

    def for_training(self) -> "SavedModel":
        """Returns the model, if training can go on from it. Raises `UsageError`."""
        if self.onnx:
            raise UsageError(
                f"{self.folder} is ONNX, which cannot be trained. Give its workdir or safetensors."
            )
        return self

    def require_known(self, **registries: Registry[Any]) -> None:
        """Refuses a network that is not registered. Each registry is named by its config section."""
        for section in registries.keys() & self.config.keys():
            registries[section].require(self.config[section]["kind"])

    def record(self, paths: Collection[str], figures: Mapping[str, Any] | None = None) -> Record:
        """Returns the model's description for an export. The `data` keys in `paths` lose their folders."""
        return {
            "step": self.step,
            "facts": self.facts,
            "calibration": self.calibration,
            "figures": figures or {},
            "config": self.config | {"data": without_folders(self.config["data"], paths)},
        }

    def export(
        self, folder: PathLike, paths: Collection[str], figures: Mapping[str, Any] | None = None
    ) -> None:
        """Writes an export as safetensors. The other arguments are those of `record`."""
        folder = local(folder)
        check_target(folder)
        arrays = flatten_dict(self.weights, sep="/")
        content = safetensors.numpy.save({name: np.ascontiguousarray(x) for name, x in arrays.items()})
        description = {"version": MODEL_VERSION, "sha256": hashlib.sha256(content).hexdigest()}
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / _WEIGHTS, content)
        write_json(folder / _DESCRIPTION, description | self.record(paths, figures))


@dataclass(frozen=True, repr=False)
class LoadedModel(Generic[Result]):
    """A model that is ready to be called with a picture.

    `module.apply(variables, ...)` runs its Flax module as it was trained, on a batch of any size.
    """

    examine: Callable[[Picture], Result]
    module: Any
    params: Tree
    variables: Tree  # `params`, and `batch_stats` or a frozen backbone if it has them
    step: int
    folder: str | None = None  # as in `SavedModel`; it tells an evaluation what the model was trained on

    def __call__(self, picture: Picture) -> Result:
        return self.examine(picture)

    def batch(self, pictures: Iterable[Picture]) -> list[Result]:
        """Returns a result for each of some paths, arrays or PIL images, or rows of uint8 (N, H, W, 3)."""
        return [self(picture) for picture in pictures]


def holds_an_export(folder: Location) -> bool:
    """Returns whether the folder has both files of an export."""
    return (folder / _DESCRIPTION).is_file() and (folder / _WEIGHTS).is_file()


def check_target(folder: Path) -> None:
    """Refuses to export into a folder that holds anything but another export."""
    if folder.is_file() or (any(folder.glob("[!.]*")) and not holds_an_export(folder)):
        raise UsageError(f"{folder} exists and holds no export. Choose another --out.")


def _read_export(folder: Location) -> SavedModel:
    record = read_migrated(folder / _DESCRIPTION, MODEL_MIGRATIONS)
    if lacking := sorted({"config", "facts", "step"} - record.keys()):
        raise UsageError(f"{folder / _DESCRIPTION} is damaged: it has no {lacking[0]}.")
    content = (folder / _WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != record.get("sha256"):
        raise UsageError(
            f"{folder / _WEIGHTS} is damaged, or does not belong to the {_DESCRIPTION} beside it."
        )
    weights = unflatten_dict(safetensors.numpy.load(content), sep="/")
    calibration = record.get("calibration", {})
    return SavedModel(record["config"], record["facts"], record["step"], weights, calibration)


def _read_onnx(folder: Path) -> SavedModel:
    spec = (model := OnnxModel(folder)).spec
    config = {"task": spec.task, "data": {"rate": spec.rate}}
    return SavedModel(config, dict(spec.facts or {}), spec.step, {}, dict(spec.calibration or {}), onnx=model)


def _read_run(folder: Location, step: int | None) -> SavedModel:
    workdir, own_step = find_checkpoint(folder)
    record = workdir.read()
    from forensics_core.checkpoints import Checkpoints  # Orbax takes seconds to import

    step, weights = Checkpoints(workdir.checkpoints).restore_weights(step if own_step is None else own_step)
    return SavedModel(record["config"], record["facts"], step, weights, workdir.calibration(step))
