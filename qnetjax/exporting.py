"""`qnetjax export`, which saves a trained model as safetensors and JSON."""

from collections.abc import Sequence

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, local
from forensics_core import cli
from forensics_core.cli import Parser
from input_pipeline.media.files import listed
from qnetjax.commands._flags import add_face_model


def export(
    model: PathLike,
    out: PathLike,
    *,
    step: int | None = None,
    calibrate: PathLike | Sequence[PathLike] = (),
    face_model: PathLike | None = None,
    data_dir: PathLike | None = None,
) -> None:
    """Writes a workdir's model as `model.json` and `weights.safetensors`. Raises `UsageError`.

    `calibrate` are folders of honest videos and photos that a video detector was not trained on. Its scores
    are then set to flag about 5% of such files, whatever their length and their number of people.
    """
    from forensics_core import trained_on
    from forensics_core.models import SavedModel, check_target
    from qnetjax.tasks import TASKS
    from qnetjax.train_detector import calibrated
    from qnetjax.video_networks import AGGREGATORS, ENCODERS

    if calibrate is True:  # type: ignore[comparison-overlap]  # as magjax's export takes it
        raise UsageError("calibrate takes folders of honest videos and photos.")
    saved = SavedModel.read(model, ["video"] if calibrate else TASKS, step)
    saved.require_known(encoder=ENCODERS, aggregator=AGGREGATORS)
    if calibrate:
        check_target(local(out))
        saved = calibrated(saved, listed(calibrate), data_dir, face_model)
    saved.export(out, TASKS[saved.config["task"]].paths)
    trained_on.export(model, out)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    qnetjax export --model=runs/qnet --out=my_model
    """
    parser.add_argument(
        "--calibrate",
        nargs="+",
        default=(),
        metavar="DIR",
        help="honest videos and photos, to set the scores by",
    )
    add_face_model(parser)
    cli.add_data_dir(parser)
    return cli.run_export(export, parser, arguments)
