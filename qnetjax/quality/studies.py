"""`qnetjax study`: the paper's two checks of Q-Net against people."""

import functools
import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forensics_core.models.saved import model_name
from forensics_core.reports import outputs
from forensics_core.study.analysis import share, write_analysis
from forensics_core.study.page import Design, Item, check_request, write_study
from forensics_core.study.ratings import Ratings, read_ratings
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.faces.crops import crop, faces_in
from input_pipeline.faces.finder import Box, load_finder
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import read_upright
from qnetjax.quality.scorer import Scorer, read_model

_LEVELS = ("clearly fake", "fake", "unsure", "real", "clearly real")
_DESIGNS = {
    "pairs": Design("pairs", "Which face looks more real?", {"left": "ArrowLeft", "right": "ArrowRight"}),
    "levels": Design("levels", "How real does this face look?", dict(zip(_LEVELS, "12345", strict=True))),
}
_RANGES = 10
_SMALLEST = 40  # pixels; all faces are shown at the smallest one's size, so bystanders are left out
Face = dict[str, Any]


def make_study(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    design: str,
    model: PathLike | None = None,
    *,
    count: int = 100,
    cropped: bool = False,
    face_model: PathLike | None = None,
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    `design` is `pairs`, drawn at random, or `levels`, whose faces are spread over the score ranges. There
    are up to `count` questions, and no face is shown twice.
    """
    if design not in _DESIGNS:
        raise UsageError(f"--design must be {' or '.join(_DESIGNS)}, not {design!r}.")
    check_request(out, count)
    inputs = outputs.inputs_for(paths, out, [])
    finder, scorer = None if cropped else load_finder(face_model), Scorer(read_model(model))
    faces: list[Face] = []
    skipped = []
    # Scoring a sample is enough, and a data set may hold millions.
    drawn = np.random.default_rng(0).permutation(len(inputs))[: count * (10 if design == "levels" else 3)]
    for path in outputs.progress((inputs[index] for index in drawn), len(drawn)):
        try:
            found = faces_in(read_upright(path), finder, name=path)
        except BadFile as error:
            skipped.append(str(error))
            continue
        found = [face for face in found if cropped or face.box.side >= _SMALLEST]
        for face, quality in zip(found, scorer([face.pixels for face in found]), strict=True):
            faces.append({"path": path, "box": list(face.box), "side": len(face.pixels), "quality": quality})
    if len(faces) < 2:
        raise UsageError(
            f"A study needs at least two faces, and {len(faces)} were found. {' '.join(skipped[:1])}".strip()
        )

    random.Random(0).shuffle(faces)
    groups: Iterable[Sequence[Face]] = zip(faces[::2], faces[1::2], strict=False)
    if design == "levels":
        ranges = [[face for face in faces if _range(face) == index] for index in range(_RANGES)]
        groups = ([face] for turn in itertools.zip_longest(*ranges) for face in turn if face)
    items = [
        Item({"faces": group}, functools.partial(_crops, group), [(face["side"],) * 2 for face in group])
        for group in itertools.islice(groups, count)
    ]
    return write_study(out, _DESIGNS[design], items, skipped, model=model_name(model))


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    found = read_ratings(study, ratings, list(_DESIGNS.values()))
    return (_agreement if found.key["design"] == "pairs" else _good_faces)(found, out)


def _crops(faces: Sequence[Face]) -> list[np.ndarray]:
    return [crop(read_upright(face["path"]), Box(*face["box"])).pixels for face in faces]


def _range(face: Face) -> int:
    return min(int(face["quality"] * _RANGES), _RANGES - 1)


def _agreement(ratings: Ratings, out: PathLike) -> dict[str, Any]:
    """A pair is unanimous if every rater answered it, and alike. A tie of scores counts half."""
    complete = [(facts, answers) for facts, answers in ratings.rated() if len(answers) == len(ratings.raters)]
    hits = []
    for facts, answers in complete:
        if len(set(answers)) == 1:
            chosen, other = (face["quality"] for face in facts["faces"][:: 1 if answers[0] == "left" else -1])
            hits.append((chosen > other) + (chosen == other) / 2)
    agreement, unanimous = share(sum(hits), len(hits)), share(len(hits), len(complete))
    summary = "No pair was answered alike by all raters."
    if hits:
        summary = (
            f"Q-Net ordered {agreement['share']:.1%} of the {len(hits)} unanimous pairs as the raters did."
        )
    if len(ratings.raters) < 3:
        summary += " The paper had three raters; with fewer, more pairs are unanimous by chance."
    rows = {"Q-Net agrees with unanimous raters": agreement, "The raters are unanimous": unanimous}
    return write_analysis(
        out, ratings, "Q-Net against raters", rows, summary, agreement=agreement, unanimous=unanimous
    )


def _good_faces(ratings: Ratings, out: PathLike) -> dict[str, Any]:
    """The threshold is the lowest range from which up every range that was rated has mostly good faces."""
    good: list[list[bool]] = [[] for _ in range(_RANGES)]
    for facts, answers in ratings.rated():
        good[_range(facts["faces"][0])].append(
            2 * sum(answer in _LEVELS[3:] for answer in answers) > len(answers)
        )
    rows = {
        f"{i / _RANGES:.1f} to {(i + 1) / _RANGES:.1f}": share(sum(each), len(each))
        for i, each in enumerate(good)
    }
    rated = [index for index in reversed(range(_RANGES)) if good[index]]
    passing = list(itertools.takewhile(lambda index: np.mean(good[index]) > 0.5, rated))
    threshold = passing[-1] / _RANGES if passing else None
    summary = "A face is good if most of its raters called it real or clearly real. " + (
        f"Suggested threshold: {threshold}." if passing else "No threshold gives mostly good faces."
    )
    return write_analysis(out, ratings, "Good faces by score", rows, summary, good=rows, threshold=threshold)
