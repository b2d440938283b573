"""95% intervals of one method's figures, and of the difference between two methods on the same items."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from forensics_core.metrics import THRESHOLD

_Z = 1.959964
_RESAMPLES, _BLOCK = 1000, 50  # drawn a block at a time, so that memory stays small

Sample = Mapping[int, float]  # by the item's place in its set, which pairs it with another method's


class Statistic(NamedTuple):
    function: Callable[..., np.ndarray]  # from an (R, N) array for each sample to R values
    samples: Sequence[Sample]


def mean(values: np.ndarray) -> np.ndarray:
    return values.mean(-1)


def rate(hits: np.ndarray) -> np.ndarray:
    """A mean of yes and no, which gets Wilson's interval: a bootstrap of 0 in 10 would claim certainty."""
    return mean(hits)


def auc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, a tie counting half."""
    pairs = zip(np.sort(positives), np.sort(negatives), strict=True)
    beaten = [n.searchsorted(p, "left") + n.searchsorted(p, "right") for p, n in pairs]
    return np.mean(beaten, -1) / (2 * negatives.shape[-1])


def f1(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    hits, false = ((scores > THRESHOLD).sum(-1) for scores in (positives, negatives))
    return 2 * hits / (hits + false + positives.shape[-1])


def of_scores(positives: Sample, negatives: Sample) -> dict[str, Statistic]:
    """What whole images' or videos' scores give."""
    found, false = ({i: score > THRESHOLD for i, score in each.items()} for each in (positives, negatives))
    return {
        "accuracy": Statistic(rate, [found | {i: not flagged for i, flagged in false.items()}]),
        "auc": Statistic(auc, [positives, negatives]),
        "f1": Statistic(f1, [positives, negatives]),
        "detection_rate": Statistic(rate, [found]),
        "false_alarm_rate": Statistic(rate, [false]),
    }


def wilson(share: float, count: int) -> list[float]:
    middle = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    low, high = ((middle + sign * reach) / (1 + _Z**2 / count) for sign in (-1, 1))
    return [low if share > 0 else 0.0, high if share < 1 else 1.0]


def bootstrap(function: Callable[..., np.ndarray], samples: Sequence[np.ndarray]) -> list[float]:
    """The percentile interval. Items lie along the last axis, and are drawn from each sample on its own."""
    rng, sizes = np.random.default_rng(0), [sample.shape[-1] for sample in samples]
    values = []
    for _ in range(_RESAMPLES // _BLOCK):
        places = rng.integers(np.repeat(sizes, sizes), size=(_BLOCK, sum(sizes)))
        drawn = zip(samples, np.split(places, np.cumsum(sizes), 1), strict=False)
        values.append(function(*(sample[..., own] for sample, own in drawn)))
    return np.quantile(values, [0.025, 0.975]).tolist()


def estimate(statistics: Mapping[str, Statistic], *, intervals: bool = True) -> dict[str, Any]:
    """Each one's value, or None if a sample is empty, with their `intervals` and the `rates`' counts."""
    found: dict[str, Any] = dict.fromkeys(statistics) | {"intervals": {}, "rates": {}}
    for name, (function, samples) in statistics.items():
        if not all(samples):
            continue
        arrays = [np.sort(list(sample.values())) for sample in samples]
        found[name], count = float(function(*(array[None] for array in arrays))[0]), len(arrays[0])
        if function is rate:
            interval = wilson(found[name], count)
            found["rates"][name] = {"hits": int(arrays[0].sum()), "count": count, "interval": interval}
            # The stored format repeats the value of a single item, for rates as for every other figure.
            found["intervals"][name] = interval if count > 1 else [found[name]] * 2
        elif intervals:
            found["intervals"][name] = bootstrap(function, arrays)
    return found


def difference(first: Statistic, second: Statistic) -> dict[str, Any] | None:
    """First less second, on the items that both have, or None if they share too few."""
    pairs = [
        np.array([(own[item], other[item]) for item in own if item in other]).T
        for own, other in zip(first.samples, second.samples, strict=True)
    ]
    if not all(pair.size for pair in pairs):
        return None

    def gap(*drawn: np.ndarray) -> np.ndarray:
        return first.function(*(pair[0] for pair in drawn)) - second.function(*(pair[1] for pair in drawn))

    return {
        "difference": float(gap(*(pair[:, None] for pair in pairs))[0]),
        "interval": _newcombe(*pairs[0]) if first.function is rate else bootstrap(gap, pairs),
        "count": sum(pair.shape[1] for pair in pairs),
    }


def _newcombe(first: np.ndarray, second: np.ndarray) -> list[float]:
    """Two paired rates' difference, from their Wilson intervals: method 10 of Newcombe 1998."""
    count, p, q = len(first), float(first.mean()), float(second.mean())
    covariance, spread = float((first & second).mean()) - p * q, math.sqrt(p * (1 - p) * q * (1 - q))
    corrected = max(covariance - 0.5 / count, 0) if covariance > 0 else covariance
    phi = corrected / spread if spread else 0
    (p_low, p_high), (q_low, q_high) = wilson(p, count), wilson(q, count)
    sides = (-1, p - p_low, q_high - q), (1, p_high - p, q - q_low)
    return [p - q + sign * math.sqrt(a * a - 2 * phi * a * b + b * b) for sign, a, b in sides]
