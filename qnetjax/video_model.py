"""A trained video detector, which judges face tracks of any length, and the calibration of its scores."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, log_expit, logit, softmax

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import networks
from forensics_core.calibration import shifted
from forensics_core.models import SHIPPED, SHIPPED_BASE, SavedModel
from input_pipeline.faces.crops import Face, tightened
from input_pipeline.faces.tracking import RATE
from input_pipeline.faces.tracks import Tracks
from input_pipeline.media.pixels import resize
from qnetjax.detector import Logits
from qnetjax.video_networks import build_aggregator, build_encoder, compile_encoder, takes_clips

_SHIPPED_FOLDER = Path(__file__).parent / "shipped"
SHIPPED_MODELS = {
    SHIPPED: _SHIPPED_FOLDER / "video",
    SHIPPED_BASE: _SHIPPED_FOLDER / "video_base",
    "shipped_self_blends": _SHIPPED_FOLDER / "self_blends",
}
_STRETCH = round(1.6 * RATE)  # A stretch has this many faces.
_SUSPECT = 1.0  # Skimming judges a whole window if one face's logit is this far over its track's.
_SKIMMED_AT_ONCE = 4  # This many windows' middle faces fill a batch on a CPU.
_FEWEST_TRACKS, _FEWEST_LONG = 20, 5
_LEVELS = np.linspace(-25, 25, 201)  # These levels of people, in units of `between`, are summed over.
_SHARES = softmax(log_expit(_LEVELS) + log_expit(-_LEVELS))


def read_model(model: PathLike | None, step: int | None = None) -> SavedModel:
    """Reads a video detector's workdir, export or name. None is the shipped model. Raises `UsageError`."""
    return SavedModel.named(model, SHIPPED_MODELS, ["video"], step=step)


