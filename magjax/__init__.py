"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_core.config import load_config
    from input_pipeline.errors import BadFile, RunStopped, UsageError
    from magjax.commands.detect import detect
    from magjax.commands.evaluate import evaluate
    from magjax.commands.export import export
    from magjax.commands.kid import kid
    from magjax.commands.prepare import prepare, register_dataset
    from magjax.commands.retouch import retouch
    from magjax.commands.study import analyse_study, make_study
    from magjax.commands.translate import translate
    from magjax.detection.interface import Detection, register_method
    from magjax.detection.models import load_model
    from magjax.networks.annotators import register_annotator
    from magjax.tasks import train
    from magjax.translation.translators import register_translator

__all__ = [
    "BadFile",
    "Detection",
    "RunStopped",
    "UsageError",
    "analyse_study",
    "detect",
    "evaluate",
    "export",
    "kid",
    "load_config",
    "load_model",
    "make_study",
    "prepare",
    "register_annotator",
    "register_dataset",
    "register_method",
    "register_translator",
    "retouch",
    "train",
    "translate",
]

# Imported on first use, so that a command waits only for what it needs.
_HOMES = {
    "BadFile": "input_pipeline.errors",
    "Detection": "magjax.detection.interface",
    "RunStopped": "input_pipeline.errors",
    "UsageError": "input_pipeline.errors",
    "analyse_study": "magjax.commands.study",
    "detect": "magjax.commands.detect",
    "evaluate": "magjax.commands.evaluate",
    "export": "magjax.commands.export",
    "kid": "magjax.commands.kid",
    "load_config": "forensics_core.config",
    "load_model": "magjax.detection.models",
    "make_study": "magjax.commands.study",
    "prepare": "magjax.commands.prepare",
    "register_dataset": "magjax.commands.prepare",
    "register_annotator": "magjax.networks.annotators",
    "register_method": "magjax.detection.interface",
    "register_translator": "magjax.translation.translators",
    "retouch": "magjax.commands.retouch",
    "train": "magjax.tasks",
    "translate": "magjax.commands.translate",
}
__getattr__ = on_first_use(__name__, _HOMES)
