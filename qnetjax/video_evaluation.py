"""`qnetjax evaluate` on videos: scores trained detectors, users' functions and other tools' scores."""

import functools
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core import evaluation
from forensics_core.evaluation import Row, Unusable
from forensics_core.evaluation_flags import Paths, as_list, paired
from forensics_core.exchange.scores import scores_of
from forensics_core.intervals import Statistic, average_precision, detection_statistics, rate
from forensics_core.models import model_name, or_default
from forensics_core.reports.out_folder import OutFolder
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout, Metrics, Summary, short_names
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import UNKNOWN, Tracks
from input_pipeline.items import Item, ItemSet
from input_pipeline.sources import Source, open_source
from qnetjax.onnx_models import video_model_of
from qnetjax.video_caches import FeatureCache
from qnetjax.video_model import VideoModel, read_model

Detector = Callable[[str], float | Mapping[str, Any] | None]  # from a path; None says that there is no face
_ALL = "_with_no_face"
_VIDEOS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "f1": "F1",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
}
_ALL_VIDEOS = {key + _ALL: f"{title}, all" for key, title in _VIDEOS.items()}
_TRACKS = {"localisation_map": "localisation mAP", "ranked_first": "swapped ranks first"}
TITLES = _VIDEOS | _TRACKS
LAYOUT = Layout(
    {
        "Videos in which a face was judged": _VIDEOS,
        "All videos, with no face taken as not flagged": _ALL_VIDEOS,
        "Tracks": _TRACKS,
    },
    headline=("auc", "auc" + _ALL),
    decisive={"auc" + _ALL: "AUC over all videos"},
    counts=("fake", "real", "no_face", "no_face_fake", "skipped", "training_files_left_out"),
    rows_file="videos.csv",
)


def evaluate_videos(
    out: PathLike,
    data: Paths = None,
    models: Iterable[PathLike | Detector] | Mapping[str, PathLike | Detector] = (),
    *,
    dataset: str | Sequence[str | None] | None = None,
    data_dir: PathLike | None = None,
    split: str | Sequence[str | None] | None = None,
    manifest: Paths = None,
    scores: Iterable[PathLike] = (),
    cropped: bool = False,
    face_model: PathLike | None = None,
    with_trained_on: bool = False,
) -> dict[str, Any]:
    """Scores detectors on data sets, on folders with `real/` and `fake/`, and on manifests.

    Returns each method's figures or, of several sets, each set's methods. `models` may hold functions from a
    video's path to a score, or to a result like `load_detector`'s. `scores` are other tools' CSVs. The other
    arguments are the command's flags, with a list for a repeated one. Raises `UsageError`.
    """
    folders, tables = as_list(data) or [None] * len(as_list(dataset)), as_list(manifest)
    names = paired("dataset", dataset, data=folders)
    given = [name or folder for name, folder in zip(names, folders, strict=True)] + tables
    splits = paired("split", split, shared=True, dataset=list(filter(None, names)), manifest=tables)
    splits_a_folder = not splits and set(as_list(split)) - {"all"}
    if not given or not all(given) or splits_a_folder or (cropped and any(names)):
        raise UsageError(
            "Give either --dataset, which has splits, or --data with real/ and fake/, which may be "
            "--cropped, or --manifest."
        )
    with OutFolder(out, [*evaluation.FILES, LAYOUT.rows_file]) as folder:
        tools = list(dict.fromkeys(map(os.fspath, as_list(scores))))
        chosen = [(name or _name_of(model), model) for name, model in evaluation.named_models(models)]
        if not chosen and not tools:
            chosen = [(or_default(None),) * 2]
        evaluation.check_distinct([*(name for name, _ in chosen), *tools])
        trained = {name: _load(model, data_dir) for name, model in chosen if not callable(model)}

        track_rate = max([RATE, *(detector.rate for detector in trained.values())])
        source = functools.partial(
            Source, media="video", data_dir=data_dir, face_model=face_model, rate=track_rate
        )
        no_finder = cropped or not trained  # Only a trained model needs faces to be found.
        sources = [
            source("dataset", path, dataset=name) if name else source("folders", path, cropped=no_finder)
            for name, path in zip(names, folders, strict=True)
        ]
        sources += [source("manifest", path, cropped=no_finder) for path in tables]
        splits = [None if each.kind == "folders" else splits.pop(0) for each in sources]
        sets = dict(zip(short_names(given), map(open_source, sources, splits), strict=True))

        methods: dict[str, Callable[[Trial], Row]] = {}
        for name, model in chosen:
            if callable(model):
                methods[name] = functools.partial(_call, name, model)
            else:
                methods[name] = functools.partial(_judge, name, trained[name])
        methods |= {tool: _table_method(tool, sets) for tool in tools}
        keep = [with_trained_on or each == "train" for each in splits]
        test_sets = evaluation.drop_training_files(sets, dict(chosen), data_dir, keep)

        found, metrics = {}, {}
        for title, test_set in test_sets.items():
            load = functools.partial(Trial, title, test_set.files)
            found[title] = evaluation.score_set(title, test_set, load, methods, _start_row)
            figures = {name: statistics(rows) for name, rows in found[title].by_method.items()}
            metrics[title] = found[title].metrics(figures, counts)
        report = Report("qnetjax", "videos.html", arguments=[*filter(None, folders), *tables, *tools])
        summary = Summary(LAYOUT, metrics, list(_faceless(metrics)))
        return evaluation.write_evaluation(folder.draft, report, summary, found, metrics)


