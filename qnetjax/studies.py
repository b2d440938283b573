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
from forensics_core.reports.per_file import Outcome, Result
from forensics_core.study.analysis import share, write_analysis
from forensics_core.study.page import STUDY_FILES, Design, Item, write_study
from forensics_core.study.ratings import Ratings
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box
from input_pipeline.media.images import read_upright
from qnetjax.quality.scoring import Score

_LEVELS = ("clearly fake", "fake", "unsure", "real", "clearly real")
DESIGNS = {
    "pairs": Design("pairs", "Which face looks more real?", {"left": "ArrowLeft", "right": "ArrowRight"}),
    "levels": Design("levels", "How real does this face look?", dict(zip(_LEVELS, "12345", strict=True))),
}
_RANGES = 10
Face = dict[str, Any]


@dataclass
class Study(Score):
    name, template, files = "qnetjax study", None, STUDY_FILES

    design: str
    count: int

    def choose(self, inputs: list[str]) -> list[str]:
        """Scoring a sample is enough, and a data set may hold millions."""
        most = self.count * (10 if self.design == "levels" else 3)
        return [inputs[index] for index in np.random.default_rng(0).permutation(len(inputs))[:most]]

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        if outcome.pending:
            return {}
        faces = [
            {"path": card["path"], "box": face["box"], "side": side, "quality": face["quality"]}
            for card in outcome.cards
            for face, side in zip(card["faces"], card["sides"], strict=True)
            if self.cropped or not face["small"]  # all are shown at the smallest one's size
        ]
        if len(faces) < 2:
            raise UsageError(f"A study needs at least two faces, and {len(faces)} were found.")
        random.Random(0).shuffle(faces)
        groups: Iterable[Sequence[Face]] = zip(faces[::2], faces[1::2], strict=False)
        if self.design == "levels":
            ranges = [[face for face in faces if _range(face) == index] for index in range(_RANGES)]
            groups = ([face] for turn in itertools.zip_longest(*ranges) for face in turn if face)
        items = [
            Item({"faces": group}, functools.partial(_crops, group), [(face["side"],) * 2 for face in group])
            for group in itertools.islice(groups, self.count)
        ]
        facts = {"notes": outcome.reading_notes, "passed_over": outcome.passed_over}
        write_study(draft, DESIGNS[self.design], items, outcome.errors, model=self.model_name(), **facts)
        return {}


def _crops(faces: Sequence[Face]) -> list[np.ndarray]:
    return [crop(read_upright(face["path"]), Box(*face["box"])).pixels for face in faces]


def _range(face: Face) -> int:
    return min(int(face["quality"] * _RANGES), _RANGES - 1)


def against_pairs(ratings: Ratings, out: PathLike) -> dict[str, Any]:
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


def good_faces(ratings: Ratings, out: PathLike) -> dict[str, Any]:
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
