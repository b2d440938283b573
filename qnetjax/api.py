"""The public calls that serve both of the package's models."""

from ml_collections import ConfigDict

from forensics_core.models.saved import Saved
from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike
from qnetjax.quality import task as quality
from qnetjax.video import task as video


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    if "qnet" not in config and "aggregator" not in config:
        raise UsageError(
            "This is no qnetjax config. Start from a copy of configs/qnet.py or configs/ffiw.py."
        )
    (quality if "qnet" in config else video).train(config, workdir)


def export(model: PathLike, out: PathLike) -> None:
    """Writes a workdir's model as `model.json` and `weights.safetensors`. Raises `UsageError`."""
    saved = Saved.read(model, "micro_batch_size")  # a key that both models have, and MAG has not
    saved.export(out, (*video.PATHS, "face_model") if "aggregator" in saved.config else quality.PATHS)
