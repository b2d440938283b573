"""A trained video detector, ready to judge tracks of any length."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np
from scipy.special import expit, logit

from forensics_base.locations import PathLike
from forensics_core.models.saved import Saved, model_name
from forensics_core.nn import networks
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import Tracks
from input_pipeline.media.resizing import resize
from qnetjax.video.aggregators import Logits, build_aggregator
from qnetjax.video.calibration import Calibration
from qnetjax.video.encoders import build_encoder, compiled, takes_clips

SHIPPED_FOLDER = Path(__file__).parents[1] / "shipped" / "video"
SELF_BLENDS = "shipped_self_blends"  # release 1's model, which has seen no real swap


def read_model(model: PathLike | None, step: int | None = None) -> Saved:
    return Saved.named(folder_of(model), SHIPPED_FOLDER, ["video"], step=step)


def folder_of(model: PathLike | None) -> PathLike | None:
    return SHIPPED_FOLDER.with_name("self_blends") if model_name(model) == SELF_BLENDS else model


class VideoModel:
    def __init__(self, saved: Saved) -> None:
        data, aggregator = saved.config["data"], build_aggregator(saved.config["aggregator"])
        encoder = build_encoder(saved.config["encoder"])
        # A mean over single frames does not depend on the window, so it can have one that encodes quickly.
        free = getattr(aggregator, "averages", False) and not takes_clips(encoder)
        self.window: int = 4 if free else data["frames"]
        self.rate: int = data["rate"]
        self.over_windows: str = getattr(aggregator, "over_windows", "mean")
        self.calibration = Calibration(**saved.calibration) if saved.calibration else None
        self._margin = data["margin"]
        self._size, self._discount = data["size"], saved.config["crowd_discount"]
        self.modules = {"encoder": encoder, "aggregator": aggregator}
        self.variables = {
            name: networks.variables_of(saved.weights, name, networks.frozen_variables(module))
            for name, module in self.modules.items()
        }
        self.encode = compiled(encoder, self.variables["encoder"], self.window)
        placed = jax.device_put(self.variables["aggregator"])
        self._pool, self._decide = (
            functools.partial(jax.jit(functools.partial(networks.apply, aggregator, method=method)), placed)
            for method in (getattr(type(aggregator), name) for name in ("pool", "decide"))
        )

    def view(self, face: Face) -> np.ndarray:
        """The part of a track's crop that it was trained on."""
        return tightened(face, self._margin).pixels

    def watch(self, found: Tracks) -> list["Evidence"]:
        """Of each stored track."""
        tracks = [Evidence(self) for _ in found.labels]
        for track, evidence in enumerate(tracks):
            searched, between = set(found.rows(track, RATE)), []
            for row in found.rows(track, self.rate):
                between.append(self.view(found.face(row)))
                if row in searched:
                    evidence.add(between.pop(), between)
                    between = []
        return tracks

    def judge(self, tracks: Sequence["Evidence"]) -> tuple[float, list[float], list[float]]:
        """As `decide`, but calibrated if the model is."""
        score, scores, attention = self.decide([track.y() for track in tracks])
        if self.calibration:
            scores = [max(track.timeline) for track in tracks]
            score = self.calibration.among(max(scores), len(scores))
        return score, scores, attention

    def pool(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Y of up to `window` faces in a row."""
        x = self.encode(np.array([resize(face, self._size, self._size) for face in faces]))
        padded = np.resize(x, (1, self.window, x.shape[1]))
        return np.asarray(self._pool(padded, np.arange(self.window)[None] < len(faces)))[0]

    def decide(self, ys: Sequence[np.ndarray]) -> tuple[float, list[float], list[float]]:
        """The video's score, and each track's score and attention."""
        count = len(ys)
        room = max(8, 2 ** math.ceil(math.log2(count)))
        found = Logits(
            *jax.device_get(self._decide(np.resize(ys, (room, len(ys[0]))), np.arange(room) < count))
        )
        # A crowd must not be flagged by chance, so the odds are those of the mean track and not the highest.
        # One speaker who scores alike in many shots loses nothing by that.
        logits = found.tracks[:count].astype(float)
        score = expit(float(found.video) + self._discount * math.log(np.exp(logits - logits.max()).mean()))
        return (float(score), expit(logits).tolist(), found.attention[:count].tolist())


@dataclass
class Evidence:
    """One track's faces, taken a window at a time. Its Y is the maximum or the mean of the windows' Y."""

    detector: VideoModel
    scores: list[float] = field(default_factory=list)  # for each added face, that of its window
    _waiting: list[np.ndarray] = field(default_factory=list)
    _added: int = 0
    _pooled: int = 0
    _sum: np.ndarray | float = 0.0
    _highest: np.ndarray | float = -math.inf

    def add(self, face: np.ndarray, between: Sequence[np.ndarray] = ()) -> None:
        """`between` are the faces since the last one. They count as evidence, and get no score."""
        for left, each in zip(range(len(between), -1, -1), (*between, face), strict=True):
            self._waiting.append(each)
            self._added += not left
            if len(self._waiting) == self.detector.window:
                self.flush()

    def flush(self) -> None:
        if count := len(self._waiting):
            y = self.detector.pool(self._waiting)
            self.scores += self.detector.decide([y])[1] * (self._added - len(self.scores))
            self._sum, self._highest = self._sum + count * y, np.maximum(self._highest, y)
            self._pooled, self._waiting = self._pooled + count, []

    def logits(self) -> np.ndarray:
        self.flush()
        return logit(np.clip(self.scores, 1e-15, 1 - 1e-15))

    @functools.cached_property
    def timeline(self) -> list[float]:
        """A score for each added face, once the track has ended."""
        self.flush()
        calibration = self.detector.calibration
        return calibration.timeline(self.logits()).tolist() if calibration else self.scores

    def y(self) -> np.ndarray:
        self.flush()
        return np.asarray(self._highest if self.detector.over_windows == "max" else self._sum / self._pooled)
