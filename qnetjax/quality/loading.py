"""Q-Net, for use from Python."""

from collections.abc import Callable

from input_pipeline.faces.crops import faces_in
from input_pipeline.faces.finder import load_finder
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import Picture, read_upright
from qnetjax.quality.scorer import Scorer, read_model
from qnetjax.quality.scoring import Result, described


def load_scorer(
    model: PathLike | None = None, *, cropped: bool = False, face_model: PathLike | None = None
) -> Callable[[Picture], list[Result]]:
    """A workdir, an exported folder or, left out, the shipped model. Raises `UsageError`.

    The result is called with a path or with uint8 (H, W, 3) RGB pixels, and may raise `BadFile`. It gives
    each face's `box`, `small` and `quality`, the largest first.
    """
    finder, scorer = None if cropped else load_finder(face_model), Scorer(read_model(model))

    def examine(picture: Picture) -> list[Result]:
        faces = faces_in(read_upright(picture), finder)
        qualities = scorer([face.pixels for face in faces])
        return [
            described(face.box) | {"quality": quality} for face, quality in zip(faces, qualities, strict=True)
        ]

    return examine
