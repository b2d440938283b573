"""`magjax export`, which saves a trained model as safetensors and JSON."""

from collections.abc import Sequence
from dataclasses import replace

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, local
from forensics_core import cli
from forensics_core.cli import Parser

_FALSE_ALARMS = 0.05


def export(
    model: PathLike,
    out: PathLike,
    *,
    calibrate: bool = False,
    step: int | None = None,
    false_alarms: float = _FALSE_ALARMS,
) -> None:
    """Writes a workdir's generators, without its critics, as `model.json` and `weights.safetensors`.

    `calibrate` fits the map and the score on composites of the run's held-out photos, so that
    `false_alarms` of the untouched ones are flagged. Raises `UsageError`.
    """
    if not 0.001 <= false_alarms <= 0.5:
        raise UsageError(f"--false_alarms is a share from 0.001 to 0.5, and not {false_alarms}.")
    if false_alarms != _FALSE_ALARMS and not calibrate:
        raise UsageError("--false_alarms needs --calibrate, which sets the threshold.")
    from forensics_core import trained_on
    from forensics_core.models import SHIPPED, SavedModel, check_target
    from magjax.annotators import ANNOTATORS
    from magjax.calibration import calibration_for
    from magjax.detectors import SHIPPED_FOLDER
    from magjax.methods import METHODS
    from magjax.training import TASKS
    from magjax.translation import TRANSLATORS

    tasks = ["splices"] if calibrate else TASKS
    saved = SavedModel.named(model, {SHIPPED: SHIPPED_FOLDER}, tasks, list(METHODS), step)
    saved.require_known(annotator=ANNOTATORS, translator=TRANSLATORS)
    check_target(local(out))
    weights = {name: values for name, values in saved.weights.items() if not name.endswith("critic")}
    calibration = calibration_for(saved, false_alarms) if calibrate else saved.calibration
    replace(saved, weights=weights, calibration=calibration).export(out, TASKS[saved.config["task"]].paths)
    trained_on.export(model, out)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    magjax export --model=runs/mag_dino --out=my_model --calibrate
    """
    parser.add_argument("--calibrate", action="store_true", help="fit map and score on the held-out photos")
    parser.add_argument(
        "--false_alarms", type=float, default=_FALSE_ALARMS, help="with --calibrate (default: %(default)s)"
    )
    return cli.run_export(export, parser, arguments)
