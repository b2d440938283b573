"""Splice detection with MAG. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_core.config import load_config
    from input_pipeline.builders import prepare
    from input_pipeline.errors import BadFile, RunStopped, UsageError
    from magjax.api import export, train
    from magjax.detection.command import detect
    from magjax.detection.interface import Detection
    from magjax.detection.models import load_model
    from magjax.evaluation.command import evaluate
    from magjax.retouching import retouch
    from magjax.studies import analyse_study, make_study
    from magjax.translation.command import translate
    from magjax.translation.kid import kid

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
    "retouch",
    "train",
    "translate",
]

# Imported on first use, so that `magjax detect` does not wait for Orbax, Grain and TFDS.
_HOMES = {
    **dict.fromkeys(("BadFile", "RunStopped", "UsageError"), "input_pipeline.errors"),
    **dict.fromkeys(("export", "train"), "magjax.api"),
    **dict.fromkeys(("analyse_study", "make_study"), "magjax.studies"),
    "Detection": "magjax.detection.interface",
    "detect": "magjax.detection.command",
    "evaluate": "magjax.evaluation.command",
    "kid": "magjax.translation.kid",
    "load_config": "forensics_core.config",
    "load_model": "magjax.detection.models",
    "prepare": "input_pipeline.builders",
    "retouch": "magjax.retouching",
    "translate": "magjax.translation.command",
}
__getattr__ = on_first_use(__name__, _HOMES)
