"""How well scores follow the labels, and how much features say of the generator."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from input_pipeline.faces.generated import Sample

GAP = 0.3
TITLES = {"pair_agreement": "pair agreement", "rank_correlation": "rank correlation"}
Figures = dict[str, float | None]


def pair_agreement(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Of the pairs with labels `GAP` or more apart, the share that is ordered alike. A tie counts half."""
    right, pairs = 0.0, 0
    for level in np.unique(labels):
        better, worse = scores[labels == level], np.sort(scores[labels <= level - GAP + 1e-6])
        right += (worse.searchsorted(better, "left") + worse.searchsorted(better, "right")).sum() / 2
        pairs += len(better) * len(worse)
    return float(right / pairs) if pairs else None


def rank_correlation(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Spearman's."""
    return float(spearmanr(scores, labels).statistic) if np.ptp(scores) and np.ptp(labels) else None


def by_generator(scores: np.ndarray, samples: Sequence[Sample]) -> dict[str, Figures]:
    labels, generators = np.array([s.label for s in samples]), np.array([s.generator for s in samples])
    return {
        name: {f.__name__: f(scores[own], labels[own]) for f in (pair_agreement, rank_correlation)}
        for name in np.unique(generators).tolist()
        for own in [generators == name]
    }


def mean_figures(generators: dict[str, Figures]) -> Figures:
    known = {key: [v for each in generators.values() if (v := each[key]) is not None] for key in TITLES}
    return {key: float(np.mean(values)) if values else None for key, values in known.items()}


def probe_accuracy(features: np.ndarray, samples: Sequence[Sample]) -> float | None:
    """The balanced accuracy with which a linear probe names the generator of samples that it has not seen."""
    generators, groups = [s.generator for s in samples], [f"{s.generator}/{s.latent}" for s in samples]
    if len(set(generators)) < 2 or len(set(groups)) < 2 * len(set(generators)):
        return None
    probe = make_pipeline(StandardScaler(), RidgeClassifier(class_weight="balanced"))
    named = cross_val_predict(probe, features.astype(float), generators, groups=groups, cv=GroupKFold(4))
    return float(balanced_accuracy_score(generators, named))
