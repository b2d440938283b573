import itertools

import numpy as np
import pytest
from scipy.stats import spearmanr

from input_pipeline.faces.generated import Sample, samples_named
from qnetjax.quality_evaluation import probe_accuracy
from qnetjax.quality_metrics import agreement_statistics, mean_agreement
from tests.forensics_core.test_intervals import MOST_MISSES, misses


def figures(scores, labels):
    return mean_agreement(scores, [Sample(f"g/0/{i}", "g", 0, label) for i, label in enumerate(labels)])


@pytest.mark.parametrize("seed", range(5))
def test_pair_agreement_equals_a_double_loop(seed):
    rng = np.random.default_rng(seed)
    steps, scores = rng.integers(10, size=40), rng.integers(6, size=40)
    pairs = [(i, j) for i, j in itertools.permutations(range(40), 2) if steps[i] - steps[j] >= 3]
    wanted = np.mean([(1 + np.sign(scores[i] - scores[j])) / 2 for i, j in pairs])
    assert figures(scores, 0.9 * steps / 9) == pytest.approx(
        {"pair_agreement": wanted, "rank_correlation": spearmanr(scores, steps).statistic}
    )


def test_figures_that_cannot_be_had_are_none():
    assert figures([1, 2], [0.8, 0.9])["pair_agreement"] is None
    assert figures([1, 1], [0, 0.9])["rank_correlation"] is None
    assert figures([1, 3, 2], [0, 0.4, 0.9])["rank_correlation"] == pytest.approx(0.5)


def test_the_mean_is_over_the_generators_that_give_a_figure():
    samples = samples_named([f"{g}/{n}/0" for g in "abc" for n in range(3)])
    found = mean_agreement(np.array([1, 2, 3, 1, 3, 2, 5, 5, 5]), samples)
    assert found == pytest.approx(
        {"pair_agreement": (1 + 2 / 3 + 0.5) / 3, "rank_correlation": (1 + 0.5) / 2}
    )


@pytest.mark.parametrize("key", ["pair_agreement", "rank_correlation"])
@pytest.mark.parametrize("slope", [0, 4])
def test_intervals_hold_their_level_though_a_latents_faces_score_alike(key, slope):
    def draw(rng, count):
        samples = samples_named([f"g/{n}/{latent}" for latent in range(count) for n in range(3)])
        scores = rng.normal(slope, 1, (count, 1)) * np.arange(3) + rng.normal(size=(count, 1))
        return agreement_statistics(scores.ravel(), samples)[key]

    assert misses(draw, draw, 8).max() <= MOST_MISSES


def test_the_probe_is_not_fooled_by_near_copies():
    samples = samples_named([f"{g}/{n}/{latent}" for g in "ab" for n in range(5) for latent in range(40)])
    own = np.random.default_rng(0).normal(size=(2, 1, 40, 100)).repeat(5, axis=1).reshape(400, 100)
    assert probe_accuracy(own, samples) < 0.7
    assert probe_accuracy(own + np.array([[sample.generator == "a"] for sample in samples]), samples) > 0.9
