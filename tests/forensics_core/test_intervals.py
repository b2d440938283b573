"""The intervals hold their level on small sets, by seeded simulation, and match others' on large ones."""

from unittest import mock

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics

from forensics_core import intervals
from forensics_core.intervals import FEWEST, Statistic, detection_statistics, difference, estimate, mean, rate

TRIALS = 100
# An interval that misses one time in twenty goes over this count in about one seed of a hundred.
MOST_MISSES = scipy.stats.binom.ppf(0.99, TRIALS, 0.05)


def of_values(function, values):
    return Statistic.of_values(function, dict(enumerate(values)))


def of_scores(scores, truth):
    return detection_statistics(dict(enumerate(scores)), dict(enumerate(truth)))


def means(draw):
    return lambda rng, count: of_values(mean, draw(rng, count))


def detections(key, shift, missed=0.0):
    """The forged files score `shift` higher, except for a share that is `missed` wholly."""

    def draw(rng, count):
        truth = np.arange(2 * count) < count
        logits = rng.normal(shift * (truth - 0.5)) - 99 * truth * (rng.random(2 * count) < missed)
        return of_scores(scipy.special.expit(logits), truth)[key]

    return draw


def tracks(shift):
    """Half of the videos have one swapped track in three, and the tracks of a video score alike."""

    def draw(rng, count):
        swapped = np.outer(np.arange(2 * count) < count, [1, 0, 0])
        scores = rng.normal(shift * swapped, 0.7) + rng.normal(0, 0.7, (2 * count, 1))
        videos = np.arange(2 * count).repeat(3)
        return Statistic(intervals.average_precision, np.c_[videos, scores.ravel(), swapped.ravel()])

    return draw


EVEN = means(lambda rng, count: rng.random(count))
ALL_EQUAL = means(lambda rng, count: np.full(count, 0.3))
RARELY_LOST = means(lambda rng, count: 0.9 * (rng.random(count) > 0.1))  # Small sets often show no loss.
METHODS = {
    "even": EVEN,
    "skewed": means(lambda rng, count: rng.beta(0.1, 1, count)),
    "rarely lost": RARELY_LOST,
    "rate": lambda rng, count: of_values(rate, rng.random(count) < 0.3),
    "AUC at chance": detections("auc", 0),
    "AUC, mostly separated": detections("auc", 3),
    "AUC, separated but for rare misses": detections("auc", 12, missed=0.1),
    "F1": detections("f1", 1),
    "F1, nearly perfect": detections("f1", 3.5),
    "AP at chance": tracks(0),
    "AP, mostly separated": tracks(3),
}


@mock.patch.multiple(intervals, _DRAWS=400, _BLOCK=400)
def misses(first, second, count):
    """Counts the trials whose interval leaves out the truth, for the first figure and for the difference."""
    rng, missed = np.random.default_rng(0), np.zeros(2)
    truth, other = (method(np.random.default_rng(1), 10_000).value for method in (first, second))
    for _ in range(TRIALS):
        own = first(rng, count)
        found = own.interval(), difference(own, second(rng, count))["interval"]
        assert all(low < high for low, high in found)
        missed += [not low <= x <= high for x, (low, high) in zip((truth, truth - other), found, strict=True)]
    return missed


@pytest.mark.parametrize("count", [FEWEST, 12])
@pytest.mark.parametrize("name", METHODS)
def test_figures_and_differences_of_equal_methods_hold_their_level(name, count):
    assert misses(METHODS[name], METHODS[name], count).max() <= MOST_MISSES


@pytest.mark.parametrize("name", ["skewed", "rarely lost", "rate", "AUC, mostly separated", "F1"])
def test_the_level_holds_where_the_imagined_file_has_faded(name):
    assert misses(METHODS[name], METHODS[name], 60).max() <= MOST_MISSES


@pytest.mark.parametrize("count", [8, 30, 60])
def test_a_skewed_difference_holds_its_level(count):
    assert misses(RARELY_LOST, ALL_EQUAL, count).max() <= MOST_MISSES


@pytest.mark.parametrize("count", [FEWEST, 8, 20, 50])
def test_a_rates_interval_holds_its_level_at_every_rate(count):
    hits, truths = np.arange(count + 1), np.linspace(0.001, 0.999, 500)[:, None]
    low, high = np.transpose([intervals.rate_interval(k / count, count) for k in hits])
    assert (scipy.stats.binom.pmf(hits, count, truths) * (low <= truths) * (truths <= high)).sum(
        1
    ).min() >= 0.95


def test_files_that_all_agree_give_the_exact_interval_of_a_rate():
    wanted = pytest.approx(scipy.stats.binomtest(10, 10).proportion_ci(), abs=0.02)
    truth = np.arange(20) < 10
    assert of_values(mean, np.ones(10)).interval() == wanted
    assert of_scores(truth * 1.0, truth)["auc"].interval() == wanted


