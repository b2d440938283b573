"""The public calls that need no module of their own."""

from ml_collections import ConfigDict

from input_pipeline.files import PathLike
from qnetjax.quality import task
from qnetjax.quality.data import PATHS
from qnetjax.quality.scorer import read_model


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    task.train(config, workdir)


def export(model: PathLike, out: PathLike) -> None:
    """Writes a workdir's model as `model.json` and `weights.safetensors`. Raises `UsageError`."""
    read_model(model).export(out, PATHS)
