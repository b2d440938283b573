"""`qnetjax study`: the paper's two checks of Q-Net against people."""

import functools
import itertools
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.command import Outcome, Result
from forensics_core.runner import run
from forensics_core.study import (
    STUDY_FILES,
    Design,
    Question,
    Ratings,
    check_request,
    read_ratings,
    share,
    write_analysis,
    write_study,
)
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box
from input_pipeline.media.images import read_upright
from qnetjax.scoring import Score

_LEVELS = ("clearly fake", "fake", "unsure", "real", "clearly real")
_DESIGNS = {
    "pairs": Design("pairs", "Which face looks more real?", {"left": "ArrowLeft", "right": "ArrowRight"}),
    "levels": Design("levels", "How real does this face look?", dict(zip(_LEVELS, "12345", strict=True))),
}
_RANGES = 10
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
    resume: bool = False,
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    `design` is `pairs`, drawn at random, or `levels`, whose faces are spread over the score ranges. There
    are up to `count` questions, and no face is shown twice.
    """
    if design not in _DESIGNS:
        raise UsageError(f"--design must be {' or '.join(_DESIGNS)}, not {design!r}.")
    check_request(out, count)
    run(Study(model, cropped, face_model, design, count), paths, out, resume)
    return Path(out, "study.html")


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    found = read_ratings(study, ratings, list(_DESIGNS.values()))
    return (_against_pairs if found.key["design"] == "pairs" else _good_faces)(found, out)


@dataclass
class Study(Score):
    """Scores faces as `qnetjax score` does, and writes a study of them in place of a report."""

    name, template, files = "qnetjax study", None, STUDY_FILES

    design: str
    count: int

    def choose(self, inputs: list[str]) -> list[str]:
        """Draws the files to score. A sample is enough, and a data set may hold millions."""
        most = self.count * (10 if self.design == "levels" else 3)
        return [inputs[index] for index in np.random.default_rng(0).permutation(len(inputs))[:most]]

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """Writes the study, unless the run was stopped."""
        if outcome.pending:
            return {}
        faces = [
            {"path": card["path"], "box": face["box"], "side": side, "quality": face["quality"]}
            for card in outcome.cards
            for face, side in zip(card["faces"], card["sides"], strict=True)
            if self.cropped or not face["small"]  # A small face would shrink all the others too.
        ]
        if len(faces) < 2:
            raise UsageError(f"A study needs at least two faces, and {len(faces)} were found.")
        random.Random(0).shuffle(faces)
        groups: Iterable[Sequence[Face]] = zip(faces[::2], faces[1::2], strict=False)
        if self.design == "levels":
            ranges = [[face for face in faces if _range(face) == index] for index in range(_RANGES)]
            groups = ([face] for turn in itertools.zip_longest(*ranges) for face in turn if face)
        items = [
            Question({"faces": group}, functools.partial(_crops, group), [(f["side"],) * 2 for f in group])
            for group in itertools.islice(groups, self.count)
        ]
        facts = {"notes": outcome.reading_notes, "passed_over": outcome.passed_over}
        write_study(draft, _DESIGNS[self.design], items, outcome.errors, model=self.model_name(), **facts)
        return {}


def _crops(faces: Sequence[Face]) -> list[np.ndarray]:
    return [crop(read_upright(face["path"]), Box(*face["box"])).pixels for face in faces]


def _range(face: Face) -> int:
    return min(int(face["quality"] * _RANGES), _RANGES - 1)


def _against_pairs(ratings: Ratings, out: PathLike) -> dict[str, Any]:
    """Compares Q-Net with the raters, on the pairs that they all answered alike. A tie counts half."""
    complete = [(facts, answers) for facts, answers in ratings.rated() if len(answers) == len(ratings.raters)]
    hits = []
    for facts, answers in complete:
        if len(set(answers)) == 1:
            left, right = (face["quality"] for face in facts["faces"])
            chosen, other = (left, right) if answers[0] == "left" else (right, left)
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
    """Suggests the lowest threshold above which every rated range of scores has mostly good faces."""
    good: list[list[bool]] = [[] for _ in range(_RANGES)]
    for facts, answers in ratings.rated():
        called_real = sum(answer in _LEVELS[3:] for answer in answers)
        good[_range(facts["faces"][0])].append(2 * called_real > len(answers))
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