def test_too_few_files_give_a_figure_and_no_interval():
    few, truth = of_values(mean, np.linspace(0, 1, FEWEST - 1)), np.arange(50) < FEWEST - 1
    assert estimate({"x": few}) == {"x": 0.5, "intervals": {"x": None}, "rates": {}}
    assert difference(few, few) == {"difference": 0, "interval": None, "p_value": None, "count": FEWEST - 1}
    found = estimate(of_scores(truth * 1.0, truth))["intervals"]
    assert [key for key in found if found[key]] == ["accuracy", "false_alarm_rate"]


def test_a_clear_difference_is_found_on_a_small_set():
    rng = np.random.default_rng(0)
    found = difference(of_values(mean, rng.uniform(0.6, 1, 15)), of_values(mean, rng.uniform(0, 0.4, 15)))
    assert found["interval"][0] > 0.2 and found["p_value"] < 0.005


@pytest.mark.parametrize(("count", "gap"), [(50, 0.04), (100, 0.03), (200, 0.02)])
def test_a_small_but_steady_gap_is_found(count, gap):
    rng = np.random.default_rng(0)
    second = rng.uniform(0.2, 0.8, count)
    first = second + gap + rng.permutation(np.linspace(-0.08, 0.08, count))
    found = difference(of_values(mean, first), of_values(mean, second))
    assert scipy.stats.ttest_rel(first, second).pvalue < 1e-5
    assert found["interval"][0] > 0 and found["p_value"] < 0.005


def test_a_clear_gap_of_aucs_is_mostly_found_on_50_files():
    rng, truth, found = np.random.default_rng(0), np.arange(50) < 25, 0
    for _ in range(20):  # The true AUCs are 0.96 and 0.76, and the methods find the same files hard.
        shared = rng.normal(0, 0.7, 50)
        first, second = (of_scores(rng.normal(shared + gap * truth, 0.7), truth)["auc"] for gap in (2.5, 1))
        found += difference(first, second)["interval"][0] > 0
    assert found >= 16


@pytest.mark.parametrize("spread", [0.05, 0.15, 0.4])
def test_intervals_on_200_files_are_little_wider_than_students(spread):
    first, second = np.random.default_rng(0).uniform(0.5 - spread, 0.5 + spread, (2, 200))
    own = of_values(mean, first)
    for found, test in [
        (own.interval(), scipy.stats.ttest_1samp(first, 0)),
        (difference(own, of_values(mean, second))["interval"], scipy.stats.ttest_rel(first, second)),
    ]:
        assert 1 < np.ptp(found) / np.ptp(test.confidence_interval()) < 1.3


def test_the_interval_of_a_large_set_equals_scipys():
    values = np.random.default_rng(0).random(200)
    wanted = scipy.stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert of_values(mean, values).interval() == pytest.approx(wanted, abs=0.005)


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
    found = estimate(of_scores(scores, truth))
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)


def test_weighted_figures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    weights, scores, truth = rng.random(60), rng.integers(8, size=60) / 8, rng.integers(2, size=60)
    for function, wanted in {
        intervals.auc: metrics.roc_auc_score(truth, scores, sample_weight=weights),
        intervals.f1: metrics.f1_score(truth, scores > 0.5, sample_weight=weights),
        intervals.average_precision: metrics.average_precision_score(truth, scores, sample_weight=weights),
    }.items():
        assert function(weights[None], scores, truth) == pytest.approx([wanted])


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (10, 10), (3, 7), (1, 6)])
def test_a_rates_interval_is_clopper_and_pearsons(hits, count):
    found = estimate({"x": of_values(rate, np.arange(count) < hits)})
    wanted = pytest.approx(scipy.stats.binomtest(hits, count).proportion_ci(), abs=1e-7)
    assert found["rates"]["x"] == {"hits": hits, "count": count, "interval": wanted}
    assert found["intervals"]["x"] == wanted


def test_a_difference_of_means_is_paired_on_the_items_that_both_have():
    rng = np.random.default_rng(0)
    first = rng.uniform(0.25, 0.75, 2000)
    second = first + rng.normal(0.02, 0.05, 2000)
    found = difference(
        Statistic.of_values(mean, {-1: 1.0} | dict(enumerate(first))),
        Statistic.of_values(mean, dict(reversed(list(enumerate(second))))),
    )
    wanted = scipy.stats.ttest_rel(first, second).confidence_interval()
    assert (found["difference"], found["count"]) == pytest.approx(((first - second).mean(), 2000))
    assert found["interval"] == pytest.approx(wanted, abs=0.001)
    assert difference(Statistic.of_values(mean, {0: 1}), Statistic.of_values(mean, {1: 1})) is None


def test_a_difference_of_aucs_on_a_large_set_equals_delongs():
    rng, truth = np.random.default_rng(0), np.arange(2000) < 800
    first = rng.random(2000) + 0.3 * truth
    second = first + rng.normal(0, 0.1, 2000)
    gaps = np.subtract(*(np.greater.outer(s[truth], s[~truth]) * 1.0 for s in (first, second)))
    reach = 1.96 * np.sqrt(gaps.mean(1).var() / 800 + gaps.mean(0).var() / 1200)
    found = difference(of_scores(first, truth)["auc"], of_scores(second, truth)["auc"])
    assert found["difference"] == pytest.approx(gaps.mean())
    assert found["interval"] == pytest.approx([gaps.mean() - reach, gaps.mean() + reach], abs=0.005)
