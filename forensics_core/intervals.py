"""95% intervals of a method's figures, and of the difference between two methods on the same files.

The intervals come from a Bayesian bootstrap: each draw gives every file a random weight. A plain bootstrap
knows only the files that it saw, so it is too narrow on a small set, and has no width if they all agree.
Here the lower end is therefore drawn with one imagined file on which the method does as badly as it can,
and the upper end with one on which it does as well. For a mean this is the bound of Gaffke (2005), and for a
rate it is Clopper and Pearson's. Applying it to AUC, F1, AP and Q-Net's figures is our own extension.

That bound alone would hide any gap under 3.7/n on n files, however steady. So on larger sets the imagined
file fades, by a rule of our own that rests on simulation. Like a t interval, the result may then miss the
effect of a kind of file that is so rare that the set has none.
"""

import functools
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from forensics_core.metrics import THRESHOLD

FEWEST = 6  # With five files, one of two equal methods wins on all of them more than one time in twenty.
_FULL_IN_A_FIGURE = 80  # The imagined file counts in full up to so many files on its side.
# One method at its worst just where the other is at its best is far less likely, so that fades sooner.
_FULL_IN_A_DIFFERENCE = 20  # files in all, if the sides are equal
_LEAST_PULL = 0.3  # It fades no further than to move a figure by this many standard errors.
_TAIL = 0.025
_DRAWS, _BLOCK = 2000, 250  # The draws are made a block at a time, so that memory stays small.
_BEYOND_ANY_SCORE = 1e30