@dataclass
class Trial:
    """One video, with all that the methods share of it. A video with a known fault raises `BadFile`."""

    set: str
    files: ItemSet
    video: Item

    def __post_init__(self) -> None:
        if self.video.fault:
            raise BadFile(self.video.fault)

    @functools.cached_property
    def tracks(self) -> Tracks | BadFile:
        """The video's face tracks, or why it cannot be read. It is read only once, for all methods."""
        try:
            tracks: Tracks = self.files.load(self.video)
        except BadFile as error:
            return error
        return tracks


def _load(model: PathLike, data_dir: PathLike | None) -> VideoModel:
    """Loads a detector. Those that were trained on one frozen encoder share its features."""
    detector = video_model_of(saved := read_model(model))
    if not saved.onnx and saved.config["data"].get("frozen_encoder"):
        detector.encode = FeatureCache(detector.encode, data_dir)
    return detector


def _name_of(model: PathLike | Detector) -> str:
    return str(getattr(model, "__name__", type(model).__name__)) if callable(model) else model_name(model)


def _start_row(method: str, video: Item) -> Row:
    name = video.name or None
    return {"model": method, "path": name, "error": None, "fake": video.forged, "score": None, "tracks": []}


def _judge(name: str, detector: VideoModel, trial: Trial) -> Row:
    if isinstance(found := trial.tracks, BadFile):
        raise Unusable(found)
    if not len(found.labels):
        return {}
    score, scores, attention = detector.judge(detector.watch(found))
    tracks = [
        {"swapped": None if label == UNKNOWN else bool(label), "score": own, "attention": weight}
        for label, own, weight in zip(found.labels, scores, attention, strict=True)
    ]
    return {"score": _checked(score, f"The method {name} failed on {trial.video.name}"), "tracks": tracks}


def _call(name: str, function: Detector, trial: Trial) -> Row:
    path, failed = trial.video.path, f"The method {name} failed on {trial.video.name}"
    if not path.is_file():
        raise BadFile(
            f"{failed}: it needs the video itself, and {path} is gone. Give the download as --data."
        )
    try:
        found: Any = function(os.fspath(path))
    except Exception as error:  # The function is the user's.
        raise BadFile(f"{failed}: {type(error).__name__}: {' '.join(str(error).split())}") from error
    if isinstance(found, Mapping):
        if found.get("error") or "score" not in found:  # The label may be of the part that was not read.
            raise BadFile(f"{failed}: {found.get('error') or 'its result has no key named score.'}")
        found = found["score"]
    return {"score": None if found is None else _checked(found, failed)}


def _checked(score: Any, failed: str) -> float:
    shape = getattr(score, "shape", None)
    if not (isinstance(score, numbers.Real) or (shape == () and np.asarray(score).dtype.kind in "biufV")):
        given = f"{type(score).__name__} of the shape {shape}" if shape else type(score).__name__
        raise BadFile(f"{failed}: its score is {given}, and not one number.")
    if not np.isfinite(value := float(score)):
        raise BadFile(f"{failed}: its score is NaN or infinity.")
    if not 0 <= value <= 1:
        hint = "Logits need a sigmoid." if value < 0 else "Divide percentages by 100; logits need a sigmoid."
        raise BadFile(f"{failed}: its score is {value:.4g}, and must be from 0 to 1. {hint}")
    return value


def _table_method(path: str, sets: Mapping[str, ItemSet]) -> Callable[[Trial], Row]:
    look_up = scores_of(path, sets, "videos")
    return lambda trial: {"score": look_up(trial.set, trial.video)}


def statistics(rows: Sequence[Row]) -> dict[str, Statistic]:
    """Returns one method's figures, given its row for each video."""
    read = {video: row for video, row in enumerate(rows) if not row["error"]}
    fake = {video: row["fake"] for video, row in read.items()}
    judged = {video: row["score"] for video, row in read.items() if row["score"] is not None}
    calibration_files = {video for video, row in read.items() if "calibration_file" in row}
    everything = detection_statistics(dict.fromkeys(read, 0.0) | judged, fake, calibration_files)
    tracks, ranked_first = [], {}
    for video, row in read.items():
        labelled = [track for track in row["tracks"] if track["swapped"] is not None]
        tracks += [(video, track["score"], track["swapped"]) for track in labelled]
        swapped = [track["score"] for track in labelled if track["swapped"]]
        real = [track["score"] for track in labelled if not track["swapped"]]
        if swapped and real:
            ranked_first[video] = max(swapped) > max(real)
    return {
        **detection_statistics(judged, fake, calibration_files),
        **{key + _ALL: statistic for key, statistic in everything.items()},
        "localisation_map": Statistic(average_precision, np.array(tracks, float).reshape(-1, 3)),
        "ranked_first": Statistic.of_values(rate, ranked_first),
    }


def counts(rows: Sequence[Row]) -> Row:
    """Returns the numbers of files of each kind in one method's rows."""
    judged = [row["fake"] for row in rows if row["score"] is not None]
    faceless = [row["fake"] for row in rows if row["score"] is None and not row["error"]]
    return {
        "fake": judged.count(True),
        "real": judged.count(False),
        "no_face": len(faceless),
        "no_face_fake": faceless.count(True),
    }


def _faceless(metrics: Mapping[str, Metrics]) -> Iterator[str]:
    for title, entries in metrics.items():
        for method, own in entries.items():
            if count := own["no_face"]:
                share = f"{count} of {count + own['fake'] + own['real']}, of which {own['no_face_fake']} fake"
                yield f"{title}: {method} found no face to judge in {share}."
