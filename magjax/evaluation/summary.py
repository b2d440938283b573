"""From each image's figures to a method's, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forensics_core.reports.ranking import THRESHOLD, Statistic, auc_between, estimate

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


def summarise(rows: Sequence[Mapping[str, Any]], *, intervals: bool = True) -> dict[str, Any]:
    """One method's entry in `metrics.json`. A figure that the images cannot give is None."""
    scored = [row for row in rows if row["error"] is None]
    spliced, authentic = (
        [r["score"] for r in scored if r["kind"] == kind] for kind in ("spliced", "authentic")
    )
    statistics: dict[str, Statistic] = {
        name: (np.mean, [[row[name] for row in scored if name in row]]) for name in TITLES
    }
    statistics["image_auc"] = auc_between, [spliced, authentic]
    statistics["detection_rate"] = _flagged, [spliced]
    statistics["false_alarm_rate"] = _flagged, [authentic]
    return {
        "version": VERSION,
        **estimate(statistics, intervals=intervals),
        "spliced": len(spliced),
        "authentic": len(authentic),
        "skipped": len(rows) - len(scored),
    }


def _flagged(scores: np.ndarray) -> float:
    return float((scores > THRESHOLD).mean())
