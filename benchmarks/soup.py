"""python -m benchmarks.soup OUT MODEL...

Exports the mean of splice models that were trained on from one start. The result has
the last one's config, and is not calibrated.
"""

import sys
from dataclasses import replace

import jax
import numpy as np

from magjax.detectors import read_model


def main(out: str, *models: str) -> None:
    saved = [read_model(model) for model in models]
    mean = jax.tree.map(lambda *values: np.mean(values, 0), *(each.weights["annotator"] for each in saved))
    replace(saved[-1], weights={"annotator": mean}, calibration={}).export(out, paths=())


if __name__ == "__main__":
    main(*sys.argv[1:])
