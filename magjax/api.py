"""The public calls that serve all of the package's models."""

import copy
from dataclasses import replace

from ml_collections import ConfigDict

from forensics_core.config import make_absolute, require, require_sane_numbers
from forensics_core.models.export import check_target
from forensics_core.models.saved import Saved
from forensics_core.training import loop
from input_pipeline.errors import UsageError
from input_pipeline.locations import local
from input_pipeline.media.files import PathLike
from magjax.detection.calibration import calibration_for
from magjax.detection.interface import METHODS
from magjax.detection.models import SHIPPED_FOLDER
from magjax.training import task as splices
from magjax.translation import task as translation

_PATHS = {"source", "data_dir", "train_list", "test_list", "images", "masks", "authentic", "photos"}
_PATHS |= {"annotations", "modern", "retro", "class_maps"}
_FREE_KEYS = (
    "data.data_dir",
    "data.validation_examples",
    *(f"inference.{key}" for key in ("sides", "keep_shape", "mirror", "smoothing")),
)


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    if "discriminator" not in config:
        raise UsageError("This is no magjax config. Start from a copy of configs/mag.py.")
    config, task = copy.deepcopy(config), translation if "retro" in config.data else splices
    require_sane_numbers(
        config, under_one=("_share", "dropout", "beta1", "beta2", "average_decay", "smoothing")
    )
    for key in ("data.validation_examples", "discriminator.width"):
        require(config, key, config[key] > 0, "at least 1")
    require(config, "data.size", config.data.size >= 32, "at least 32")
    require(config, "data.max_classes", config.data.max_classes < 256, "under 256")
    task.check(config)
    make_absolute(config.data, _PATHS & set(config.data))
    loop.run(config, workdir, task.build_task, _FREE_KEYS)


def export(model: PathLike, out: PathLike, *, calibrate: bool = False) -> None:
    """Writes a workdir's generators, without its critics, as `model.json` and `weights.safetensors`.

    `calibrate` fits the map and the score on composites of the run's held-out photos. Raises `UsageError`.
    """
    saved = Saved.named(
        model, SHIPPED_FOLDER, "data.edge_width" if calibrate else "discriminator", list(METHODS)
    )
    check_target(local(out))
    weights = {name: values for name, values in saved.weights.items() if not name.endswith("critic")}
    calibration = calibration_for(saved) if calibrate else saved.calibration
    replace(saved, weights=weights, calibration=calibration).export(out, _PATHS & set(saved.config["data"]))
