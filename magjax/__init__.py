"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_base.registry import lazy_imports

if TYPE_CHECKING:
    from forensics_base.errors import BadFile, RunStopped, UsageError
    from forensics_core.config import load_config
    from input_pipeline.datasets import prepare
    from magjax.annotators import register_annotator
    from magjax.commands import detect, export, register_dataset, retouch, translate
    from magjax.detectors import load_model
    from magjax.evaluation import evaluate
    from magjax.kernel_distance import kid
    from magjax.methods import Detection, register_method
    from magjax.studies import analyse_study, make_study
    from magjax.tables import add_row, reproduce
    from magjax.training import train
    from magjax.translation import register_translator

__all__ = [
    "BadFile",
    "Detection",
    "RunStopped",
    "UsageError",
    "add_row",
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
    "reproduce",
    "retouch",
    "train",
    "translate",
]

# Each name is imported on first use, so that a command waits only for what it needs.
__getattr__ = lazy_imports(__name__, __file__)
