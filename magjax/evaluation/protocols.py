"""The figures of one image, by the strict protocol and by the paper's. docs/evaluation.md defines them."""

import numpy as np

from forensics_core.metrics import Ranking
from input_pipeline.media.resizing import resize

PAPER_SIDE = 512
RECALLS = np.linspace(0.01, 1, 100)  # at which precision is kept for the curves
_EQUAL = 0.45, 0.55  # shares of the image at which either region could be the splice


def strict_figures(ranking: Ranking) -> dict[str, float]:
    ap = ranking.average_precision()
    either = max(ap, ranking.with_inverse_scores().average_precision())
    figures = {"ap": ap, "f1": ranking.f1(), "iou": ranking.iou(), "ap_better_sign": either}
    return figures | ({"pixel_auc": ranking.auc()} if ranking.negatives.any() else {})


def precisions(ranking: Ranking) -> np.ndarray:
    """At the first threshold that reaches each of `RECALLS`, so that their mean is close to the AP."""
    recall, precision = ranking.curve
    return precision[recall.searchsorted(RECALLS)]


def at_paper_size(mask: np.ndarray) -> np.ndarray:
    return resize(mask * np.uint8(255), PAPER_SIDE, PAPER_SIDE) > 127


def paper_figures(map: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of the pixels that count at 512×512. Empty if only one region is left at that size."""
    share = truth.mean() if truth.size else 0
    if share in (0, 1):
        return {}
    ranking = Ranking.of(map, truth if share <= 0.5 else ~truth)
    ap = ranking.average_precision()
    inverse = ranking.with_inverse_truth().average_precision() if _EQUAL[0] <= share <= _EQUAL[1] else 0
    return {"paper_map": ap, "paper_p_map": max(ap, inverse), "paper_ciou": ranking.best_class_iou()}
