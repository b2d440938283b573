"""From each image's figures to a method's."""

from collections.abc import Sequence

from forensics_core.evaluation import Row
from forensics_core.intervals import Statistic, mean, of_scores
from forensics_core.summary import Layout
from magjax.evaluation.methods import FLOORS

_PIXELS = {"ap": "AP", "f1": "F1", "iou": "IoU", "pixel_auc": "pixel AUC"}
_KINDER = {
    "paper_map": "mAP",
    "paper_p_map": "p-mAP",
    "paper_ciou": "cIOU",
    "ap_better_sign": "AP, better sign",
}
_IMAGES = {
    "image_auc": "image AUC",
    "image_f1": "image F1",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
}
LAYOUT = Layout(
    {"Pixels, by the strict protocol": _PIXELS, "Images": _IMAGES, "Kinder protocols": _KINDER},
    counts=("spliced", "unmasked", "authentic", "skipped"),
    headline=("ap", "image_auc"),
    floors=tuple(FLOORS),
)


def statistics(rows: Sequence[Row]) -> dict[str, Statistic]:
    def sample(key: str, kind: str = "spliced") -> dict[int, float]:
        return {index: row[key] for index, row in enumerate(rows) if key in row and row["kind"] == kind}

    whole = of_scores(sample("score"), sample("score", "authentic"))
    return {key: Statistic(mean, [sample(key)]) for key in _PIXELS | _KINDER} | {
        key: whole[key.removeprefix("image_")] for key in _IMAGES
    }


def counts(rows: Sequence[Row]) -> Row:
    kinds = [row["kind"] for row in rows if not row["error"]]
    return {
        "spliced": kinds.count("spliced"),
        "unmasked": kinds.count("spliced") - sum("ap" in row for row in rows),
        "authentic": kinds.count("authentic"),
        "skipped": len(rows) - len(kinds),
    }
