"""`magjax export`."""

import copy
from dataclasses import replace
from pathlib import Path

from forensics_core.export import check_target
from forensics_core.saved import Saved
from input_pipeline.files import PathLike
from magjax.detection.calibration import calibration_for
from magjax.detection.models import model_folder
from magjax.training.data import without_folders


def export(model: PathLike, out: PathLike, *, calibrate: bool = False) -> None:
    """Writes a workdir's annotator and retoucher as `model.json` and `weights.safetensors`.

    `calibrate` fits the map and the score on composites of the run's held-out photos. Raises `UsageError`.
    """
    saved = Saved.read(model_folder(model), "annotator")
    check_target(Path(out))
    config = copy.deepcopy(saved.config)
    config["data"] = without_folders(config["data"])
    weights = {name: saved.weights[name] for name in ("annotator", "retoucher") if name in saved.weights}
    calibration = calibration_for(saved) if calibrate else saved.calibration
    replace(saved, config=config, weights=weights, calibration=calibration).export(out)
