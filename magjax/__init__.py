"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_core.config import load_config
    from input_pipeline.builders import prepare
    from input_pipeline.errors import BadFile, RunStopped, UsageError
    from magjax.detection.command import detect
    from magjax.detection.interface import Detection
    from magjax.detection.models import load_model
    from magjax.evaluation.command import evaluate
    from magjax.exporting import export
    from magjax.retouching import retouch
    from magjax.training.task import train

__all__ = [
    "BadFile",
    "Detection",
    "RunStopped",
    "UsageError",
    "detect",
    "evaluate",
    "export",
    "load_config",
    "load_model",
    "prepare",
    "retouch",
    "train",
]

# Imported on first use, so that `magjax detect` does not wait for Orbax, Grain and TFDS.
_HOMES = {
    **dict.fromkeys(("BadFile", "RunStopped", "UsageError"), "input_pipeline.errors"),
    "Detection": "magjax.detection.interface",
    "detect": "magjax.detection.command",
    "evaluate": "magjax.evaluation.command",
    "export": "magjax.exporting",
    "load_config": "forensics_core.config",
    "load_model": "magjax.detection.models",
    "prepare": "input_pipeline.builders",
    "retouch": "magjax.retouching",
    "train": "magjax.training.task",
}
__getattr__ = on_first_use(__name__, _HOMES)
