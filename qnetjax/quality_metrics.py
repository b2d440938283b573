"""How well quality scores follow the training progress of generators, for validation and evaluation.

As in `forensics_core.intervals`, a figure maps weights (R, N), scores (N,) and labels (N,) to (R,).
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from forensics_core.intervals import Statistic, weight_below
from input_pipeline.faces.generated import Sample

_GAP = 0.3


def pair_agreement(weights: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the share of pairs with labels 0.3 or more apart that are ordered alike. A tie counts half."""
    right, pairs = np.zeros((2, len(weights)))
    for level in np.unique(labels):
        better, worse = labels == level, labels <= level - _GAP + 1e-6
        right += (weights[:, better] * weight_below(weights[:, worse], scores[worse], scores[better])).sum(1)
        pairs += weights[:, better].sum(1) * weights[:, worse].sum(1)
    return np.asarray(right / pairs)


def rank_correlation(weights: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns Spearman's correlation, which is NaN if all scores or all labels are equal."""
    if not (np.ptp(scores) and np.ptp(labels)):
        return np.full(len(weights), np.nan)
    shares = weights / weights.sum(1, keepdims=True)
    x, y = (weight_below(shares, values, values) - 0.5 for values in (scores, labels))
    return np.asarray((shares * x * y).sum(1) / np.sqrt((shares * x * x).sum(1) * (shares * y * y).sum(1)))


def _mean_over_generators(
    figure: Callable[..., np.ndarray],
    weights: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    generators: np.ndarray,
) -> np.ndarray:
    """Averages a figure over the generators that give one."""
    masks = (generators == generator for generator in np.unique(generators))
    with np.errstate(invalid="ignore"):
        values = np.array([figure(weights[:, own], scores[own], labels[own]) for own in masks])
        return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(0))


def agreement_statistics(
    scores: np.ndarray | Sequence[float], samples: Sequence[Sample]
) -> dict[str, Statistic]:
    """Returns both figures, each as the mean over the samples' generators."""
    generators = np.unique([sample.generator for sample in samples], return_inverse=True)[1]
    latents, files = np.array([sample.latent for sample in samples]), np.zeros(len(samples))
    # The faces of one latent are near copies, so they are drawn together, also across generators.
    for generator in np.unique(generators):
        files[generators == generator] = np.unique(latents[generators == generator], return_inverse=True)[1]
    observations = np.column_stack([files, scores, [sample.label for sample in samples], generators])
    return {
        figure.__name__: Statistic(functools.partial(_mean_over_generators, figure), observations)
        for figure in (pair_agreement, rank_correlation)
    }


def mean_agreement(scores: np.ndarray, samples: Sequence[Sample]) -> dict[str, float | None]:
    """Returns the values of `agreement_statistics`."""
    return {key: statistic.value for key, statistic in agreement_statistics(scores, samples).items()}
