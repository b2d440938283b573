"""Loads Q-Net and the video detector for use from Python."""

from forensics_base.locations import PathLike
from forensics_core.models import LoadedModel, or_default
from input_pipeline.faces.crops import faces_in
from input_pipeline.faces.finder import load_finder
from input_pipeline.media.images import Picture, read_upright
from input_pipeline.media.video import Frames
from qnetjax import quality_model, video_model
from qnetjax.onnx_models import scorer_of, video_model_of
from qnetjax.people import Result, judge_people
from qnetjax.scoring import describe_face
from qnetjax.timelines import VideoResult


def load_scorer(
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    step: int | None = None,
) -> LoadedModel[list[Result]]:
    """Loads a Q-Net's workdir or export or, by default, the shipped model. Raises `UsageError`.

    The result is called with a path, a PIL image or uint8 (H, W, 3) RGB pixels, and may raise `BadFile`. It
    gives each face's `box`, `small` and `quality`, the largest first. `batch`, `module`, `params`,
    `variables` and `step` are as in `magjax.load_model`.
    """
    finder = None if cropped else load_finder(face_model)
    saved = quality_model.read_model(model, step)
    scorer = scorer_of(saved)

    def score(picture: Picture) -> list[Result]:
        faces = faces_in(read_upright(picture), finder)
        scored = zip(faces, scorer([face.pixels for face in faces]), strict=True)
        return [describe_face(face.box) | {"quality": quality} for face, quality in scored]

    params = saved.weights.get("qnet", {})
    return LoadedModel(score, scorer.network, params, {"params": params}, saved.step, saved.folder)


def load_detector(
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    step: int | None = None,
) -> LoadedModel[Result]:
    """Loads a video detector's workdir, export or name. Raises `UsageError`.

    The default is `shipped`, or `shipped_base` on an accelerator.

    The result is called with the path of a video or photo, a PIL image or uint8 (H, W, 3) RGB pixels, and may
    raise `BadFile`. It gives `score`, `tracks`, `note`, `seconds` and `error`, as `results.json` has them, in
    a dict that a notebook shows as a timeline. `batch` and `step` are as in `magjax.load_model`; `module`,
    `params` and `variables` are dicts of `encoder` and `aggregator`.
    """
    finder = None if cropped else load_finder(face_model)
    saved = video_model.read_model(or_default(model), step)
    detector = video_model_of(saved)

    def judge(source: Picture) -> Result:
        frames = Frames(source, detector.rate)
        return VideoResult(judge_people(frames, finder, detector, lambda _: 0)[0], error=frames.fault)

    params = {name: variables["params"] for name, variables in detector.variables.items()}
    return LoadedModel(judge, detector.modules, params, detector.variables, saved.step, saved.folder)
