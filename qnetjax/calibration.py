"""Scores a face by how rarely honest footage of the same length, with as many people, looks so suspect.

An honest face's logit is taken to be its person's level plus a change from moment to moment, each with a
logistic distribution. A track is tested twice, as a whole and by its highest stretch. Every test of a file
gets an equal part of the allowed false alarms (Šidák's correction).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, log_expit, logit, softmax

from forensics_base.errors import UsageError
from input_pipeline.faces.tracking import RATE

_STRETCH = round(1.6 * RATE)  # A stretch has this many faces.
_FEWEST_TRACKS, _FEWEST_LONG = 20, 5
_LEVELS = np.linspace(-25, 25, 201)  # These levels of people, in units of `between`, are summed over.
_SHARES = softmax(log_expit(_LEVELS) + log_expit(-_LEVELS))


@dataclass(frozen=True)
class Calibration:
    """The distribution of a detector's logits on honest faces. An export stores these fields by name."""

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
