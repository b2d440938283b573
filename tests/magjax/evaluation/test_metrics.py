import numpy as np
import pytest
from sklearn import metrics

from forensics_core.metrics import Ranking
from magjax.protocols import at_paper_size, paper_figures, precisions, strict_figures


@pytest.mark.parametrize("levels", [1, 2, 5, 1000])  # few levels make ties
@pytest.mark.parametrize("seed", range(4))
def test_figures_equal_scikit_learns(seed, levels):
    rng = np.random.default_rng(seed)
    truth = rng.random(120) < rng.uniform(0.1, 0.9)
    scores = np.floor((0.8 * rng.random(120) + 0.2 * truth) * levels) / levels
    ranking = Ranking.of(scores, truth)
    ap, inverse = (metrics.average_precision_score(truth, sign * scores) for sign in (1, -1))
    assert strict_figures(ranking) == pytest.approx(
        {
            "ap": ap,
            "f1": metrics.f1_score(truth, scores > 0.5),
            "iou": metrics.jaccard_score(truth, scores > 0.5),
            "ap_better_sign": max(ap, inverse),
            "pixel_auc": metrics.roc_auc_score(truth, scores),
        }
    )
    assert ranking.with_inverse_scores().average_precision() == pytest.approx(inverse)
    assert ranking.auc() == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert precisions(ranking).mean() == pytest.approx(ap, abs=0.02)
    thresholds = [-1, *np.unique(scores)]
    best = max(metrics.jaccard_score(truth, scores > at, average="macro") for at in thresholds)
    assert ranking.best_class_iou() == pytest.approx(best)


@pytest.mark.parametrize(
    ("rows", "plain", "kinder"), [(16, 0.25, 0.25), (31, 31 / 64, 1), (33, 1, 1), (48, 1, 1)]
)
def test_the_papers_protocol_on_a_map_that_marks_the_other_region(rows, plain, kinder):
    mask = np.zeros((64, 100), bool)
    mask[:rows] = True
    map = np.zeros((512, 512), np.float32)
    map[8 * rows :] = 1
    found = paper_figures(map, at_paper_size(mask))
    assert (found["paper_map"], found["paper_p_map"]) == pytest.approx((plain, kinder))
