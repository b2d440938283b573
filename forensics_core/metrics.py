"""Figures of scores against labels, be they of pixels, images or videos."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

THRESHOLD = 0.5  # a score or a pixel over it is flagged


@dataclass(frozen=True)
class Ranking:
    """Each distinct score from the highest down, with how many positives and negatives have it.

    All figures follow from it, so a map is sorted once.
    """

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray) -> "Ranking":
        values, counts = np.unique(scores, return_counts=True)
        true_values, true_counts = np.unique(scores[truth], return_counts=True)
        positives = np.zeros_like(counts)
        positives[values.searchsorted(true_values)] = true_counts
        return cls(values[::-1], positives[::-1], (counts - positives)[::-1])

    def with_inverse_truth(self) -> "Ranking":
        return Ranking(self.scores, self.negatives, self.positives)

    def with_inverse_scores(self) -> "Ranking":
        return Ranking(1 - self.scores[::-1], self.positives[::-1], self.negatives[::-1])

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision with each score as the lowest that is flagged."""
        hits = self.positives.cumsum()
        return hits / hits[-1], hits / (hits + self.negatives.cumsum())

    def average_precision(self) -> float:
        return float((self.positives * self.curve[1]).sum() / self.positives.sum())

    def auc(self) -> float:
        """The chance that a positive outscores a negative, a tie counting half."""
        above = self.positives.cumsum() - self.positives / 2
        return float((above * self.negatives).sum() / self.positives.sum() / self.negatives.sum())

    def iou(self) -> float:
        flagged = self.scores > THRESHOLD
        return float(self.positives[flagged].sum() / (self.positives.sum() + self.negatives[flagged].sum()))

    def f1(self) -> float:
        return 2 * self.iou() / (1 + self.iou())

    def best_class_iou(self) -> float:
        """The mean IoU of the two classes at the best threshold, flagging nothing included."""
        hits, false = (np.append(0, counts.cumsum()) for counts in (self.positives, self.negatives))
        spliced = hits / (hits[-1] + false)
        authentic = (false[-1] - false) / np.maximum(false[-1] + hits[-1] - hits, 1)
        return float((spliced + authentic).max() / 2)
