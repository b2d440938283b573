"""Image in, map out: what trained models, classical baselines and the user's own methods share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Detection:
    map: np.ndarray  # float32 (H, W) in [0, 1]
    score: float  # in [0, 1]

    @classmethod
    def of(cls, map: np.ndarray) -> "Detection":
        """For a method that has no score of its own: the value that a hundredth of the pixels reach."""
        return cls(map, peak(map))


Detector = Callable[[np.ndarray], Detection]  # from uint8 (H, W, 3), as stored in the file


def peak(values: np.ndarray) -> float:
    return float(np.quantile(values, 0.99))
