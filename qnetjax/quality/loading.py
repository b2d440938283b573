"""Q-Net, for use from Python."""

from forensics_base.locations import PathLike
from forensics_core.models.loaded import Loaded
from forensics_core.reports.per_file import Result
from input_pipeline.faces.crops import faces_in
from input_pipeline.faces.finder import load_finder
from input_pipeline.media.images import Picture, read_upright
from qnetjax.quality.scorer import Scorer, read_model
from qnetjax.quality.scoring import described


def load_scorer(
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    step: int | None = None,
) -> Loaded[list[Result]]:
    """A workdir, an exported folder or, left out, the shipped model. Raises `UsageError`.

    The result is called with a path or with uint8 (H, W, 3) RGB pixels, and may raise `BadFile`. It gives
    each face's `box`, `small` and `quality`, the largest first. `batch`, `module`, `params`, `variables` and
    `step` are as in `magjax.load_model`.
    """
    finder, scorer = None if cropped else load_finder(face_model), Scorer(saved := read_model(model, step))

    def examine(picture: Picture) -> list[Result]:
        faces = faces_in(read_upright(picture), finder)
        qualities = scorer([face.pixels for face in faces])
        return [
            described(face.box) | {"quality": quality} for face, quality in zip(faces, qualities, strict=True)
        ]

    return Loaded(
        examine, scorer.network, saved.weights["qnet"], {"params": saved.weights["qnet"]}, saved.step
    )
