"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_base.registry import lazy_imports

if TYPE_CHECKING:
    from forensics_base.errors import BadFile, RunStopped, UsageError
    from forensics_core.config import load_config
    from input_pipeline.datasets import prepare
    from magjax.commands.detect import detect
    from magjax.commands.evaluate import evaluate
    from magjax.commands.kid import kid
    from magjax.commands.prepare import register_dataset
    from magjax.commands.retouch import retouch
    from magjax.commands.study import analyse_study, make_study
    from magjax.commands.translate import translate
    from magjax.detection.interface import Detection, register_method
    from magjax.detection.models import load_model
    from magjax.exporting import export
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

# Each name is imported on first use, so that a command waits only for what it needs.
__getattr__ = lazy_imports(__name__, __file__)
