"""A file for each value of a config's `task`. Each checks the config, and hands its pieces to the loop."""

from ml_collections import ConfigDict

from forensics_base.locations import PathLike
from forensics_core.training.tasks import Tasks

TASKS = Tasks(
    "magjax",
    "configs/mag.py",
    {
        "splices": "magjax.tasks.splices",
        "translation": "magjax.tasks.translation",
        "mantra": "magjax.tasks.mantra",
        "lsc": "magjax.tasks.lsc",
    },
)


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    TASKS.train(config, workdir)