def mean(weights: np.ndarray, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the mean of values from 0 to 1. Like every figure, it maps (R, N), (N,) and (N,) to (R,)."""
    return np.asarray(weights @ values.clip(0, 1) / weights.sum(1))


def rate(weights: np.ndarray, hits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the mean of values that are 0 or 1, whose interval needs no draws."""
    return mean(weights, hits, labels)


def auc(weights: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the chance that a positive outscores a negative, where a tie counts half."""
    positive, negative = weights[:, labels > 0], weights[:, labels == 0]
    beaten = weight_below(negative, scores[labels == 0], scores[labels > 0])
    return np.asarray((positive * beaten).sum(1) / (positive.sum(1) * negative.sum(1)))


def f1(weights: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the F1 of flagging the scores that are over the threshold."""
    flagged = scores > THRESHOLD
    return np.asarray(2 * weights @ (flagged * labels) / (weights @ (flagged + labels)))


def average_precision(weights: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the mean, over the positives, of the precision when each one's score is the lowest flagged."""
    positive, limits = weights[:, labels > 0], -scores[labels > 0]
    hits = weight_below(positive, limits, limits, ties=1)
    precision = hits / weight_below(weights, -scores, limits, ties=1)
    return np.asarray((positive * precision).sum(1) / positive.sum(1))


def weight_below(
    weights: np.ndarray, values: np.ndarray, limits: np.ndarray, ties: float = 0.5
) -> np.ndarray:
    """Sums the (R, N) weights of the values below each limit, as (R, L). Equal values count `ties` times."""
    order = np.argsort(values)
    totals = np.zeros((len(weights), len(values) + 1))
    np.cumsum(weights[:, order], axis=1, out=totals[:, 1:])
    below = totals[:, values[order].searchsorted(limits, "left")]
    up_to = totals[:, values[order].searchsorted(limits, "right")]
    return np.asarray(below + ties * (up_to - below))


@dataclass(frozen=True)
class Statistic:
    """One figure of one method: the function that computes it, and the observations that it takes.

    `observations` is (N, 3 or more), with the columns file, score, label and any others that the function
    takes. A file's number pairs it with the same file of another method. Its observations, such as the
    tracks of a video, are drawn together.
    """

    function: Callable[..., np.ndarray]
    observations: np.ndarray

    @classmethod
    def of_values(cls, function: Callable[..., np.ndarray], values: Mapping[int, float]) -> "Statistic":
        """Makes a `mean` or a `rate` from each file's value."""
        rows = [(file, value, 1) for file, value in values.items()]
        return cls(function, np.array(rows, float).reshape(-1, 3))

    @functools.cached_property
    def files(self) -> np.ndarray:
        """The numbers of the files, in order."""
        return np.unique(self.observations[:, 0])

    @functools.cached_property
    def value(self) -> float | None:
        """The figure, or None if the observations cannot give it."""
        _, *columns = self.observations.T
        needs_both_labels = self.function not in (mean, rate)
        if len(np.unique(columns[1])) < 1 + needs_both_labels:
            return None
        with np.errstate(invalid="ignore"):
            value = float(self.function(np.ones((1, len(self.observations))), *columns)[0])
        return None if np.isnan(value) else value

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """The number of files on each side that has any: those with a low label, and with a high one."""
        files, high = self.observations[:, 0], self.observations[:, 2] > 0.5
        return np.array([len(np.unique(files[high == side])) for side in np.unique(high)])

    @functools.cached_property
    def draws(self) -> np.ndarray:
        """The figure's draws as (3, sides, R): with the worst imagined file, with none, and with the best.

        The imagined file copies the labels of a real one, which is tried for each side.
        Methods that have the same files get the same weights, so their draws are paired.
        """
        files, _, labels = self.observations.T[:3]
        places = self.files.searchsorted(files)
        plain, by_side = self._bootstrap(self.observations), []
        for side in np.unique(labels > 0.5):
            weightiest = np.bincount(places, abs(labels - 0.5) * ((labels > 0.5) == side)).argmax()
            imagined, ends = self.observations[places == weightiest], []
            imagined[:, 0] = np.inf
            for sign in -1, 1:
                imagined[:, 1] = sign * _BEYOND_ANY_SCORE * (imagined[:, 2] - 0.5)
                ends.append(self._bootstrap(np.concatenate([self.observations, imagined])))
            by_side.append([ends[0], plain, ends[1]])
        return np.stack(by_side, axis=1)

    def _bootstrap(self, observations: np.ndarray) -> np.ndarray:
        files, *columns = observations.T
        rng, places = np.random.default_rng(0), self.files.searchsorted(files)
        blocks = (rng.standard_exponential((len(self.files) + 1, _BLOCK)) for _ in range(_DRAWS // _BLOCK))
        return np.concatenate([self.function(weights[places].T, *columns) for weights in blocks])

    def interval(self) -> list[float] | None:
        """Returns the 95% interval, or None if there are too few files."""
        if self.function is rate:
            return rate_interval(self.value or 0, len(self.files))
        if self.counts.min() < FEWEST:
            return None
        return _ends(*_faded(self.draws, _FULL_IN_A_FIGURE / self.counts))

    def on(self, files: np.ndarray) -> "Statistic":
        """Returns the same figure of only those files."""
        kept = np.isin(self.observations[:, 0], files)
        return self if kept.all() else replace(self, observations=self.observations[kept])


def _faded(draws: np.ndarray, smallness: np.ndarray) -> np.ndarray:
    """Returns the draws of the lower and the upper end, (2, sides, R), with the imagined file faded.

    On each side it counts by the square of `smallness`, and in full where that is 1 or more.
    """
    plain = draws[1]
    pulls = draws[::2] - plain
    least = _LEAST_PULL * plain.std() / abs(pulls).mean(-1, keepdims=True).clip(1e-12)
    share = np.maximum(smallness[:, None] ** 2, least).clip(max=1)
    return np.asarray(plain + share * pulls)


def _ends(low: np.ndarray, high: np.ndarray) -> list[float]:
    return [float(np.quantile(low, _TAIL, axis=1).min()), float(np.quantile(high, 1 - _TAIL, axis=1).max())]


def rate_interval(share: float, count: int) -> list[float] | None:
    """Returns Clopper and Pearson's 95% interval of a share of `count` files, or None if they are too few."""
    if count < FEWEST:
        return None
    hits, misses = share * count, (1 - share) * count
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return [float(low), float(high)]


def detection_statistics(
    scores: Mapping[int, float], forged: Mapping[int, bool], calibration_files: Container[int] = ()
) -> dict[str, Statistic]:
    """Returns the figures that the scores of whole images or videos give. The arguments are by file.

    The files that set a threshold would flatter its false alarms, so that figure leaves them out.
    """
    observations = np.array([(file, scores[file], forged[file]) for file in scores], float).reshape(-1, 3)
    flagged = {file: score > THRESHOLD for file, score in scores.items()}
    honest = [file for file in scores if not forged[file] and file not in calibration_files]
    return {
        "accuracy": Statistic.of_values(rate, {file: flagged[file] == forged[file] for file in scores}),
        "auc": Statistic(auc, observations),
        "f1": Statistic(f1, observations),
        "detection_rate": Statistic.of_values(rate, {file: flagged[file] for file in scores if forged[file]}),
        "false_alarm_rate": Statistic.of_values(rate, {file: flagged[file] for file in honest}),
    }


def estimate(statistics: Mapping[str, Statistic]) -> dict[str, Any]:
    """Returns each figure by its key, with their `intervals` and the counts of the `rates`."""
    known = {key: statistic for key, statistic in statistics.items() if statistic.value is not None}
    intervals = {key: statistic.interval() for key, statistic in known.items()}
    rates = {
        key: {"hits": int(own.observations[:, 1].sum()), "count": len(own.files), "interval": intervals[key]}
        for key, own in known.items()
        if own.function is rate
    }
    return {key: own.value for key, own in statistics.items()} | {"intervals": intervals, "rates": rates}


def difference(first: Statistic, second: Statistic) -> dict[str, Any] | None:
    """Returns the first figure minus the second on the files that both have, or None if either is missing."""
    shared = np.intersect1d(first.files, second.files)
    first, second = first.on(shared), second.on(shared)
    if first.value is None or second.value is None:
        return None
    found = {"difference": first.value - second.value, "count": len(shared)}
    if first.counts.min() < FEWEST:
        return found | {"interval": None, "p_value": None}
    full = _FULL_IN_A_DIFFERENCE * first.counts.mean() / len(shared)
    low, high = _faded(first.draws - second.draws[::-1], full / first.counts)
    one_sided = min(_share_not_positive(low), _share_not_positive(-high))
    return found | {"interval": _ends(low, high), "p_value": min(2 * one_sided, 1)}


def _share_not_positive(draws: np.ndarray) -> float:
    """Returns the share among (sides, R) draws. A normal tail stands in where it is too small to count."""
    with np.errstate(divide="ignore", invalid="ignore"):
        normal_tail = special.ndtr(-draws.mean(1) / draws.std(1))
    return float(np.fmax((draws <= 0).mean(1), normal_tail).max())