class VideoModel:
    """A trained encoder and aggregator. Each track's faces go into an `Evidence`, and those to `judge`."""

    stored_calibration: Mapping[str, Any] = {}
    skims = False  # Where a video is steady, only some of its frames are searched and judged.
    shift = 0.0  # This is taken off every score's log-odds, last of all.

    def __init__(self, saved: SavedModel) -> None:
        data = saved.config["data"]
        encoder = build_encoder(saved.config["encoder"])
        aggregator = build_aggregator(saved.config["aggregator"])
        # A mean over single frames does not depend on the window, so it can have one that encodes quickly.
        any_window = getattr(aggregator, "averages", False) and not takes_clips(encoder)
        self.window: int = 4 if any_window else data["frames"]
        self.skims = any_window and saved.config.get("skim", False)
        self.rate: int = data["rate"]
        self.over_windows: str = getattr(aggregator, "over_windows", "mean")
        self.calibrate(saved.calibration)
        self.modules = {"encoder": encoder, "aggregator": aggregator}
        self.variables = {
            name: networks.variables_of(saved.weights, name, networks.frozen_variables(module))
            for name, module in self.modules.items()
        }
        self.encode = compile_encoder(encoder, self.variables["encoder"], self.window)
        self._pool, self._decide = self._compile("pool"), self._compile("decide")
        self._size, self._margin = data["size"], data["margin"]
        self._crowd_discount = saved.config["crowd_discount"]

    def calibrate(self, stored: Mapping[str, Any]) -> None:
        """Takes a stored calibration, which may have a `shift`, a `Calibration`'s fields, or both."""
        names = [field.name for field in fields(Calibration)]
        self.calibration = Calibration(*(stored[name] for name in names)) if "centre" in stored else None
        self.stored_calibration, self.shift = stored, stored.get("shift", 0.0)

    def _compile(self, method: str) -> Callable[..., Any]:
        aggregator = self.modules["aggregator"]
        apply = functools.partial(networks.apply, aggregator, method=getattr(type(aggregator), method))
        return functools.partial(jax.jit(apply), jax.device_put(self.variables["aggregator"]))

    def view(self, face: Face) -> np.ndarray:
        """Returns the part of a face's crop that the model was trained on."""
        return tightened(face, self._margin).pixels

    def watch(self, found: Tracks) -> list["Evidence"]:
        """Returns the evidence of each of a video's stored tracks."""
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
        """Returns the video's score, and each track's score and attention, calibrated if the model is."""
        score, scores, attention = self.decide([track.y() for track in tracks])
        if self.calibration:
            scores = [max(track.unshifted) for track in tracks]
            score = self.calibration.among(max(scores), len(scores))
        return shifted(score, self.shift), [shifted(each, self.shift) for each in scores], attention

    def pool(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Returns the vector Y of up to `window` faces in a row."""
        return self._pool_features(self._features(faces))

    def pool_each(self, faces: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the vector Y of each face alone. In one batch they take a third less time."""
        return [self._pool_features(x[None]) for x in self._features(faces)]

    def _features(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        return self.encode(np.array([resize(face, self._size, self._size) for face in faces]))

    def _pool_features(self, x: np.ndarray) -> np.ndarray:
        padded = np.resize(x, (1, self.window, x.shape[1]))
        return np.asarray(self._pool(padded, np.arange(self.window)[None] < len(x)))[0]

    def decide(self, ys: Sequence[np.ndarray]) -> tuple[float, list[float], list[float]]:
        """Returns the video's score, and each track's score and attention, before any calibration."""
        count = len(ys)
        rows = max(8, 2 ** math.ceil(math.log2(count)))  # With padding, few shapes are compiled.
        padded = np.resize(ys, (rows, len(ys[0])))
        found = Logits(*jax.device_get(self._decide(padded, np.arange(rows) < count)))
        # A crowd must not be flagged by chance, so the odds are those of the mean track and not the highest.
        # One speaker who scores alike in many shots loses nothing by that.
        logits = found.tracks[:count].astype(float)
        discount = self._crowd_discount * math.log(np.exp(logits - logits.max()).mean())
        score = float(expit(float(found.video) + discount))
        return score, expit(logits).tolist(), found.attention[:count].tolist()


class Evidence:
    """Takes one track's faces, and pools them as their windows fill, so that few are held in memory."""

    def __init__(self, detector: VideoModel) -> None:
        self.detector = detector
        self.scores: list[float] = []  # Each added face has the score of its window.
        self._waiting: list[tuple[np.ndarray, int]] = []  # Each face has the count of those added so far.
        self._added = self._pooled = 0
        self._sum: np.ndarray | float = 0.0
        self._highest: np.ndarray | float = -math.inf

    def add(self, face: np.ndarray, between: Sequence[np.ndarray] = ()) -> None:
        """Adds a face. `between` are the faces since the last one, which count and get no score."""
        for each in between:
            self._queue(each)
        self._added += 1
        self._queue(face)

    def _queue(self, face: np.ndarray) -> None:
        self._waiting.append((face, self._added))
        if len(self._waiting) == self.detector.window * (_SKIMMED_AT_ONCE if self._skims else 1):
            self.flush()

    @property
    def _skims(self) -> bool:
        """A track's first window is judged whole."""
        return self.detector.skims and self._pooled > 0

    def flush(self) -> None:
        """Pools and scores the faces that are waiting, even if they do not fill a window."""
        size, waiting, self._waiting = self.detector.window, self._waiting, []
        windows = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        middles = [window[len(window) // 2][0] for window in windows]
        glances = self.detector.pool_each(middles) if middles and self._skims else [None] * len(windows)
        for window, y in zip(windows, glances, strict=True):
            if y is None or self._is_suspect(y):  # Otherwise the middle face stands for its window.
                y = self.detector.pool([face for face, _ in window])
            self.scores += [self._score(y)] * (window[-1][1] - len(self.scores))
            self._sum += len(window) * y
            self._highest = np.maximum(self._highest, y)
            self._pooled += len(window)

    def _is_suspect(self, y: np.ndarray) -> bool:
        return shifted(self._score(y), _SUSPECT) > self._score(np.asarray(self._sum) / self._pooled)

    def _score(self, y: np.ndarray) -> float:
        _, (score,), _ = self.detector.decide([y])
        return score

    def logits(self) -> np.ndarray:
        """Returns each added face's logit, before any calibration."""
        self.flush()
        return logit(np.clip(self.scores, 1e-15, 1 - 1e-15))

    @property
    def timeline(self) -> list[float]:
        """Each added face's score, calibrated if the model is. Read it only once the track has ended."""
        return [shifted(score, self.detector.shift) for score in self.unshifted]

    @functools.cached_property
    def unshifted(self) -> list[float]:
        """The `timeline` before the model's `shift`."""
        self.flush()
        calibration = self.detector.calibration
        return calibration.timeline(self.logits()).tolist() if calibration else self.scores

    def y(self) -> np.ndarray:
        """Returns the track's vector Y: the maximum or the mean of its windows'."""
        self.flush()
        return np.asarray(self._highest if self.detector.over_windows == "max" else self._sum / self._pooled)


@dataclass(frozen=True)
class Calibration:
    """Scores a face by how rarely honest footage of the same length, with as many people, looks so suspect.

    An honest face's logit is taken to be its person's level plus a change from moment to moment, each with a
    logistic distribution. A track is tested twice, as a whole and by its highest stretch. Every test of a
    file gets an equal part of the allowed false alarms (Šidák's correction). An export stores these fields by
    name.
    """

    centre: float
    between: float  # This is the scale of people's levels.
    alone: float  # This is the scale of single faces, as in photos.
    within: float  # This is the scale of a stretch about its person's level.
    false_alarms: float = 0.05

    @classmethod
    def of(cls, tracks: Sequence[np.ndarray]) -> "Calibration":
        """Fits honest tracks' logits. Only the upper side is fitted, since only it raises alarms."""
        changes = [_stretches(track) - track.mean() for track in tracks if len(track) >= 3 * _STRETCH]
        if len(tracks) < _FEWEST_TRACKS or len(changes) < _FEWEST_LONG:
            raise UsageError(
                f"Calibration needs {_FEWEST_TRACKS} faces, {_FEWEST_LONG} of them seen for 5 s or more. "
                f"There are {len(tracks)} and {len(changes)}."
            )
        filmed = [track for track in tracks if len(track) > _STRETCH]  # A short track's mean is noisier.
        levels = [track.mean() for track in (filmed if len(filmed) >= _FEWEST_TRACKS else tracks)]
        centre, high = np.quantile(levels, (0.5, 0.95))
        alone = max(high, np.quantile([track[0] for track in tracks], 0.95))
        within = np.quantile(np.concatenate(changes), 0.95)
        scales = np.array([high - centre, alone - centre, within]) / logit(0.95)
        return cls(float(centre), *scales.clip(1e-6).tolist())

    def timeline(self, logits: np.ndarray) -> np.ndarray:
        """Returns a score for each face of a track. The highest is the track's."""
        x = logits - self.centre
        scale = np.sqrt(self.between**2 + (self.alone**2 - self.between**2) / len(x))
        usual = log_expit(np.minimum(x, x.mean()) / scale)  # log P(an honest track stays under it)
        if len(x) > _STRETCH:
            means = np.pad(_stretches(x), _STRETCH - 1, constant_values=-np.inf)
            reached = np.minimum(x, sliding_window_view(means, _STRETCH).max(1))
            tries = 2 * len(x) / _STRETCH  # The stretches overlap.
            passed = sum(
                share * -np.expm1(tries * log_expit((reached - level * self.between) / self.within))
                for level, share in zip(_LEVELS, _SHARES, strict=True)
            )
            usual = np.maximum(usual, np.log1p(-np.minimum(passed, 1 - 1e-12)))
        return self._score(2 * usual)

    def among(self, score: float, people: int) -> float:
        """Returns a file's score, from that of its highest track."""
        return float(self._score(people * log_expit(logit(score) - logit(self.false_alarms))))

    def _score(self, usual: np.ndarray) -> np.ndarray:
        """Returns a score that is over 0.5 if fewer than `false_alarms` of honest files get as far."""
        usual = np.minimum(usual, -1e-12)
        return expit(logit(self.false_alarms) + usual - np.log(-np.expm1(usual)))


def _stretches(logits: np.ndarray) -> np.ndarray:
    """Returns the mean logit of every stretch."""
    return sliding_window_view(logits, _STRETCH).mean(1)
