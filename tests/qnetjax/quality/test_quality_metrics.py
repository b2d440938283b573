import itertools

import numpy as np
import pytest

from input_pipeline.faces.generated import samples_named
from qnetjax.quality.metrics import pair_agreement, probe_accuracy, rank_correlation


@pytest.mark.parametrize("seed", range(5))
def test_pair_agreement_equals_a_double_loop(seed):
    rng = np.random.default_rng(seed)
    steps, scores = rng.integers(10, size=40), rng.integers(6, size=40)
    pairs = [(i, j) for i, j in itertools.permutations(range(40), 2) if steps[i] - steps[j] >= 3]
    wanted = np.mean([(1 + np.sign(scores[i] - scores[j])) / 2 for i, j in pairs])
    assert pair_agreement(scores, 0.9 * steps / 9) == pytest.approx(wanted)


def test_figures_that_cannot_be_had_are_none():
    assert pair_agreement(np.array([1, 2]), np.array([0.8, 0.9])) is None
    assert rank_correlation(np.array([1, 1]), np.array([0, 0.9])) is None
    assert rank_correlation(np.array([1, 3, 2]), np.array([0, 0.4, 0.9])) == pytest.approx(0.5)


def test_the_probe_is_not_fooled_by_near_copies():
    samples = samples_named([f"{g}/{n}/{latent}" for g in "ab" for n in range(5) for latent in range(40)])
    own = np.random.default_rng(0).normal(size=(2, 1, 40, 100)).repeat(5, axis=1).reshape(400, 100)
    assert probe_accuracy(own, samples) < 0.7
    assert probe_accuracy(own + np.array([[sample.generator == "a"] for sample in samples]), samples) > 0.9
