"""Q-Net, and the detector of swapped faces. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_base.errors import BadFile, RunStopped, UsageError
    from forensics_core.config import load_config
    from qnetjax.commands.detect import detect
    from qnetjax.commands.evaluate import evaluate_quality, evaluate_videos
    from qnetjax.commands.export import export
    from qnetjax.commands.filter import filter_faces
    from qnetjax.commands.prepare import prepare_faces, prepare_videos, register_dataset
    from qnetjax.commands.score import score
    from qnetjax.commands.study import analyse_study, make_study
    from qnetjax.quality.loading import load_scorer
    from qnetjax.tasks import train
    from qnetjax.video.aggregators import register_aggregator
    from qnetjax.video.encoders import register_encoder
    from qnetjax.video.loading import load_detector

__all__ = [
    "BadFile",
    "RunStopped",
    "UsageError",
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
    "score",
    "train",
]

# Imported on first use, so that a command waits only for what it needs.
_HOMES = {
    "BadFile": "forensics_base.errors.BadFile",
    "RunStopped": "forensics_base.errors.RunStopped",
    "UsageError": "forensics_base.errors.UsageError",
    "analyse_study": "qnetjax.commands.study.analyse_study",
    "detect": "qnetjax.commands.detect.detect",
    "evaluate_quality": "qnetjax.commands.evaluate.evaluate_quality",
    "evaluate_videos": "qnetjax.commands.evaluate.evaluate_videos",
    "export": "qnetjax.commands.export.export",
    "filter_faces": "qnetjax.commands.filter.filter_faces",
    "load_config": "forensics_core.config.load_config",
    "load_detector": "qnetjax.video.loading.load_detector",
    "load_scorer": "qnetjax.quality.loading.load_scorer",
    "make_study": "qnetjax.commands.study.make_study",
    "prepare_faces": "qnetjax.commands.prepare.prepare_faces",
    "prepare_videos": "qnetjax.commands.prepare.prepare_videos",
    "register_dataset": "qnetjax.commands.prepare.register_dataset",
    "register_aggregator": "qnetjax.video.aggregators.register_aggregator",
    "register_encoder": "qnetjax.video.encoders.register_encoder",
    "score": "qnetjax.commands.score.score",
    "train": "qnetjax.tasks.train",
}
__getattr__ = on_first_use(__name__, _HOMES)
