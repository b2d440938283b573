"""What an evaluation of videos compares: trained models, users' functions, and other tools' scores."""

import functools
import numbers
import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from forensics_core.evaluation import Row
from forensics_core.models.saved import model_name
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import UNKNOWN, Tracks
from input_pipeline.faces.video_sets import Video
from qnetjax.video.model import VideoModel, read_model
from qnetjax.video.sources import Source
from qnetjax.video_scores import read_scores

Detector = Callable[[str], float | Mapping[str, Any] | None]  # from a path; None says that there is no face


class Unusable(BadFile):
    """The fault is the video's, and not the method's."""


@dataclass
class Trial:
    """One video, with what all methods share of it."""

    set: str
    source: Source
    video: Video

    @functools.cached_property
    def tracks(self) -> Tracks | BadFile:
        try:
            return self.video.tracks()
        except BadFile as error:
            return error


class Method(NamedTuple):
    name: str
    judge: Callable[[Trial], Row]  # gives `score`, and perhaps `tracks`; may raise BadFile
    rate: int = RATE  # of the tracks that it needs


def load_method(model: PathLike | Detector | None, name: str = "") -> Method:
    if callable(model):
        name = name or str(getattr(model, "__name__", type(model).__name__))
        return Method(name, functools.partial(_call, name, model))
    name, detector = name or model_name(model), VideoModel(read_model(model))
    return Method(name, functools.partial(_judge, name, detector), detector.rate)


def of_table(path: PathLike, sets: Mapping[str, Source]) -> Method:
    """A video whose name is in several sets must be listed with its set's name before it."""
    videos = [(name, video.name) for name, source in sets.items() for video in source.labelled.videos]
    owners = Counter(video for _, video in videos)
    keys = {(name, video): video if owners[video] == 1 else f"{name}/{video}" for name, video in videos}
    scores = read_scores(path, list(keys.values()))

    def look_up(trial: Trial) -> Row:
        if (key := keys[trial.set, trial.video.name]) not in scores:
            raise BadFile(f"{os.fspath(path)} has no score for {key}.")
        return {"score": scores[key]}

    return Method(os.fspath(path), look_up)


def _judge(name: str, detector: VideoModel, trial: Trial) -> Row:
    if isinstance(found := trial.tracks, BadFile):
        raise Unusable(found)
    if not len(found.labels):
        return {}
    score, scores, attention = detector.judge(detector.watch(found))
    swapped = [None if label == UNKNOWN else bool(label) for label in found.labels]
    tracks = zip(swapped, scores, attention, strict=True)
    return {
        "score": _checked(score, f"The method {name} failed on {trial.video.name}"),
        "tracks": [dict(zip(("swapped", "score", "attention"), t, strict=True)) for t in tracks],
    }


def _call(name: str, function: Detector, trial: Trial) -> Row:
    path, failed = trial.source.file(trial.video.name), f"The method {name} failed on {trial.video.name}"
    if not path.is_file():
        raise BadFile(
            f"{failed}: it needs the video itself, and {path} is gone. Give the download as --data."
        )
    try:
        found: Any = function(os.fspath(path))
    except Exception as error:  # the function is the user's
        raise BadFile(f"{failed}: {type(error).__name__}: {' '.join(str(error).split())}") from error
    if isinstance(found, Mapping):
        if found.get("error") or "score" not in found:  # the label may be of the part that was not read
            raise BadFile(f"{failed}: {found.get('error') or 'its result has no key named score.'}")
        found = found["score"]
    return {"score": None if found is None else _checked(found, failed)}


def _checked(score: Any, failed: str) -> float:
    shape = getattr(score, "shape", None)
    if not (isinstance(score, numbers.Real) or (shape == () and np.asarray(score).dtype.kind in "biufV")):
        given = type(score).__name__ + f" of the shape {shape}" * bool(shape)
        raise BadFile(f"{failed}: its score is {given}, and not one number.")
    if not np.isfinite(value := float(score)):
        raise BadFile(f"{failed}: its score is NaN or infinity.")
    if not 0 <= value <= 1:
        hint = "Logits need a sigmoid." if value < 0 else "Divide percentages by 100; logits need a sigmoid."
        raise BadFile(f"{failed}: its score is {value:.4g}, and must be from 0 to 1. {hint}")
    return value
