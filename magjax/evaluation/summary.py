"""From each image's figures to a method's, with bootstrap intervals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from magjax.detection.interface import THRESHOLD
from magjax.evaluation.metrics import Ranking

VERSION = 1
TITLES = {
    "ap": "AP",
    "f1": "F1",
    "iou": "IoU",
    "image_auc": "image AUC",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
    "ap_better_sign": "AP, better sign",
    "paper_map": "mAP",
    "paper_p_map": "p-mAP",
    "paper_ciou": "cIOU",
}
_RESAMPLES = 1000

Statistic = tuple[Callable[..., float], list[Sequence[float]]]  # a function, and a sample for each argument


def summarise(rows: Sequence[Mapping[str, Any]], *, intervals: bool = True) -> dict[str, Any]:
    """One method's entry in `metrics.json`. A figure that the images cannot give is None."""
    scored = [row for row in rows if row["error"] is None]
    spliced, authentic = (
        [r["score"] for r in scored if r["kind"] == kind] for kind in ("spliced", "authentic")
    )
    statistics: dict[str, Statistic] = {
        name: (np.mean, [[row[name] for row in scored if name in row]]) for name in TITLES
    }
    statistics["image_auc"] = _auc, [spliced, authentic]
    statistics["detection_rate"] = _flagged, [spliced]
    statistics["false_alarm_rate"] = _flagged, [authentic]
    known = {name: statistic for name, statistic in statistics.items() if all(statistic[1])}
    return {
        "version": VERSION,
        **dict.fromkeys(TITLES),
        **{name: float(function(*map(np.array, samples))) for name, (function, samples) in known.items()},
        "intervals": {name: bootstrap(*statistic) for name, statistic in known.items() if intervals},
        "spliced": len(spliced),
        "authentic": len(authentic),
        "skipped": len(rows) - len(scored),
    }


def bootstrap(function: Callable[..., float], samples: Sequence[Sequence[float]]) -> list[float]:
    """The 95% percentile interval. Images are drawn with replacement, each sample on its own."""
    rng, arrays = np.random.default_rng(0), [np.sort(sample) for sample in samples]
    values = [function(*(rng.choice(array, len(array)) for array in arrays)) for _ in range(_RESAMPLES)]
    return np.quantile(values, [0.025, 0.975]).tolist()


def _flagged(scores: np.ndarray) -> float:
    return float((scores > THRESHOLD).mean())


def _auc(spliced: np.ndarray, authentic: np.ndarray) -> float:
    scores = np.concatenate([spliced, authentic])
    return Ranking.of(scores, np.arange(len(scores)) < len(spliced)).auc()
