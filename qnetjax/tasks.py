"""Names the module that trains each value of a config's `task`, without importing it."""

from ml_collections import ConfigDict

from forensics_base.locations import PathLike
from forensics_core.loop import Tasks

TASKS = Tasks(
    "qnetjax",
    "configs/qnet.py or configs/ffiw.py",
    {"quality": "qnetjax.train_qnet", "video": "qnetjax.train_detector"},
)


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    TASKS.train(config, workdir)
