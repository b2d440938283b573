import numpy as np
import pytest
import scipy.stats
from sklearn import metrics

from forensics_core.reports.intervals import Statistic, difference, estimate, mean, of_scores, rate
from forensics_core.reports.ranking import Ranking
from magjax.evaluation.protocols import at_paper_size, paper_figures, precisions, strict_figures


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


def test_the_interval_equals_scipys():
    values = np.random.default_rng(0).random(200)
    wanted = scipy.stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    found = estimate({"mean": Statistic(mean, [dict(enumerate(values))])})
    assert found["intervals"]["mean"] == pytest.approx(wanted, abs=0.005)


def by_kind(scores, truth):
    return of_scores(*({i: scores[i] for i in np.flatnonzero(truth == kind)} for kind in (True, False)))


@pytest.mark.parametrize("seed", range(3))
def test_whole_items_figures_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(60) < 0.4
    scores = (rng.integers(7, size=60) + 2 * truth) / 8
    wanted = {
        "accuracy": metrics.accuracy_score(truth, scores > 0.5),
        "auc": metrics.roc_auc_score(truth, scores),
        "f1": metrics.f1_score(truth, scores > 0.5),
        "detection_rate": metrics.recall_score(truth, scores > 0.5),
        "false_alarm_rate": 1 - metrics.recall_score(~truth, scores <= 0.5),
    }
    found = estimate(by_kind(scores, truth))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (10, 10), (3, 7), (1, 2), (1, 1)])
def test_a_rates_interval_is_wilsons(hits, count):
    found = estimate({"x": Statistic(rate, [{i: i < hits for i in range(count)}])})
    wanted = pytest.approx(scipy.stats.binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-7)
    assert found["rates"]["x"] == {"hits": hits, "count": count, "interval": wanted}
    assert found["intervals"]["x"] == (wanted if count > 1 else [1, 1])


def test_a_difference_of_means_is_paired_on_the_items_that_both_have():
    rng = np.random.default_rng(0)
    first = rng.random(200)
    second = first + rng.normal(0.02, 0.05, 200)
    found = difference(
        Statistic(mean, [{-1: 9.0} | dict(enumerate(first))]),
        Statistic(mean, [dict(reversed(list(enumerate(second))))]),
    )
    wanted = scipy.stats.bootstrap([first - second], np.mean, method="percentile", random_state=0)
    assert (found["difference"], found["count"]) == pytest.approx(((first - second).mean(), 200))
    assert found["interval"] == pytest.approx(wanted.confidence_interval, abs=0.001)
    assert difference(Statistic(mean, [{0: 1}]), Statistic(mean, [{1: 1}])) is None


def test_a_difference_of_aucs_equals_scipys():
    rng, truth = np.random.default_rng(0), np.arange(100) < 40
    first = rng.random(100) + 0.3 * truth
    second = first + rng.normal(0, 0.1, 100)

    def gap(fake, real, axis):
        a, b = (scipy.stats.mannwhitneyu(s[fake], s[real], axis=axis).statistic for s in (first, second))
        return (a - b) / (40 * 60)

    places = np.arange(40), np.arange(40, 100)
    wanted = scipy.stats.bootstrap(places, gap, n_resamples=3000, method="percentile", random_state=0)
    found = difference(by_kind(first, truth)["auc"], by_kind(second, truth)["auc"])
    assert found["difference"] == pytest.approx(gap(*places, 0))
    assert found["interval"] == pytest.approx(wanted.confidence_interval, abs=0.005)


@pytest.mark.parametrize("cells", [(36, 12, 2, 0), (20, 12, 2, 16), (0, 0, 0, 10), (0, 10, 0, 0)])
def test_a_difference_of_rates_equals_newcombes_formula_on_the_four_counts(cells):
    both, only_first, only_second, neither = cells
    count, hits = sum(cells), (both + only_first, both + only_second)
    (l1, u1), (l2, u2) = (scipy.stats.binomtest(k, count).proportion_ci(method="wilson") for k in hits)
    p1, p2 = np.divide(hits, count)
    cross, margins = both * neither - only_first * only_second, np.prod([k * (count - k) for k in hits])
    phi = (max(cross - count / 2, 0) if cross > 0 else cross) / np.sqrt(margins) if margins else 0
    down, up = (np.sqrt(a * a - 2 * phi * a * b + b * b) for a, b in ((p1 - l1, u2 - p2), (u1 - p1, p2 - l2)))
    answers = np.repeat([[True, True, False, False], [True, False, True, False]], cells, axis=1)
    found = difference(*(Statistic(rate, [dict(enumerate(own))]) for own in answers))
    assert found["interval"] == pytest.approx([p1 - p2 - down, p1 - p2 + up], abs=1e-6)
    assert found["interval"][0] < found["interval"][1]
