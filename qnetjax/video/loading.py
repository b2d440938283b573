"""The detector of swapped faces, for use from Python."""

from forensics_base.locations import PathLike
from forensics_core.models.loaded import Loaded
from input_pipeline.faces.finder import load_finder
from input_pipeline.media.images import Picture
from input_pipeline.media.video import Frames
from qnetjax.video.model import VideoModel, read_model
from qnetjax.video.people import Result, examine


def load_detector(
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    step: int | None = None,
) -> Loaded[Result]:
    """A workdir, an exported folder or, left out, the shipped model. Raises `UsageError`.

    The result is called with the path of a video or photo, or with uint8 (H, W, 3) RGB pixels, and may raise
    `BadFile`. It gives `score`, `tracks`, `note`, `seconds` and `error`, as `results.json` has them. `batch`
    and `step` are as in `magjax.load_model`; `module`, `params` and `variables` are dicts of `encoder` and
    `aggregator`.
    """
    finder, saved = None if cropped else load_finder(face_model), read_model(model, step)
    detector = VideoModel(saved)

    def judge_one(source: Picture) -> Result:
        frames = Frames(source, detector.rate)
        return examine(frames, finder, detector, lambda _: 0)[0] | {"error": frames.fault}

    params = {name: variables["params"] for name, variables in detector.variables.items()}
    return Loaded(judge_one, detector.modules, params, detector.variables, saved.step)
