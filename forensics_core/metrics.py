"""The figures of scores against labels, for pixels, images and videos alike. This module needs only NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

THRESHOLD = 0.5  # A score or a pixel over this is flagged.


@dataclass(frozen=True)
class Ranking:
    """The distinct scores from the highest down, with how many positives and negatives have each.

    All figures follow from it, so a map is sorted only once.
    """

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray) -> "Ranking":
        """Ranks scores against boolean labels of the same shape."""
        values, counts = np.unique(scores, return_counts=True)
        true_values, true_counts = np.unique(scores[truth], return_counts=True)
        positives = np.zeros_like(counts)
        positives[values.searchsorted(true_values)] = true_counts
        return cls(values[::-1], positives[::-1], (counts - positives)[::-1])

    def with_inverse_truth(self) -> "Ranking":
        """Returns the ranking with positives and negatives exchanged."""
        return Ranking(self.scores, self.negatives, self.positives)

    def with_inverse_scores(self) -> "Ranking":
        """Returns the ranking in which each score is replaced by 1 − score."""
        return Ranking(1 - self.scores[::-1], self.positives[::-1], self.negatives[::-1])

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The recall and the precision when each score is the lowest that is flagged."""
        hits = self.positives.cumsum()
        return hits / hits[-1], hits / (hits + self.negatives.cumsum())

    def average_precision(self) -> float:
        """Returns the mean of the precision at each positive."""
        return float((self.positives * self.curve[1]).sum() / self.positives.sum())

    def auc(self) -> float:
        """Returns the chance that a positive outscores a negative, where a tie counts half."""
        above = self.positives.cumsum() - self.positives / 2
        return float((above * self.negatives).sum() / self.positives.sum() / self.negatives.sum())

    def iou(self) -> float:
        """Returns the intersection over union of the flagged and the positive."""
        flagged = self.scores > THRESHOLD
        return float(self.positives[flagged].sum() / (self.positives.sum() + self.negatives[flagged].sum()))

    def f1(self) -> float:
        """Returns the F1 of the flagged against the positive."""
        return 2 * self.iou() / (1 + self.iou())

    def best_class_iou(self) -> float:
        """Returns the mean IoU of the two classes at the best threshold, which may flag nothing."""
        hits, false = (np.append(0, counts.cumsum()) for counts in (self.positives, self.negatives))
        spliced = hits / (hits[-1] + false)
        authentic = (false[-1] - false) / np.maximum(false[-1] + hits[-1] - hits, 1)
        return float((spliced + authentic).max() / 2)
