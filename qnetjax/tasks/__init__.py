"""A file for each value of a config's `task`. Each checks the config, and hands its pieces to the loop."""

from ml_collections import ConfigDict

from forensics_base.locations import PathLike
from forensics_core.training.tasks import Tasks

TASKS = Tasks(
    "qnetjax",
    "configs/qnet.py or configs/ffiw.py",
    {"quality": "qnetjax.tasks.quality", "video": "qnetjax.tasks.video"},
)


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    TASKS.train(config, workdir)
