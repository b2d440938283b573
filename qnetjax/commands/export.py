"""`qnetjax export`."""

from collections.abc import Sequence

from forensics_core import cli
from forensics_core.cli import Parser
from input_pipeline.media.files import PathLike


def export(model: PathLike, out: PathLike, *, step: int | None = None) -> None:
    """Writes a workdir's model as `model.json` and `weights.safetensors`. Raises `UsageError`."""
    from forensics_core.models.saved import Saved
    from qnetjax.tasks import TASKS
    from qnetjax.video.aggregators import AGGREGATORS
    from qnetjax.video.encoders import ENCODERS

    saved = Saved.read(model, TASKS, step)
    saved.require_known(encoder=ENCODERS, aggregator=AGGREGATORS)
    saved.export(out, TASKS[saved.config["task"]].paths)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    qnetjax export --model=runs/qnet --out=my_model
    """
    cli.add_export_flags(parser)
    parser.add_argument("--step", type=int, help="of the checkpoint (default: the newest)")
    flags = parser.parse_args(arguments)
    export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0
