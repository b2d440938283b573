"""Figures with intervals that resample people, since the videos of one person are not independent."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.table2.tiled import person_of
from forensics_core.evaluation import Row
from forensics_core.metrics import THRESHOLD, Ranking

TITLES = ("accuracy", "AUC", "localisation mAP")
_RESAMPLES = 500


def resampled(rows: Sequence[Row]) -> np.ndarray:
    """Returns (1 + resamples, 3) figures, the whole set's first. The draws are always the same."""
    people = sorted({person_of(row["path"]) for row in rows})
    videos, tracks = [], []
    for person in people:
        own = [row for row in rows if person_of(row["path"]) == person]
        videos.append(np.array([(row["score"] or 0, row["fake"]) for row in own]))
        tracks.append(np.array([(t["score"], t["swapped"]) for row in own for t in row["tracks"]], float))

    def figures(drawn: Sequence[int]) -> tuple[float, ...]:
        (scores, fake), (own, swapped) = (
            np.concatenate([each[i] for i in drawn]).T for each in (videos, tracks)
        )
        accuracy = ((scores > THRESHOLD) == fake).mean()
        return accuracy, Ranking.of(scores, fake > 0).auc(), Ranking.of(own, swapped > 0).average_precision()

    draws = np.random.default_rng(0).integers(len(people), size=(_RESAMPLES, len(people)))
    return 100 * np.array([figures(drawn) for drawn in (range(len(people)), *draws)])


def cells(values: np.ndarray, sign: str = "") -> list[str]:
    """Formats the result of `resampled`, or a mean or a difference of several, as table cells."""
    lows, highs = np.quantile(values[1:], [0.025, 0.975], axis=0)
    return [
        f"{v:{sign}.1f} ({low:.0f} to {high:.0f})"
        for v, low, high in zip(values[0], lows, highs, strict=True)
    ]


def markdown(titles: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([name, *row] for name, row in rows.items())]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
