"""`magjax export`."""

from dataclasses import replace
from pathlib import Path

from forensics_core.export import check_target
from input_pipeline.files import PathLike
from magjax.detection.calibration import calibration_for
from magjax.detection.models import read_model
from magjax.training.data import PATHS


def export(model: PathLike, out: PathLike, *, calibrate: bool = False) -> None:
    """Writes a workdir's annotator and retoucher as `model.json` and `weights.safetensors`.

    `calibrate` fits the map and the score on composites of the run's held-out photos. Raises `UsageError`.
    """
    saved = read_model(model)
    check_target(Path(out))
    weights = {name: values for name, values in saved.weights.items() if not name.endswith("critic")}
    calibration = calibration_for(saved) if calibrate else saved.calibration
    replace(saved, weights=weights, calibration=calibration).export(out, PATHS)
