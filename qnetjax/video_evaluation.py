"""Scores detectors on sets of videos, and hands the figures to the writer."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.progress import progress
from forensics_core.evaluation import Row, Scores, check_distinct, write_sets
from forensics_core.intervals import Statistic, of_scores, rate
from forensics_core.metrics import Ranking
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout
from qnetjax.video.sources import Source
from qnetjax.video_methods import Method, Trial, Unusable

TABLE = "videos.csv"
_ALL = "_with_no_face"
_VIDEOS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "f1": "F1",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
}
_TRACKS = {"localisation_map": "localisation mAP", "ranked_first": "swapped ranks first"}
TITLES = _VIDEOS | _TRACKS
_LAYOUT = Layout(
    {
        "Videos in which a face was judged": _VIDEOS,
        "All videos, with no face taken as not flagged": {
            key + _ALL: f"{title}, all" for key, title in _VIDEOS.items()
        },
        "Tracks": _TRACKS,
    },
    counts=("fake", "real", "no_face", "no_face_fake", "skipped"),
    headline=("auc", "auc" + _ALL),
)


def compare(sets: Mapping[str, Source], methods: Sequence[Method], folder: Path) -> dict[str, Any]:
    """Returns the content of `metrics.json`."""
    check_distinct([method.name for method in methods])
    scores = {name: _score(name, source, methods) for name, source in sets.items()}
    metrics = {
        name: scores[name].metrics(statistics, functools.partial(_counts, len(source.labelled.skipped)))
        for name, source in sets.items()
    }
    notes = [
        f"{name}: {method} found no face to judge in {count} of {count + own['fake'] + own['real']}, "
        f"of which {own['no_face_fake']} fake."
        for name in sets
        for method, own in metrics[name].items()
        if (count := own["no_face"])
    ]
    return write_sets(folder, Report("qnetjax", "videos.html"), _LAYOUT, scores, metrics, TABLE, notes)


def _score(name: str, source: Source, methods: Sequence[Method]) -> Scores:
    scores = Scores(source.labelled.notes, by_method={method.name: [] for method in methods})
    videos = source.labelled.videos
    for sentence in source.labelled.skipped:
        scores.leave_out(sentence)
    for video in progress(videos, len(videos), name):
        trial, rows, unusable = Trial(name, source, video), list[Row](), ""
        for method in methods:
            row: Row = {"model": method.name, "path": video.name, "error": None, "fake": video.fake}
            rows.append(row | {"score": None, "tracks": []})
            try:
                rows[-1] |= method.judge(trial)
            except BadFile as error:
                rows[-1]["error"] = str(error)
                unusable = str(error) if isinstance(error, Unusable) else unusable
        if unusable:  # then no method is blamed for failing on it
            scores.leave_out(unusable)
        for row in rows:
            scores.add(row["model"], row | {"error": row["error"] and (unusable or row["error"])})
    return scores


def statistics(rows: Sequence[Row]) -> dict[str, Statistic]:
    """Intervals resample whole videos."""
    read = {index: row for index, row in enumerate(rows) if not row["error"]}
    judged = {index: row for index, row in read.items() if row["score"] is not None}
    with_faces, everything = (
        of_scores(
            *({i: r["score"] or 0 for i, r in some.items() if r["fake"] == fake} for fake in (True, False))
        )
        for some in (judged, read)
    )
    labelled = {
        i: np.reshape(
            [(t["score"], t["swapped"]) for t in row["tracks"] if t["swapped"] is not None], (-1, 2)
        )
        for i, row in judged.items()
    }
    several = {index: tracks for index, tracks in labelled.items() if len(set(tracks[:, 1])) == 2}

    def localisation(*drawn: np.ndarray) -> np.ndarray:
        draws = (np.concatenate([labelled[index] for index in chosen]) for chosen in np.hstack(drawn))
        return np.array([Ranking.of(tracks[:, 0], tracks[:, 1] > 0).average_precision() for tracks in draws])

    places = [
        {i: i for i, tracks in labelled.items() if tracks[:, 1].any() == kind} for kind in (True, False)
    ]
    first = {i: t[t[:, 1] > 0, 0].max() > t[t[:, 1] == 0, 0].max() for i, t in several.items()}
    return {
        **with_faces,
        **{key + _ALL: statistic for key, statistic in everything.items()},
        "localisation_map": Statistic(localisation, places),
        "ranked_first": Statistic(rate, [first]),
    }


def _counts(skipped: int, rows: Sequence[Row]) -> Row:
    kinds = [row["fake"] for row in rows if row["score"] is not None]
    faceless = [row["fake"] for row in rows if row["score"] is None and not row["error"]]
    return {
        "fake": kinds.count(True),
        "real": kinds.count(False),
        "no_face": len(faceless),
        "no_face_fake": faceless.count(True),
        "skipped": skipped + len(rows) - len(kinds) - len(faceless),
    }
