"""Q-Net, and the detector of swapped faces. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_core.config import load_config
    from input_pipeline.builders.generated_faces import prepare_faces
    from input_pipeline.builders.videos import prepare_videos
    from input_pipeline.errors import BadFile, RunStopped, UsageError
    from qnetjax.api import export, train
    from qnetjax.quality.evaluation import evaluate_quality
    from qnetjax.quality.scoring import filter_faces, load_scorer, score
    from qnetjax.quality.studies import analyse_study, make_study
    from qnetjax.video.detection import detect, load_detector
    from qnetjax.video.evaluation import evaluate_videos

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
    "score",
    "train",
]

_HOMES = {
    **dict.fromkeys(("BadFile", "RunStopped", "UsageError"), "input_pipeline.errors"),
    **dict.fromkeys(("export", "train"), "qnetjax.api"),
    **dict.fromkeys(("filter_faces", "load_scorer", "score"), "qnetjax.quality.scoring"),
    **dict.fromkeys(("analyse_study", "make_study"), "qnetjax.quality.studies"),
    **dict.fromkeys(("detect", "load_detector"), "qnetjax.video.detection"),
    "evaluate_quality": "qnetjax.quality.evaluation",
    "evaluate_videos": "qnetjax.video.evaluation",
    "load_config": "forensics_core.config",
    "prepare_faces": "input_pipeline.builders.generated_faces",
    "prepare_videos": "input_pipeline.builders.videos",
}
__getattr__ = on_first_use(__name__, _HOMES)
