"""Q-Net, and the detector of swapped faces. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_base.registry import lazy_imports

if TYPE_CHECKING:
    from forensics_base.errors import BadFile, RunStopped, UsageError
    from forensics_core.config import load_config
    from input_pipeline.datasets import prepare_faces, prepare_videos
    from qnetjax.loading import load_detector, load_scorer
    from qnetjax.main import detect, export, filter_faces, register_dataset, score
    from qnetjax.quality_evaluation import evaluate_quality
    from qnetjax.studies import analyse_study, make_study
    from qnetjax.tables import add_row, reproduce
    from qnetjax.tasks import train
    from qnetjax.video_evaluation import evaluate_videos
    from qnetjax.video_networks import register_aggregator, register_encoder

__all__ = [
    "BadFile",
    "RunStopped",
    "UsageError",
    "add_row",
    "analyse_study",
    "detect",
    "evaluate_quality",
    "evaluate_videos",
    "export",
    "filter_faces",
    "load_config",
    "load_detector",
    "load_scorer",
    "make_study",
    "prepare_faces",
    "prepare_videos",
    "register_aggregator",
    "register_dataset",
    "register_encoder",
    "reproduce",
    "score",
    "train",
]

# Each name is imported on first use, so that a command waits only for what it needs.
__getattr__ = lazy_imports(__name__, __file__)
