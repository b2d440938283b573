"""`qnetjax evaluate`, for video detectors."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from forensics_core.models.saved import SHIPPED, model_name
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from forensics_core.reports.ranking import THRESHOLD, Ranking, Statistic, auc_between, estimate
from forensics_core.versioned import write_json
from input_pipeline.builders.videos import prepare_videos, read_videos
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.faces import video_sets
from input_pipeline.faces.tracks import UNKNOWN, Tracks
from input_pipeline.media.files import PathLike, listed
from qnetjax.video.model import Evidence, VideoModel, read_model
from qnetjax.video.other_tools import read_scores

VERSION = 1
TITLES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
    "localisation_map": "localisation mAP",
    "ranked_first": "swapped ranks first",
}
Row = dict[str, Any]


def evaluate_videos(
    out: PathLike,
    data: PathLike | None = None,
    models: Iterable[PathLike] = (),
    *,
    dataset: str | None = None,
    data_dir: PathLike | None = None,
    split: str | None = None,
    scores: Iterable[PathLike] = (),
    cropped: bool = False,
    face_model: PathLike | None = None,
) -> dict[str, dict[str, Any]]:
    """Scores detectors on a data set, or on `data`'s `real/` and `fake/`. Returns each one's figures.

    `scores` are other tools' CSVs. The other arguments are the command's flags. Raises `UsageError`.
    """
    scores = listed(scores)
    models = listed(models) or [SHIPPED] * (not scores)
    if dataset and not cropped:
        videos = read_videos(
            prepare_videos(dataset, data, data_dir, face_model=face_model), split or "validation"
        )
    elif data and not dataset and split in (None, "all"):
        videos = video_sets.open_folders(
            data, video_sets.open_cache(data_dir, face_model, cropped or not models)
        )
    else:
        raise UsageError(
            "Give either --dataset, which has splits, or --data with real/ and fake/, which may be --cropped."
        )
    tools = {os.fspath(path): read_scores(path, [video.name for video in videos.videos]) for path in scores}
    detectors = {model_name(model): VideoModel(read_model(model)) for model in models}
    folder, rows = outputs.make_folder(out), list[Row]()
    for video in outputs.progress(videos.videos, len(videos.videos)):
        blank = {"path": video.name, "error": None, "fake": video.fake, "score": None, "tracks": []}
        try:
            found = video.tracks() if detectors else None
            rows += [
                {"model": name} | blank | _judged(detector, found)
                for name, detector in detectors.items()
                if found
            ]
        except BadFile as error:
            rows += [{"model": name} | blank | {"error": str(error)} for name in detectors]
        for name, given in tools.items():
            missing = None if video.name in given else f"{name} has no score for {video.name}."
            rows.append({"model": name} | blank | {"score": given.get(video.name), "error": missing})

    errors = list(dict.fromkeys([*videos.skipped, *(row["error"] for row in rows if row["error"])]))
    for sentence in errors:
        logging.getLogger("magjax").warning("Skipped: %s", sentence)
    names = [*detectors, *tools]
    metrics = {
        name: summarise([row for row in rows if row["model"] == name], len(videos.skipped)) for name in names
    }
    write_json(folder / "metrics.json", metrics)
    outputs.write_results(folder, names, rows)
    outputs.write_table(folder / "videos.csv", [row | {"tracks": len(row["tracks"])} for row in rows])
    title = f"{dataset}, {split or 'validation'}" if dataset else str(data)
    Report("qnetjax", "videos.html").write(folder, title=title, metrics=metrics, titles=TITLES, errors=errors)
    return metrics


def _judged(detector: VideoModel, found: Tracks) -> Row:
    ys = []
    for track in range(len(found.labels)):
        evidence = Evidence(detector)
        for row in found.rows(track):
            evidence.add(found.face(row).pixels)
        ys.append(evidence.y())
    if not ys:
        return {}
    score, scores, attention = detector.decide(ys)
    swapped = [None if label == UNKNOWN else bool(label) for label in found.labels]
    tracks = zip(swapped, scores, attention, strict=True)
    return {
        "score": score,
        "tracks": [dict(zip(("swapped", "score", "attention"), t, strict=True)) for t in tracks],
    }


def summarise(rows: Sequence[Mapping[str, Any]], skipped: int = 0) -> dict[str, Any]:
    """One method's entry in `metrics.json`. Intervals resample whole videos."""
    scored = [row for row in rows if row["score"] is not None]
    fake, real = ([row["score"] for row in scored if row["fake"] == kind] for kind in (True, False))
    labelled = [
        np.reshape([(t["score"], t["swapped"]) for t in row["tracks"] if t["swapped"] is not None], (-1, 2))
        for row in scored
    ]
    several = [tracks for tracks in labelled if len(set(tracks[:, 1])) == 2]

    def localisation(*chosen: np.ndarray) -> float:
        tracks = np.concatenate([labelled[index] for index in np.concatenate(chosen)])
        return Ranking.of(tracks[:, 0], tracks[:, 1] > 0).average_precision()

    statistics: dict[str, Statistic] = {
        "accuracy": (np.mean, [[(row["score"] > THRESHOLD) == row["fake"] for row in scored]]),
        "auc": (auc_between, [fake, real]),
        "detection_rate": (np.mean, [[score > THRESHOLD for score in fake]]),
        "false_alarm_rate": (np.mean, [[score > THRESHOLD for score in real]]),
        "localisation_map": (
            localisation,
            [
                [i for i, tracks in enumerate(labelled) if tracks[:, 1].any() == kind]
                for kind in (True, False)
            ],
        ),
        "ranked_first": (np.mean, [[t[t[:, 1] > 0, 0].max() > t[t[:, 1] == 0, 0].max() for t in several]]),
    }
    return {
        "version": VERSION,
        **estimate(statistics),
        "fake": len(fake),
        "real": len(real),
        "no_face": sum(row["score"] is None and not row["error"] for row in rows),
        "skipped": skipped + sum(bool(row["error"]) for row in rows),
    }
