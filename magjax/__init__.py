"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_base.errors import BadFile, RunStopped, UsageError
    from forensics_core.config import load_config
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
    "BadFile": "forensics_base.errors.BadFile",
    "Detection": "magjax.detection.interface.Detection",
    "RunStopped": "forensics_base.errors.RunStopped",
    "UsageError": "forensics_base.errors.UsageError",
    "analyse_study": "magjax.commands.study.analyse_study",
    "detect": "magjax.commands.detect.detect",
    "evaluate": "magjax.commands.evaluate.evaluate",
    "export": "magjax.commands.export.export",
    "kid": "magjax.commands.kid.kid",
    "load_config": "forensics_core.config.load_config",
    "load_model": "magjax.detection.models.load_model",
    "make_study": "magjax.commands.study.make_study",
    "prepare": "magjax.commands.prepare.prepare",
    "register_dataset": "magjax.commands.prepare.register_dataset",
    "register_annotator": "magjax.networks.annotators.register_annotator",
    "register_method": "magjax.detection.interface.register_method",
    "register_translator": "magjax.translation.translators.register_translator",
    "retouch": "magjax.commands.retouch.retouch",
    "train": "magjax.tasks.train",
    "translate": "magjax.commands.translate.translate",
}
__getattr__ = on_first_use(__name__, _HOMES)
